from dataclasses import replace
from datetime import datetime, timezone

import pytest
from packaging.version import Version

from lockgen.install.build.wheels import built_build
from lockgen.model.build import Artifact, Build, BuiltFor
from lockgen.model.errors import BadInput, Refusal
from lockgen.model.origin import Url
from lockgen.model.platform import Platform
from lockgen.model.spec import BuildSettings
from lockgen.model.target import Gpu
from lockgen.report.findings import render


def conda_versions(lock, name):
    return {package.name: package.version for package in lock.toolchains[lock.recipes[name].toolchain]}


def requirements(lock, name):
    return {build.name: str(build.version) for build in lock.recipes[name].requires}


@pytest.fixture
def flash_attn(bench):
    """Prebuilt, with its sdist on the index."""
    for name in ("packaging", "psutil"):
        bench.index.add(name, "1.0")
    bench.index.add_sdist("flash-attn", "2.7.4.post1")
    artifact = Artifact(Url("https://x"), "flash_attn-2.7.4.post1+cu12torch2.5-py3-none-any.whl", "1" * 64)
    return Build("flash-attn", Version("2.7.4.post1"), artifact, built_for=BuiltFor(Version("2.5")))


@pytest.mark.parametrize(
    ("cuda", "arch", "nvcc"),
    [("12.4", 90, "12.4"), ("12.5", 90, "12.4"), ("12.3", 80, "12.4"), ("12.6", 120, "12.8"), ("13.2", 90, "13.0")],
)
def test_the_nearest_nvcc_that_can_emit_the_gpus_is_chosen(bench, cuda, arch, nvcc):
    lock = bench.lock(bench.torch(cuda=cuda), bench.sdist(), gpus=(Gpu("some", arch),))
    assert conda_versions(lock, "toy")["cuda-version"] == nvcc
    assert lock.recipes["toy"].env["TORCH_CUDA_ARCH_LIST"] == f"{arch // 10}.0"


@pytest.mark.parametrize(("glibc", "sysroot"), [("2.17", "2.17"), ("2.31", "2.28"), ("2.39", "2.34")])
def test_a_cpu_torch_gets_gcc_alone_with_the_targets_glibc(bench, glibc, sysroot):
    lock = bench.lock(bench.torch(), bench.sdist(), gpus=(), glibc=Version(glibc))
    assert conda_versions(lock, "toy") == {"gxx_linux-64": "12.4.0", "sysroot_linux-64": sysroot}
    assert lock.recipes["toy"].env == {}


def test_kernels_are_not_left_to_gcc_on_a_target_with_no_gpu(bench, flash_attn):
    with pytest.raises(Refusal) as refusal:
        bench.lock(bench.torch(cuda="12.4"), bench.sdist("flash-attn", "2.7.3"), gpus=())
    assert "the target has no GPU" in render(refusal.value.problems[0]).message


def test_a_channel_without_gcc_12_gives_the_nearest(bench):
    for name, version in (
        ("gxx_linux-aarch64", "13.4.0"),
        ("gxx_linux-aarch64", "16.2.0"),
        ("sysroot_linux-aarch64", "2.28"),
    ):
        bench.channel.add(name, version, subdir="linux-aarch64")
    lock = bench.lock(bench.torch(), bench.sdist(), gpus=(), platform=Platform.LINUX_AARCH64)
    assert conda_versions(lock, "toy")["gxx_linux-aarch64"] == "13.4.0"


def test_as_of_binds_build_requirements_and_not_the_toolchain(bench):
    bench.index.add("ninja", "2.0", uploaded="2025-01-01")
    bench.channel.add("gxx_linux-64", "12.5.0", uploaded="2025-01-01")
    lock = bench.lock(bench.torch(), bench.sdist(), as_of=datetime(2024, 6, 1, tzinfo=timezone.utc))
    assert requirements(lock, "toy")["ninja"] == "1.0"
    assert conda_versions(lock, "toy")["gxx_linux-64"] == "12.5.0"


def test_build_requirements_are_hashed_and_leave_torch_to_the_environment(bench):
    recipe = bench.lock(bench.torch(), bench.sdist()).recipes["toy"]
    assert recipe.uses_torch
    assert [build.name for build in recipe.requires] == ["ninja", "setuptools"]
    assert all(len(build.artifact.sha256) == 64 for build in recipe.requires)


def test_a_plain_sdist_is_isolated_and_has_no_toolchain(bench):
    lock = bench.lock(bench.torch(), bench.sdist("plain", files={}, extension=False))
    assert (lock.recipes["plain"].uses_torch, lock.toolchains) == (False, {})
    assert list(requirements(lock, "plain")) == ["setuptools"]


def test_setuptools_is_held_back_for_what_needs_pkg_resources(bench):
    for version in ("69.5.1", "81.0.0", "200"):
        files = {"pkg_resources/__init__.py": ""} if version != "200" else {}
        bench.index.add("setuptools", version, files={"setuptools/__init__.py": "def setup(): ...", **files})
    script = "import pkg_resources\nfrom setuptools import setup\nsetup(name='old', version='1.0')\n"
    old = bench.sdist("old", files={"setup.py": script}, extension=False)
    lock = bench.lock(bench.torch("2.1.2"), bench.sdist(), old)
    assert requirements(lock, "toy") == {"ninja": "1.0", "setuptools": "69.5.1", "wheel": "0.45.0"}
    assert Version("81") == Version(requirements(lock, "old")["setuptools"])


@pytest.mark.parametrize(
    ("code", "added"),
    [
        ("import pip", {"pip": "1.0"}),
        ("def version():\n    import pip", {"pip": "1.0"}),
        ("import helper", {"six": "1.0"}),
        ("from six import dropped", {"six": "0.9"}),
        ("try:\n    import six\nexcept ImportError:\n    pass", {}),
        ("# pkg_resources is not used", {}),
    ],
)
def test_a_build_gets_what_setup_py_imports(bench, code, added):
    bench.index.add("pip", "1.0")
    bench.index.add("six", "0.9", files={"six/__init__.py": "dropped = 1"})
    bench.index.add("six", "1.0")
    script = f"{code}\nfrom setuptools import setup\nsetup(name='old', version='1.0')\n"
    lock = bench.lock(bench.sdist("old", files={"setup.py": script, "helper.py": "import six"}, extension=False))
    assert {name: each for name, each in requirements(lock, "old").items() if name != "setuptools"} == added


def test_a_prebuilt_extension_gets_a_fallback_without_its_source_being_downloaded(bench, flash_attn):
    settings = BuildSettings(disable=("dropout",), env={"CFLAGS": "-g"})
    lock = bench.lock(bench.torch(cuda="12.4"), flash_attn, settings={"flash-attn": settings})
    env = lock.recipes["flash-attn"].env
    assert (env["FLASH_ATTENTION_FORCE_BUILD"], env["FLASH_ATTN_CUDA_ARCHS"]) == ("TRUE", "90")
    assert env["CFLAGS"] == "-g -DFLASHATTENTION_DISABLE_DROPOUT"
    assert not any(path.endswith(".tar.gz") for _, path, _ in bench.index.requests)
    built = built_build(bench.session(), lock, "flash-attn")
    assert (built.compiled, built.built_for.torch, built.gpu_archs) == (True, Version("2.5.1"), (90,))


def test_nothing_is_disabled_unless_asked(bench, flash_attn):
    assert "DISABLE" not in str(bench.lock(bench.torch(cuda="12.4"), flash_attn).recipes["flash-attn"].env)


def test_a_misspelt_switch_gets_a_suggestion(bench, flash_attn):
    with pytest.raises(BadInput) as raised:
        bench.lock(bench.torch(cuda="12.4"), flash_attn, settings={"flash-attn": BuildSettings(disable=("dropot",))})
    assert render(raised.value.problems[0]).fix == "did you mean dropout?"


def test_no_nvcc_is_a_warning_when_prebuilt_and_an_error_otherwise(bench, flash_attn):
    torch = bench.torch(cuda="11.8")
    assert bench.lock(torch, flash_attn).recipes == {}
    assert [(finding.severity, finding.package) for finding in bench.findings] == [("warning", "flash-attn")]
    with pytest.raises(Refusal) as raised:
        bench.lock(torch, bench.sdist())
    assert "no nvcc for torch's CUDA 11" in render(raised.value.problems[0]).message


def test_a_base_image_compiles_with_its_own(bench):
    lock = bench.lock(bench.torch(cuda="12.3"), bench.sdist(), base="nvcr.io/nvidia/pytorch:23.12-py3")
    assert (lock.recipes["toy"].toolchain, lock.toolchains) == (None, {})
    assert lock.recipes["toy"].env["TORCH_CUDA_ARCH_LIST"] == "9.0"


def test_locking_again_moves_nothing(bench, cache_dir):
    builds = bench.torch(cuda="12.5"), bench.sdist()
    first = bench.lock(*builds)
    bench.index.add("ninja", "2.0")
    bench.channel.add("gxx_linux-64", "12.5.0")
    bench.channel.add_compilers(["12.5"])
    cache_dir.rename(cache_dir.with_name("earlier"))
    assert bench.lock(*builds, previous=first) == first
    fresh = bench.lock(*builds)
    assert (fresh.recipes["toy"].toolchain, requirements(fresh, "toy")["ninja"]) == ("cuda12.5-gcc12", "2.0")


def test_what_compiles_at_run_time_gets_a_toolchain_in_the_environment(bench):
    deepspeed = bench.sdist("deepspeed", "0.15.4", files={}, extension=False)
    lock = bench.lock(bench.torch(cuda="12.4"), deepspeed)
    assert (lock.runtime_toolchain, lock.recipes["deepspeed"].toolchain) == ("cuda12.4-gcc12", None)
    assert bench.lock(bench.torch(cuda="11.8"), deepspeed).runtime_toolchain is None
    assert "compiles at run time" in render(bench.findings[0]).message


def test_settings_for_an_absent_package_are_pointed_out(bench):
    bench.lock(bench.torch(), replace(bench.torch(), name="toy", torch=None), settings={"toyy": BuildSettings()})
    assert [render(finding).fix for finding in bench.findings] == ["did you mean toy?"]
