import pytest
import tomli

from lockgen.formats.lock_format import read_lock
from lockgen.install.build.wheels import cached_wheel
from lockgen.session import Session
from tests.support.elves import ALWAYS, extension
from tests.support.rocm import add_torches, serve, stub_tools
from tests.support.wheels import LINUX
from tests.support.world import MINOR, World

TARGET = ("--python", MINOR, "--glibc", "2.35", "--no-import-check", "--json")


@pytest.fixture
def world(tmp_path, index, server, monkeypatch):
    world = World(tmp_path, index, server)
    add_torches(index, server, monkeypatch)
    return world


def solve(world, *words, gpu="MI300X", status=0):
    return world.call("solve", *words, *(("--gpu", gpu) if gpu else ()), *TARGET, status=status)


def versions(result):
    return {name: each["version"] for name, each in result.json["packages"].items()}


def write_spec(world, *requires, more=""):
    world.folder.mkdir(parents=True, exist_ok=True)
    target = f'[target]\npython = "{MINOR}"\nglibc = "2.28"\ngpus = ["MI300X", "gfx90a"]\n'
    (world.folder / "env.toml").write_text(f"requires = {list(requires)!r}\n{target}{more}")


def test_torch_its_companions_and_its_triton_come_from_the_newest_rocm(world):
    # Anyone may take that name on the default index.
    world.index.add("triton-rocm", "3.7.1", tag=LINUX)
    result = solve(world, "torchvision")
    assert versions(result) == {"torch": "2.13.0+rocm7.2", "torchvision": "0.28.0+rocm7.2", "triton-rocm": "3.7.1"}
    assert {each["source"] for each in result.json["packages"].values()} == {"pytorch"}
    assert result.json["packages"]["torch"]["rocm"] == "7.2"
    assert "driver" not in result.text and not result.json["findings"]
    assert not any("rocm7.0" in path for _, path, _ in world.server.requests)


def test_an_older_rocm_is_taken_rather_than_a_release_that_needs_no_torch(world):
    world.index.add("trainer", "0.1")
    world.index.add("trainer", "2.0", ["torch<2.10"])
    expected = {"trainer": "2.0", "torch": "2.9.1+rocm6.4", "pytorch-triton-rocm": "3.5.1"}
    assert versions(solve(world, "trainer")) == expected
    assert versions(solve(world, "trainer", "torch==2.9.1+rocm6.4", gpu=None)) == expected


def test_a_gpu_that_the_wanted_torch_lacks_is_refused_with_a_rocm_fix(world):
    error = solve(world, "torch==2.9.1", gpu="MI355X", status=1).json["findings"][0]
    assert error["code"] == "gpu-arch" and "gfx950" in error["message"] and "CUDA" not in str(error)
    assert error["fix"] == 'require "torch" in place of torch==2.9.1'
    error = solve(world, "torch", gpu="RX 6700 XT", status=1).json["findings"][0]
    assert "HSA_OVERRIDE_GFX_VERSION=10.3.0" in error["fix"]


def test_a_release_after_the_catalogue_is_a_warning(world):
    serve(world.server, "rocm7.2", "torch", "2.14.0+rocm7.2")
    result = solve(world, "torch")
    assert versions(result) == {"torch": "2.14.0+rocm7.2"}
    assert [each["code"] for each in result.json["findings"]] == ["uncatalogued-torch"]


def test_a_pinned_wheel_is_read_and_refused_for_linking_cuda(world):
    files = {"fast/_C.so": extension(ALWAYS, needed=("libc10.so", "libc10_cuda.so"))}
    world.index.add("fast", "1.0", ["torch==2.9.1"], tag=LINUX, files=files)
    error = solve(world, "fast", status=1).json["findings"][0]
    assert (error["code"], error["package"]) == ("cuda-runtime", "fast")
    assert "built for CUDA" in error["message"] and "ROCm 6.4" in error["message"]


def test_a_torch_for_the_other_maker_is_refused(world):
    error = solve(world, "torch==2.9.1+rocm6.4", gpu="H100", status=1).json["findings"][0]
    assert "cannot use the H100" in error["message"]


def test_without_the_pytorch_index_only_a_stack_with_torch_is_undecided(world, monkeypatch):
    monkeypatch.delenv("LOCKGEN_MIRROR")
    assert versions(solve(world, "alpha")) == {"alpha": "2.0"}
    assert solve(world, "torch", status=3).json["findings"][0]["code"] == "unreachable"


def test_lock_and_create(world):
    world.index.add("kernels", "1.0", ["triton"])
    world.index.add("triton", "3.7.1", tag=LINUX, files={"triton/libtriton.so": "for CUDA"})
    write_spec(world, "torchvision", "kernels")
    world.call("lock", "toy", "--no-import-check")
    lock = tomli.loads((world.folder / "lockgen.lock").read_text())
    assert lock["format"] == 2 and lock["package"]["torch"]["torch"]["rocm"] == "7.2"
    assert lock["target"]["gpus"] == [{"name": "gfx90a", "gfx": "gfx90a"}, {"name": "MI300X", "gfx": "gfx942"}]
    uv_lock = {each["name"]: each for each in tomli.loads((world.folder / "uv.lock").read_text())["package"]}
    for name in ("torch", "torchvision", "triton-rocm"):
        assert uv_lock[name]["source"]["registry"].endswith("/whl/rocm7.2")
    world.call("lock", "toy", "--check")
    world.create("--no-import-test")
    assert world.python("import torch; print(torch.__version__)") == "2.13.0+rocm7.2"
    assert (world.site / "triton/libtriton.so").read_text() == "for ROCm"
    world.verify()


SETUP = """
import os, pathlib, torch
from setuptools import setup
seen = [os.environ.get(name) for name in ("ROCM_HOME", "PYTORCH_ROCM_ARCH", "TORCH_CUDA_ARCH_LIST")]
pathlib.Path("ext/__init__.py").write_text(f"SEEN = {seen!r}")
setup(name="ext", version="1.0", packages=["ext"], install_requires=["torch"])
"""


def test_a_source_is_built_with_the_systems_rocm_or_refused(world, tmp_path, monkeypatch):
    world.add_extension("other")
    world.index.add_sdist("ext", "1.0", ["torch"], files={"setup.py": SETUP, "kernel.cu": ""})
    write_spec(world, "torch", "ext", more="[build.ext]\n")
    world.call("lock", "toy", "--no-import-check")
    monkeypatch.setenv("ROCM_PATH", str(home := tmp_path / "rocm"))
    stub_tools(home / "bin", monkeypatch, hipcc="HIP version: 6.4.43482-0f2d60242")
    error = world.create("--no-import-test", status=1).json["findings"][0]
    assert error["code"] == "toolkit-mismatch" and "ROCm 7.2" in error["message"] and "has 6.4" in error["message"]
    stub_tools(home / "bin", monkeypatch, hipcc="HIP version: 7.2.26015-fc0010cf6a")
    world.create("--no-import-test")
    assert world.python("import ext; print(*ext.SEEN)") == f"{home} gfx90a;gfx942 None"

    def is_cached():
        return bool(cached_wheel(Session.open(), read_lock(world.folder).pick(), "ext", world.folder))

    assert is_cached()
    stub_tools(home / "bin", monkeypatch, hipcc="HIP version: 7.1.25424-4179531dcd")
    assert not is_cached()
    (home / "bin/hipcc").unlink()
    assert is_cached() and world.verify().json["findings"] == []
