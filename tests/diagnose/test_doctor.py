import json
import os
import shutil
import sys

import pytest
from packaging.version import Version

from lockgen.diagnose.doctor import doctor
from lockgen.formats.lock_format import build_to_table
from lockgen.install.link_check import link_check
from lockgen.model.build import Artifact, Build, BuiltFor
from lockgen.model.errors import BadInput
from lockgen.model.origin import FromIndex
from lockgen.model.problem import Code, Problem
from lockgen.model.target import Target
from lockgen.report.findings import findings_of
from lockgen.scan.installed import read_environment
from tests.support.elves import (
    ALWAYS,
    NEW_ABI,
    OLD_ABI,
    SHIM,
    SHIM_SINCE_211,
    SINCE_26,
    LittleEnvironment,
    extension,
    library,
    torch_files,
)

TORCHES = {
    "2.5.1": (ALWAYS, OLD_ABI, SHIM),
    "2.6.0": (ALWAYS, OLD_ABI, SHIM, SINCE_26),
    "2.7.1": (ALWAYS, NEW_ABI, SHIM),
}
JITLINK, FUNCTION = "libnvJitLink.so.12", "__nvJitLinkAddData_12_4"


@pytest.fixture
def env(tmp_path, monkeypatch):
    for name in ("LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONNOUSERSITE", "PYTHONUSERBASE", "CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    # These replace this machine's own, whatever it has.
    tool(tmp_path / "tools/nvidia-smi", "")
    tool(tmp_path / "tools/nvcc", "")
    monkeypatch.setenv("PATH", str(tmp_path / "tools"), prepend=os.pathsep)
    return LittleEnvironment(tmp_path / "my env")


def tool(path, output):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{output}'\n")
    path.chmod(0o755)


def add_torch(env, version="2.5.1", into=None, **options):
    return env.add("torch", version, torch_files(version, *TORCHES[version], **options), into=into)


def found(session, env):
    return [(finding.severity, finding.code, finding.package) for finding in findings_of(doctor(session, env.prefix))]


@pytest.mark.parametrize("version", TORCHES)
def test_the_prediction_is_the_real_loaders(session, env, version):
    add_torch(env, version)
    extensions = {
        "plain": {"_C.so": extension(ALWAYS)},
        "newer": {"_C.so": extension(ALWAYS, SINCE_26)},
        "old_abi": {"_C.so": extension(OLD_ABI)},
        "new_abi": {"_C.so": extension(NEW_ABI)},
        "weak": {"_C.so": extension(ALWAYS, weak=(SINCE_26, NEW_ABI))},
        "stable": {"_C.so": extension(SHIM)},
        "stable_newer": {"_C.so": extension(SHIM, SHIM_SINCE_211)},
        "self_served": {
            "_C.so": extension(ALWAYS, SINCE_26, needed=("libown.so",), flags=("-Wl,-rpath,$ORIGIN",)),
            "libown.so": library(exports=(SINCE_26,), soname="libown.so"),
        },
    }
    for name, files in extensions.items():
        env.add(name, "1.0", {f"{name}/{file}": content for file, content in files.items()})
    predicted = {package.replace("-", "_") for severity, _, package in found(session, env) if severity == "error"}
    failing = {name for name in extensions if not env.loads(f"{name}/_C.so")}
    assert predicted == failing
    assert 0 < len(failing) < len(extensions)


def test_one_file_per_torch_is_checked_by_the_one_for_this_torch(session, env):
    add_torch(env)
    for name, fitting in (("good", "25"), ("bad", "26")):
        files = {
            f"{name}/libaddon_torch{n}-cuda.so": extension(ALWAYS if n == fitting else SINCE_26) for n in ("25", "26")
        }
        env.add(name, "1.0", files)
    assert found(session, env) == [("error", "torch-mismatch", "bad")]


def test_a_package_with_files_for_other_torches_only_sits_idle(session, env):
    add_torch(env)
    files = {f"addon/libaddon_torch{n}-cuda.so": extension(SINCE_26) for n in ("26", "210")}
    env.add("addon", "1.0", files)
    assert found(session, env) == [("warning", "no-binary-for-torch", "addon")]


@pytest.mark.parametrize(
    ("name", "version", "file", "codes"),
    [
        ("bitsandbytes", "0.43.0", "libbitsandbytes_cuda123.so", ["cuda-runtime"]),
        ("bitsandbytes", "0.43.1", "libbitsandbytes_cuda124.so", []),
        ("bitsandbytes", "0.50.0", "libbitsandbytes_cuda121.so", []),
        ("dgl", "2.1.0", "libgraphbolt_pytorch_2.5.0.so", ["torch-mismatch"]),
    ],
)
def test_a_package_needs_the_library_that_it_picks_by_name(session, env, name, version, file, codes):
    add_torch(env)
    env.add(name, version, {f"{name}/{file}": library()})
    assert found(session, env) == [("error", code, name) for code in codes]


def test_a_package_that_does_without_its_binary_is_a_warning(session, env):
    add_torch(env)
    env.add("torchao", "0.9.0", {"torchao/_C.abi3.so": extension(SINCE_26)})
    assert found(session, env) == [("warning", "no-binary-for-torch", "torchao")]


def test_libcuda_ffmpeg_and_a_plug_in_raise_no_error(session, env):
    add_torch(env)
    env.add("serving", "1.0", {"serving/_C.so": extension(ALWAYS, needed=("libc10.so", "libcuda.so.1"))})
    codecs = {f"codec/libcore{n}.so": extension(ALWAYS, needed=(f"libavutil.so.5{n}",)) for n in (6, 7)}
    env.add("codec", "1.0", {"codec/_C.so": extension(ALWAYS), **codecs})
    env.add("mesh", "1.0", {"mesh/core.abi3.so": library(padding=50_000), "mesh/torch_ops.so": extension(SINCE_26)})
    assert found(session, env) == [("warning", "torch-mismatch", "mesh")]


def test_a_system_library_is_missed_only_if_nothing_loads_without_it(session, env):
    add_torch(env)
    sound = extension(ALWAYS, needed=("libc10.so", "libnowhere.so.1"))
    env.add("audio", "1.0", {"audio/_C.so": extension(ALWAYS), "audio/sound.so": sound})
    env.add("speech", "1.0", {"speech/_S.so": sound})
    assert found(session, env) == [("warning", "missing-library", "speech")]
    assert not env.loads("speech/_S.so")


def test_a_damaged_file_is_named_and_the_rest_diagnosed(session, env):
    add_torch(env)
    env.add("cut", "1.0", {"cut/_C.so": extension(ALWAYS)[:5000], "cut/other.so": extension(SINCE_26)})
    error, warning = findings_of(doctor(session, env.prefix))
    assert (error.code, warning.severity) == ("torch-mismatch", "warning")
    assert "cut/_C.so" in warning.message


def test_the_index_is_used_for_a_damaged_torch(session, env):
    add_torch(env)
    (env.site / "torch/lib/libc10.so").write_bytes(b"\x7fELF")
    env.add("ops", "1.0", {"ops/_C.so": extension(SINCE_26)})
    assert found(session, env) == [("error", "torch-mismatch", "ops"), ("warning", "unreadable-binary", "torch")]


def test_what_create_recorded_binds_though_every_symbol_resolves(session, env):
    add_torch(env, "2.6.0")
    info = env.add("ops", "1.0", {"ops/_C.so": extension(ALWAYS)})
    target = Target(Version("3.11"))
    assert link_check(session, env.prefix, target) == []
    build = Build(
        "ops", Version("1.0"), Artifact(FromIndex(), "ops-1.0.tar.gz", "0" * 64), None, BuiltFor(Version("2.5.1")), True
    )
    (info / "lockgen-build.json").write_text(json.dumps(build_to_table(build)))
    assert [finding.code for finding in link_check(session, env.prefix, target)] == ["torch-mismatch"]


def test_an_editable_extension_is_read_in_its_source_tree(session, env, tmp_path):
    add_torch(env)
    info = env.add("ops", "1.0")
    (tmp_path / "work/src/ops").mkdir(parents=True)
    (tmp_path / "work/src/ops/_C.so").write_bytes(extension(SINCE_26))
    (info / "direct_url.json").write_text(
        json.dumps({"url": (tmp_path / "work").as_uri(), "dir_info": {"editable": True}})
    )
    assert found(session, env) == [("error", "torch-mismatch", "ops")]


def test_another_cuda_runtime_is_reported_once(session, env):
    add_torch(env)
    env.add("ops", "1.0", {"ops/_C.so": extension(ALWAYS, needed=("libcudart.so.11.0",))})
    assert found(session, env) == [("error", "cuda-runtime", "ops")]


def test_the_machine_is_checked(session, env, tmp_path):
    add_torch(env)
    tool(tmp_path / "tools/nvidia-smi", "NVIDIA GeForce RTX 5090, 470.57.02, 12.0")
    report = doctor(session, env.prefix)
    assert {finding.code for finding in report.problems} == {"driver", "gpu-arch"}
    assert report.data["machine"]["driver"] == "470.57.2"


def test_a_cpu_only_torch_beside_a_gpu_is_a_warning(session, env, tmp_path):
    add_torch(env, cuda=None)
    tool(tmp_path / "tools/nvidia-smi", "NVIDIA H100, 550.54.15, 9.0")
    assert found(session, env) == [("warning", "gpu-arch", "torch")]


def test_a_new_rule_of_audit_shows_in_doctor(session, env, monkeypatch):
    add_torch(env)
    problem = Problem.plain(Code.KNOWN_CONFLICT, "new", package="torch")
    monkeypatch.setattr("lockgen.rules.audit.library_problems", lambda stack, *_: [problem])
    assert found(session, env) == [("error", "known-conflict", "torch")]


def test_a_rocm_torch_with_a_cuda_extension_is_an_error(session, env):
    add_torch(env, cuda=None)
    (env.site / "torch/version.py").write_text("__version__ = '2.5.1+rocm6.2'\ncuda = None\nhip = '6.2.41133'\n")
    env.add("ops", "1.0", {"ops/_C.so": extension(ALWAYS, needed=("libcudart.so.12",))})
    (error,) = (each for each in findings_of(doctor(session, env.prefix)) if each.severity == "error")
    assert (error.code, error.package) == ("cuda-runtime", "ops")
    assert "ROCm 6.2" in error.message


@pytest.mark.parametrize(("channel", "codes"), [("conda-forge", []), ("pytorch", ["cxx11-abi"])])
def test_conda_forges_flash_attn_is_not_taken_for_the_old_abi(session, env, channel, codes):
    """Its build string starts as the pytorch channel's do, and no symbol tells its ABI."""
    (env.prefix / "conda-meta").mkdir()
    infos = {
        "pytorch-2.5.1-cuda126_py311_303": env.add("torch", "2.5.1", torch_files("2.5.1", ALWAYS, NEW_ABI)),
        "flash-attn-2.7.4-py311h1234567_0": env.add("flash-attn", "2.7.4", {"flash_attn_2_cuda.so": extension(ALWAYS)}),
    }
    for record, info in infos.items():
        (info / "INSTALLER").write_text("conda")
        own = channel if record.startswith("flash") else "conda-forge"
        (env.prefix / f"conda-meta/{record}.json").write_text(json.dumps({"channel": f"{own}/linux-64"}))
    assert [code for severity, code, _ in found(session, env) if severity == "error"] == codes


def test_an_unmet_requirement_on_torch_is_a_warning(session, env):
    add_torch(env)
    env.add("trainer", "1.0", requires=["torch>=2.6"], tag="py3-none-any")
    assert found(session, env) == [("warning", "unmet-requirement", "trainer")]


@pytest.mark.parametrize(("exports", "severity"), [((), "error"), ((FUNCTION, "more"), "warning")])
def test_a_library_on_ld_library_path_hides_the_environments(session, env, tmp_path, monkeypatch, exports, severity):
    add_torch(env, needed=((JITLINK, FUNCTION),))
    env.add("nvidia-nvjitlink-cu12", "12.4", {f"nvidia/lib/{JITLINK}": library(exports=(FUNCTION,), soname=JITLINK)})
    assert found(session, env) == []
    (tmp_path / "cuda").mkdir()
    (tmp_path / "cuda" / JITLINK).write_bytes(library(exports=exports, soname=JITLINK))
    monkeypatch.setenv("LD_LIBRARY_PATH", f"/keep:{tmp_path}/cuda")
    (finding,) = findings_of(doctor(session, env.prefix))
    assert (finding.code, finding.severity, finding.fix) == (
        "library-shadowed",
        severity,
        "export LD_LIBRARY_PATH=/keep",
    )
    assert env.loads() is (severity == "warning")


def test_a_library_that_torch_needs_is_gone(session, env):
    add_torch(env, needed=(("libcudnn.so.99", "cudnnCreate"),))
    assert found(session, env) == [("error", "cuda-runtime", "torch")]
    assert not env.loads()


@pytest.mark.parametrize(("order", "severity"), [((12, 11), "error"), ((11, 12), "warning")])
def test_cu11_and_cu12_wheels_overwrite_each_other(session, env, order, severity):
    add_torch(env)
    for major in order:
        env.add(f"nvidia-nccl-cu{major}", "2.21", {"nvidia/nccl/libnccl.so.2": library(exports=(f"nccl{major}",))})
    (finding,) = findings_of(doctor(session, env.prefix))
    assert (finding.severity, finding.package) == (severity, "nvidia-nccl-cu12")
    assert finding.fix.startswith("pip uninstall -y nvidia-nccl-cu11")


def test_a_second_torch_in_the_users_site_hides_a_conda_environments(session, env, tmp_path, monkeypatch):
    add_torch(env)
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "user"))
    add_torch(env, "2.6.0", into=tmp_path / "user" / env.site.relative_to(env.prefix))
    assert found(session, env) == []
    (env.prefix / "pyvenv.cfg").unlink()
    (env.prefix / "conda-meta").mkdir()
    (env.prefix / f"conda-meta/python-3.{sys.version_info.minor}.9-h0_cpython.json").write_text("{}")
    report = doctor(session, env.prefix)
    assert [(f.code, f.severity, f.fix) for f in findings_of(report)] == [
        ("library-shadowed", "error", "export PYTHONNOUSERSITE=1")
    ]
    assert report.stack.torch.version == Version("2.6.0")


@pytest.mark.parametrize(
    ("nvcc", "compiles", "severities"),
    [("11.8", False, ["warning"]), ("11.8", True, ["error"]), ("12.1", True, ["warning"]), ("12.4", True, [])],
)
def test_nvcc_matters_to_what_compiles_at_run_time(session, env, tmp_path, nvcc, compiles, severities):
    add_torch(env)
    env.add("deepspeed" if compiles else "other", "0.15.4", tag="py3-none-any")
    tool(tmp_path / "tools/nvcc", f"Cuda compilation tools, release {nvcc}, V{nvcc}.89")
    assert [severity for severity, code, _ in found(session, env) if code == "toolkit-mismatch"] == severities


def test_nothing_of_the_environment_is_run(session, tmp_path):
    env = LittleEnvironment(tmp_path / "env", system_site_packages=True)
    trap = f"import pathlib; pathlib.Path({str(tmp_path / 'ran')!r}).touch()\n"
    env.add("torch", "2.5.1", {"torch/__init__.py": trap, "trap.pth": trap, "sitecustomize.py": trap})
    assert doctor(session, env.python).stack.torch.version == Version("2.5.1")
    assert len(read_environment(env.prefix).site_dirs) > 1
    assert not (tmp_path / "ran").exists()


def test_eggs_and_damaged_metadata(env):
    (egg := env.site / "Old_Ops-1.0.egg-info").mkdir()
    (egg / "PKG-INFO").write_text("Name: Old_Ops\r\nVersion: 1.0\r\n")
    (egg / "requires.txt").write_text("torch\n\n[test]\npytest\n")
    (env.site / "broken-1.dist-info").mkdir()
    environment = read_environment(env.prefix)
    assert environment.distributions["old-ops"].requires == ("torch", 'pytest; extra == "test"')
    assert [each.info.name for each in environment.all_distributions if not each.is_readable] == ["broken-1.dist-info"]


def test_a_folder_that_is_no_environment(session, env):
    shutil.rmtree(env.prefix / "bin")
    with pytest.raises(BadInput, match="not a Python environment"):
        doctor(session, env.prefix)
