"""What `verify` reads from the kernels, and the forward-compatibility package from spec to shell."""

import subprocess

import pytest

from lockgen.install.activation import compat_files
from lockgen.model.gpu_code import COMPAT_HOOK
from tests.support.elves import kernel_library
from tests.support.wheels import LINUX


def test_verify_reads_the_kernels_for_the_locks_gpus(world):
    releases = {"1.0": "ampere", "2.0": "blackwell"}
    for version, held in releases.items():
        world.index.add("arrays", version, tag=LINUX, files={"arrays/_core.abi3.so": kernel_library(held, imports=())})
    for version, held in releases.items():
        world.lock(f"arrays=={version}")
        world.create()
        found = [(each["code"], each["package"]) for each in world.verify().json["findings"]]
        assert found == ([] if held == "ampere" else [("gpu-arch", "arrays")])


def test_compat_in_the_spec_lets_a_newer_cuda_be_locked_and_is_turned_on(world):
    world.index.add("torch", "2.11.0", tag=LINUX, files={"torch/version.py": "cuda = '13.0'\n"})
    for version in ("13.0.2", "13.2.0"):
        world.channel.add("cuda-compat", version)
    world.write_spec("torch==2.11.0")
    assert 'add "cuda-compat>=13.0,<13.2"' in world.call("lock", "toy", status=1).text
    world.write_spec("torch==2.11.0", conda=["cuda-compat"])
    world.call("lock", "toy", status=1)
    world.write_spec("torch==2.11.0", conda=["cuda-compat>=13.0,<13.2"])
    world.call("lock", "toy")
    world.call("lock", "toy", "--check")
    world.create()
    assert "|550|" in (world.prefix / COMPAT_HOOK).read_text()


@pytest.mark.parametrize(
    ("running", "is_on"),
    [
        ("NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19 01:15:15 UTC 2023", True),
        ("NVIDIA UNIX Open Kernel Module for x86_64  550.54.15  Release Build", True),
        ("NVIDIA UNIX x86_64 Kernel Module  580.535.05  Sat Aug 19 01:15:15 UTC 2025", False),
        (None, False),
    ],
)
def test_it_is_turned_on_only_under_a_driver_that_it_works_on(tmp_path, running, is_on):
    version = tmp_path / "version"
    if running:
        version.write_text(f"NVRM version: {running}\n")
    enter, leave = compat_files(tmp_path / "my env", [535, 550], version).values()
    script = f'{enter}echo "$LD_LIBRARY_PATH"\n{leave}echo "$LD_LIBRARY_PATH"'
    shown = subprocess.check_output(["sh", "-euc", script], env={"LD_LIBRARY_PATH": "/lib"}, text=True)
    assert shown.splitlines() == [f"{tmp_path}/my env/cuda-compat:" * is_on + "/lib", "/lib"]
