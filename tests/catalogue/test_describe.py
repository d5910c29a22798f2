from datetime import datetime, timezone

import pytest
from packaging.version import Version

from lockgen.model.accelerator import CPU, Cuda
from lockgen.model.build import Artifact, BuiltFor
from lockgen.model.errors import BadInput
from lockgen.model.origin import Conda, FromIndex, pytorch_index
from lockgen.model.platform import Platform
from lockgen.report.findings import render
from tests.support.stacks import CATALOGUE, build, flash_attn, target

LINUX = "cp311-cp311-manylinux_2_28_x86_64.whl"


def facts(torch):
    return str(torch.torch.cuda), torch.torch.cxx11_abi, torch.torch.kind, torch.torch.catalogued


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("2.6.0", ("12.4", False, "release", True)),
        ("2.6.0+cu124", ("12.4", False, "release", True)),
        ("2.6.0+cu126", ("12.6", True, "release", True)),
        ("2.6.0+cpu", ("None", False, "release", True)),
        ("2.6.0+rocm6.2", ("None", None, "release", False)),
        ("2.8.0.dev20250501+cu128", ("12.8", True, "nightly", True)),
        ("2.6.0.dev20241201+cu126", ("12.6", None, "nightly", True)),
        ("2.3.0a0+40ec155e58.nv24.3", ("12.4", True, "vendor", True)),
        ("2.2.0a0+81ea7a48", ("12.3", True, "vendor", True)),
        ("2.2.0a0+gitabcdef0", ("None", None, "vendor", False)),
    ],
)
def test_torch_by_its_version(version, expected):
    assert facts(build("torch", version)) == expected


def test_a_variant_is_known_by_its_index_when_the_version_has_no_label():
    torch = build("torch", "2.7.1", artifact=Artifact(FromIndex(pytorch_index("cu128"))))
    assert 120 in torch.gpu_archs and 120 not in build("torch", "2.7.1").gpu_archs


def test_the_default_aarch64_torch_had_no_cuda_before_2_11():
    cpu_only = [
        build("torch", version, platform=Platform.LINUX_AARCH64).torch.accelerator == CPU
        for version in ("2.10.0", "2.11.0")
    ]
    assert cpu_only == [True, False]


@pytest.mark.parametrize(
    ("requirement", "cuda"),
    [
        ('cuda-toolkit[cublas,cudart]==14.1.0; platform_system == "Linux"', "14.1"),
        ("nvidia-cuda-runtime-cu12==12.9.79; platform_machine == 'x86_64'", "12.9"),
        ("nvidia-cudnn-cu13>=9", "13"),
        ("nvidia-cuda-runtime==13.0.48; platform_machine == 'aarch64'", "None"),
    ],
)
def test_a_torch_newer_than_the_catalogue_is_read_from_its_requirements(requirement, cuda):
    assert facts(build("torch", "9.0.0", requires=["filelock", requirement])) == (cuda, True, "release", False)


@pytest.mark.parametrize(
    ("filename", "cuda", "abi"),
    [
        ("pytorch-2.5.1-py3.10_cuda11.8_cudnn9.1.0_0.tar.bz2", "11.8", False),
        ("pytorch-2.5.1-cuda126_mkl_py311_h1a2b3c4_313.conda", "12.6", True),
        ("pytorch-2.5.1-cpu_mkl_py311_h1a2b3c4_113.conda", "None", True),
        ("pytorch-2.5.1", "None", None),
    ],
)
def test_conda_channels_differ_in_abi(filename, cuda, abi):
    assert facts(build("torch", "2.5.1", filename, Conda())) == (cuda, abi, "conda", True)


def test_only_the_pytorch_channels_torchvision_is_known_by_its_version():
    official = build("torchvision", "0.15.0", "torchvision-0.15.0-py310_cu118.tar.bz2", Conda())
    assert official.built_for == BuiltFor(Version("2.0"), cxx11_abi=False, accelerator=Cuda(Version("11.8")))
    assert build("torchvision", "0.20.1", "torchvision-0.20.1-cuda126_py311_h1a_6", Conda()).built_for.torch is None


def test_an_official_wheel_follows_the_torch_that_it_pins():
    vllm = build("vllm", "0.7.2", "vllm-0.7.2-cp38-abi3-manylinux1_x86_64.whl", requires=["torch==2.5.1"])
    assert vllm.built_for == BuiltFor(Version("2.5.1"), cxx11_abi=False, accelerator=Cuda(Version("12")))
    assert build("vllm", "0.20.0").built_for == BuiltFor(
        Version("2.11"), cxx11_abi=True, accelerator=Cuda(Version("13"))
    )


def test_the_default_indexs_rows_do_not_describe_a_variant():
    assert build("torchaudio", "2.11.0").built_for.cuda == Version("13")
    assert build("torchaudio", "2.11.0+cu126").built_for.cuda == Version("12.6")
    assert build("torchvision", "0.21.0+cu126").built_for.cxx11_abi is True
    assert build("torchvision", "0.21.0+cpu").built_for.cuda is None
    xformers = build("xformers", "0.0.35", artifact=Artifact(FromIndex(pytorch_index("cu130"))))
    assert xformers.built_for.cuda == Version("13.0")


def test_a_stable_abi_needs_a_floor_though_it_pins():
    assert build("xformers", "0.0.34", requires=["torch==2.10.0"]).built_for.torch_range == ">=2.10"


@pytest.mark.parametrize("version", ["0.17.0a0", "0.17.0+4433680"])
def test_someone_elses_build_is_not_taken_for_the_official_one(version):
    assert build("torchvision", version).built_for == BuiltFor()


def test_what_links_no_torch_is_plain():
    assert build("xformers", "0.0.36", "xformers-0.0.36-py3-none-any.whl").built_for is None
    assert build("bitsandbytes", "0.50.2", f"bitsandbytes-0.50.2-{LINUX}").built_for is None
    assert build("pure", "1", "pure-1-py3-none-any.whl", requires=["torch==2.5.1"]).built_for is None
    assert (
        build("loose", "1", f"loose-1-{LINUX}", requires=["torch>=2", "torch==2.5.1; extra == 'x'"]).built_for is None
    )


def test_an_uncatalogued_wheel_is_known_by_its_pin_its_label_and_its_tag():
    pinned = build("pinned", "1", f"pinned-1-{LINUX}", requires=["torchvision==0.20.1", "Torch (==2.5.1)"])
    assert (pinned.built_for, pinned.glibc) == (BuiltFor(Version("2.5.1")), Version("2.28"))
    labelled = build("torch-scatter", "2.1.2+pt210cu128").built_for
    assert labelled == BuiltFor(Version("2.10"), cxx11_abi=True, accelerator=Cuda(Version("12.8")))


@pytest.mark.parametrize(
    ("labelled", "abi", "glibc"),
    [
        ("2.7.4.post1+cu12torch2.6cxx11abiFALSE", False, None),
        ("2.8.2+cu12torch2.6cxx11abiFALSE", True, "2.32"),
        ("2.8.2+cu12torch2.5cxx11abiFALSE", False, "2.32"),
        ("2.7.4.post1+cu12torch2.7cxx11abiFALSE", True, "2.32"),
        ("2.99+cu12torch2.9cxx11abiFALSE", True, "2.32"),
    ],
)
def test_a_flash_attn_wheel_has_its_real_abi_and_glibc(labelled, abi, glibc):
    wheel = flash_attn(labelled)
    assert (wheel.built_for.cxx11_abi, wheel.glibc) == (abi, glibc and Version(glibc))
    assert str(wheel.version) == labelled.partition("+")[0]


def test_the_torch_of_a_day():
    assert CATALOGUE.torches.current_at(datetime(2025, 1, 20, tzinfo=timezone.utc)) == Version("2.5.1")
    assert CATALOGUE.torches.current_at(datetime(2001, 1, 1, tzinfo=timezone.utc)) is None


def test_variants_leave_out_the_default_and_the_unconfirmed():
    assert CATALOGUE.torches.other_variants(Version("2.13.0")) == ["cpu", "cu126", "cu132"]


@pytest.mark.parametrize(
    ("name", "version", "archs"),
    [("flash-attn", "2.7.4.post1", (80,)), ("flash-attn", "2.6.3", (80, 90)), ("unlisted", "1", (86, 89))],
)
def test_a_source_build_emits_what_its_setup_can(name, version, archs):
    compiled = CATALOGUE.describe_compiled(name, Version(version), build("torch", "2.5.1"), target("A10", "L4"))
    assert compiled.gpu_archs == archs
    assert compiled.built_for == BuiltFor(Version("2.5.1"), cxx11_abi=False, accelerator=Cuda(Version("12.4")))


def test_build_variables():
    env = CATALOGUE.build_env("flash-attn", Version("2.7.4.post1"), [89, 86, 90], ["local", "alibi", "local"])
    assert env["FLASH_ATTN_CUDA_ARCHS"] == "80;90" and env["FLASH_ATTENTION_FORCE_BUILD"] == "TRUE"
    assert (
        env["NVCC_APPEND_FLAGS"] == env["CXXFLAGS"] == "-DFLASHATTENTION_DISABLE_ALIBI -DFLASHATTENTION_DISABLE_LOCAL"
    )
    assert CATALOGUE.build_env("unlisted", Version("1"), [120, 86], []) == {"TORCH_CUDA_ARCH_LIST": "8.6;12.0"}
    with pytest.raises(BadInput) as error:
        CATALOGUE.build_env("flash-attn", Version("2.8.3"), [], ["dropuot"])
    assert render(error.value.problems[0]).fix == "did you mean dropout?"
