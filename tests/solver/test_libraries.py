"""CUDA libraries and shared files, in compiled wheels on a loopback index."""

import os
import subprocess
from ctypes.util import find_library

import pytest

from tests.support.elves import LittleEnvironment, library
from tests.support.universe import write_spec
from tests.support.wheels import LINUX

MACHINE = ("--python", "3.11", "--glibc", "2.35", "--gpu", "H100")
TORCHES = """
[torch."2.3.0"]
requires = ["nvidia-cublas-cu12", "nvidia-cudnn-cu12==8.9", "nvidia-nccl-cu12"]
[torch."2.5.0"]
requires = ["nvidia-cublas-cu12", "nvidia-cudnn-cu12==9.1", "nvidia-nccl-cu12"]
[torch."2.11.0"]
cuda = "13.0"
requires = ["nvidia-cublas", "nvidia-nccl-cu13"]
[torch."2.12.0"]
cuda = "13.0"
requires = ["nvidia-cublas", "nvidia-nccl-cu13"]

[[catalogue.loads]]
package = "speech"
versions = "<2"
libraries = ["libcublas.so.12", "libcudnn_ops.so.8"]
use = "if-present"
[[catalogue.loads]]
package = "speech"
versions = ">=2"
libraries = ["libcublas.so.12"]
use = "if-present"
[[catalogue.package]]
name = "binding"
requires_by_cuda = [13, 12]
"""
HOLDERS = {
    ("nvidia-cublas-cu12", "12.4"): "nvidia/cublas/lib/libcublas.so.12",
    ("nvidia-cublas", "13.0"): "nvidia/cu13/lib/libcublas.so.13",
    ("nvidia-cudnn-cu12", "8.9"): "nvidia/cudnn/lib/libcudnn.so.8",
    ("nvidia-cudnn-cu12", "9.1"): "nvidia/cudnn/lib/libcudnn.so.9",
    ("nvidia-nccl-cu12", "2.21"): "nvidia/nccl/lib/libnccl.so.2",
    ("nvidia-nccl-cu13", "2.28"): "nvidia/nccl/lib/libnccl.so.2",
}
OPENS_CUBLAS = {"speech/gpu.py": "import ctypes\nctypes.CDLL('libcublas.so.12')\n"}


def holding(path, version):
    return {path: library(soname=path.rpartition("/")[2], exports=(f"v{version.replace('.', '_')}",))}


def linking(path, cuda, **options):
    return {path: library(needed=(f"libcublas.so.{cuda}",), **options)}


@pytest.fixture
def wheels(index, universe, monkeypatch):
    for name in ("LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    universe.load(TORCHES)
    for (name, version), path in HOLDERS.items():
        index.add(name, version, tag=LINUX, files=holding(path, version))
    for version, cuda in (("1.0", 12), ("1.1", 12), ("2.0", 13)):
        index.add("runtime-gpu", version, tag=LINUX, files=linking("runtime/core.so", cuda))
        index.add("speech", version, tag=LINUX, files=OPENS_CUBLAS)
    index.add("runtime", "1.0", tag=LINUX, files={"runtime/core.so": library()})
    for cuda, cublas in ((12, "nvidia-cublas-cu12"), (13, "nvidia-cublas")):
        requires = [cublas, f"nvidia-nccl-cu{cuda}"]
        index.add(f"arrays-cuda{cuda}", "1.0", requires, tag=LINUX, files=linking(f"arrays{cuda}/plugin.so", cuda))
        index.add(f"binding-cu{cuda}", "1.0", tag=LINUX, files=linking("binding/core.so", cuda))
    index.add("arrays", "1.0", [f'arrays-cuda{cuda}; extra == "cuda{cuda}"' for cuda in (12, 13)])
    index.add_sdist("arrays", "0.1")
    index.add_sdist("binding", "1.0", ["binding-cu13==1.0"])
    index.add("setuptools", "80.0")


@pytest.fixture
def solve(wheels, lockgen):
    def run(*requirements, driver="580", status=0):
        return lockgen("solve", "--json", *MACHINE, "--driver", driver, *requirements, status=status)

    return run


def findings(result, *severities):
    return [each for each in result.json["findings"] if each["severity"] in (severities or ("error", "warning"))]


@pytest.mark.parametrize(
    ("wanted", "driver", "versions"),
    [
        (["torch", "runtime-gpu"], "580", {"torch": "2.12.0", "runtime-gpu": "2.0"}),
        (["torch", "runtime-gpu<2"], "580", {"torch": "2.5.0", "runtime-gpu": "1.1"}),
        (["torch", "runtime-gpu"], "535", {"torch": "2.5.0", "runtime-gpu": "1.1"}),
        (["torch", "speech<2"], "580", {"torch": "2.3.0"}),
        (["torch", "speech", "nvidia-cublas-cu12"], "580", {"torch": "2.12.0"}),
        (["arrays[cuda12]", "torch"], "580", {"torch": "2.5.0", "nvidia-nccl-cu13": None}),
        (["torch", "arrays[cuda12]"], "580", {"torch": "2.5.0", "arrays": "1.0"}),
        (["binding", "torch"], "535", {"binding-cu12": "1.0", "binding-cu13": None}),
        (["binding", "torch"], "580", {"binding-cu12": None, "binding-cu13": "1.0", "torch": "2.12.0"}),
        (["binding", "binding-cu12", "torch"], "580", {"binding-cu13": None, "torch": "2.5.0"}),
    ],
)
def test_the_solver_chooses_builds_whose_libraries_fit(solve, wanted, driver, versions):
    result = solve(*wanted, driver=driver)
    assert {name: result.versions.get(name) for name in versions} == versions
    assert findings(result) == []


def test_what_a_library_holds_back_is_said_with_a_way_out(solve):
    (note,) = findings(solve("torch", "speech"), "note")
    assert note["package"] == "torch" and "libcublas.so.12" in note["message"]
    assert note["fix"] == 'require "nvidia-cublas-cu12"'


def test_the_driver_limits_a_stack_with_no_torch(solve):
    (error,) = solve("arrays[cuda13]", driver="535", status=1).errors
    assert error["code"] == "driver"
    assert error["fix"].startswith('require "arrays[cuda12]" in place of arrays[cuda13]')
    assert 'add "cuda-compat>=13.0,<13.5"' in error["fix"]
    assert solve("arrays[cuda12]", driver="535").versions["arrays"] == "1.0"


def test_a_gpu_that_its_cuda_dropped_gets_the_other_variant(solve):
    (error,) = solve("arrays[cuda13]", "--gpu", "V100", status=1).errors
    assert (error["code"], error["fix"]) == ("gpu-arch", 'require "arrays[cuda12]" in place of arrays[cuda13]')


def test_pins_that_need_two_cudnns_are_refused_with_a_fix_that_solves(solve):
    (error,) = solve("torch==2.5.0", "speech==1.0", status=1).errors
    assert (error["code"], error["package"]) == ("cuda-runtime", "speech")
    assert 'require "speech>=2"' in error["fix"] and "cudnn" not in error["fix"]


def test_a_library_that_only_the_system_could_have_is_a_warning(solve):
    (warning,) = findings(solve("speech"))
    assert (warning["severity"], warning["code"]) == ("warning", "missing-library")
    assert warning["fix"] == 'require "nvidia-cublas-cu12"'


def test_nothing_is_needed_where_there_is_no_gpu(wheels, lockgen):
    assert lockgen("solve", "--json", *MACHINE[:4], "--gpu", "none", "speech", "runtime-gpu").json["findings"] == []


def test_idle_helpers_and_alternatives_raise_no_alarm(index, solve):
    index.add("helper-cu12", "1.0", tag=LINUX, files=linking("helper/a.so", 12))
    index.add("both", "1.0", tag=LINUX, files=linking("both/cuda12.so", 12) | linking("both/cuda13.so", 13))
    index.add("server", "1.0", ["helper-cu12"])
    result = solve("torch", "server", "both")
    assert (result.versions["torch"], findings(result)) == ("2.12.0", [])


def test_only_code_that_differs_is_a_conflict(index, solve):
    for name in ("one", "two"):
        stray = dict.fromkeys(("space/__init__.py", "tests/test_it.py", "LICENSE", "space/include/a.h"), f"# {name}")
        index.add(name, "1.0", files=stray | {"space/same.py": "x = 1"})
        index.add(f"{name}-cv", "1.0", tag=LINUX, files={"cv/cv.so": library(exports=(name,))})
        index.add(f"uses-{name}", "1.0", [f"{name}-cv"])
    assert findings(solve("one", "two", "uses-one", "uses-two")) == []
    (warning,) = findings(solve("one-cv", "uses-two"))
    assert (warning["severity"], warning["fix"]) == ("warning", "leave out one-cv")
    assert "cv/cv.so" in warning["message"]


def test_a_large_binary_is_read_in_part_and_once(index, solve):
    index.add("large", "1.0", tag=LINUX, files=linking("large/core.so", 12, padding=12 << 20))

    def ranges():
        asked = [headers.get("Range", "") for _, path, headers in index.requests if "/large-" in path]
        index.requests.clear()
        return [tuple(map(int, each[6:].split("-"))) for each in asked if each[6:7].isdigit()]

    assert solve("large", "torch").versions["torch"] == "2.5.0"
    assert sum(last - first for first, last in ranges()) < 3 << 20
    solve("large", "torch")
    assert ranges() == []


@pytest.mark.parametrize(
    ("steps", "errors"),
    [
        (["torch==2.12.0", "nvidia-nccl-cu12"], [("library-shadowed", 2)]),
        (["nvidia-nccl-cu12", "torch==2.12.0"], []),
        (["runtime-gpu==1.0 torch==2.5.0", "runtime"], [("library-shadowed", 2)]),
        (["runtime", "runtime-gpu==1.0 torch==2.5.0"], []),
        (["torch==2.5.0", "speech==1.0"], [("cuda-runtime", 2)]),
        (["torch==2.5.0", "arrays[cuda13]"], [("library-shadowed", 2)]),
    ],
)
def test_in_a_plan_the_later_step_wins(wheels, lockgen, tmp_path, steps, errors):
    (tmp_path / "setup.sh").write_text("".join(f"pip install {step}\n" for step in steps))
    result = lockgen("check", "setup.sh", "--json", *MACHINE, "--driver", "580", status=int(bool(errors)))
    assert [(each["code"], each["line"]) for each in result.errors] == errors
    assert all("no problems found" in each["fix"] for each in result.errors)


@pytest.mark.parametrize(
    ("image", "severities"),
    [("12.1.1-cudnn8-runtime", []), ("12.4.1-cudnn-runtime", ["error"]), ("12.4.1-runtime", ["error"])],
)
def test_an_images_own_cudnn_counts(wheels, lockgen, tmp_path, image, severities):
    (tmp_path / "Dockerfile").write_text(
        f"FROM nvidia/cuda:{image}-ubuntu22.04\nRUN pip install torch==2.5.0 speech==1.0\n"
    )
    result = lockgen("check", "Dockerfile", "--json", *MACHINE, "--driver", "580", status=None)
    assert [each["severity"] for each in findings(result)] == severities


def test_a_plan_must_put_the_wheels_on_the_loaders_path(wheels, lockgen, tmp_path):
    def check(text):
        (tmp_path / "setup.sh").write_text(text)
        return findings(lockgen("check", "setup.sh", "--json", *MACHINE, "--driver", "580"))

    (warning,) = check(install := "pip install speech nvidia-cublas-cu12\n")
    assert check(install + warning["fix"]) == []
    env = LittleEnvironment(tmp_path / "my env", with_pip=True)
    script = f'. "$0"/bin/activate\n{install}{warning["fix"]}\npython -c "import speech.gpu"'
    subprocess.run(["sh", "-ec", script, env.prefix], check=True, capture_output=True)


@pytest.mark.skipif(bool(find_library("cublas")), reason="this machine has a cuBLAS of its own")
def test_doctors_fix_makes_the_real_loader_find_the_library(wheels, lockgen, tmp_path, monkeypatch):
    (smi := tmp_path / "tools/nvidia-smi").parent.mkdir()
    smi.write_text("#!/bin/sh\necho 'NVIDIA H100, 580.65.06, 9.0'\n")
    smi.chmod(0o755)
    monkeypatch.setenv("PATH", str(smi.parent), prepend=os.pathsep)
    env = LittleEnvironment(tmp_path / "my env")
    env.add("speech", "2.0", OPENS_CUBLAS)
    (error,) = lockgen("doctor", "--json", env.prefix, status=1).errors
    assert error["fix"] == 'pip install "nvidia-cublas-cu12"'

    env.add("nvidia-cublas-cu12", "12.4", holding("nvidia/cublas/lib/libcublas.so.12", "12.4"))
    (warning,) = findings(lockgen("doctor", "--json", env.prefix))
    for before, status in (("true", 1), (warning["fix"], 0)):
        script = f'{before}; "$0" -c "import speech.gpu"'
        assert subprocess.run(["sh", "-c", script, env.python], capture_output=True).returncode == status


def test_install_refuses_to_overwrite_torchs_library(wheels, lockgen, tmp_path):
    env = LittleEnvironment(tmp_path / "env")
    lockgen("install", "--prefix", env.prefix, "torch==2.12.0")
    refused = lockgen("install", "--json", "--prefix", env.prefix, "nvidia-nccl-cu12", status=1)
    assert refused.errors[0]["code"] == "library-shadowed"
    env.add("nvidia-nccl-cu12", "2.21", holding("nvidia/nccl/lib/libnccl.so.2", "2.21"))
    assert lockgen("install", "--json", "--prefix", env.prefix, "runtime").versions["runtime"] == "1.0"


def test_a_created_environment_finds_what_is_opened_by_name(wheels, lockgen, tmp_path):
    folder = write_spec(tmp_path / "speech", "speech", "nvidia-cublas-cu12", "runtime", "runtime-gpu")
    lockgen("create", folder, "--prefix", tmp_path / "env")
    (core,) = tmp_path.glob("env/lib/python3.11/site-packages/runtime/core.so")
    assert b"libcublas.so.12" in core.read_bytes()
    assert not lockgen("create", "--json", folder, "--prefix", tmp_path / "env").json["changed"]
    lockgen("run", folder, "--prefix", tmp_path / "env", "--", "python", "-c", "import speech.gpu")


def test_a_cpu_twin_that_is_added_later_does_not_overwrite_the_gpu_build(wheels, lockgen, tmp_path):
    folder = write_spec(tmp_path / "twins", "runtime-gpu")
    lockgen("create", folder, "--prefix", tmp_path / "env")
    lockgen("add", folder, "runtime")
    lockgen("create", folder, "--prefix", tmp_path / "env")
    assert b"libcublas" in (tmp_path / "env/lib/python3.11/site-packages/runtime/core.so").read_bytes()


@pytest.mark.parametrize(
    ("log", "listed", "fix"),
    [
        (
            "libcudnn_ops_infer.so.8: cannot open shared object file",
            "ctranslate2 4.4.0, torch 2.5.1",
            "ctranslate2>=4.5",
        ),
        ("Library libcublas.so.12 is not found or cannot be loaded", "ctranslate2 4.7.1, torch 2.11.0", "cublas-cu12"),
        (
            "libtorch_cuda.so: undefined symbol: ncclCommResume",
            "nvidia-nccl-cu13 2.29.7, nvidia-nccl-cu12 2.29.3, torch 2.12.0",
            "pip uninstall -y nvidia-nccl-cu12",
        ),
        (
            "libtorch_cuda.so: undefined symbol: ncclMemFree",
            "nvidia-nccl-cu12 2.27.3, nvidia-nccl-cu11 2.14.3",
            "pip uninstall -y nvidia-nccl-cu11",
        ),
    ],
)
def test_a_log_is_explained_by_the_same_rules(lockgen, log, listed, fix):
    (error,) = lockgen("explain", "--json", stdin="\n".join([log, *listed.split(", ")]), status=1).errors
    assert error["package"] == listed.split()[0] and fix in error["fix"]
    assert "nvidia-cudnn" not in error["fix"]


def test_a_lock_is_never_to_be_mended_with_pip(wheels, index, lockgen, tmp_path):
    for version, name in enumerate(("vision", "vision-headless"), 1):
        index.add(name, f"{version}.0", tag=LINUX, files={"vision/core.so": library(exports=(f"v{version}",))})
        index.add(f"user{version}", "1.0", [name])
    folder = write_spec(tmp_path / "x", "vision", "vision-headless", "user1", "user2")
    (warning,) = findings(lockgen("lock", folder, "--json"))
    assert (warning["code"], warning["fix"]) == ("library-shadowed", "keep only vision")
