"""The real nvcc, against real torches."""

import json
import subprocess

import pytest

from tests.support.builds import write_project
from tests.support.cuda_extension import CUDA_EXTENSION

pytestmark = pytest.mark.real

SPEC = """\
requires = {requires}

[target]
python = "3.11"
glibc = "2.28"
driver = "550"
gpus = ["H200"]
"""


def test_a_cuda_extension_follows_torch_there_and_back(lockgen, tmp_path):
    folder, prefix = tmp_path / "spec", tmp_path / "env"
    # The cache outlives this test, so the source is made new to it.
    write_project(folder / "doubler", CUDA_EXTENSION | {"origin.txt": f"{tmp_path} {tmp_path.stat().st_ctime_ns}"})
    for torch, compiles in (("2.5.1", True), ("2.6.0", True), ("2.5.1", False)):
        (folder / "env.toml").write_text(SPEC.format(requires=[f"torch=={torch}", "./doubler"]))
        lockgen("lock", folder)
        created = lockgen("create", folder, "--prefix", prefix)
        assert ("Compiling doubler" in created.stderr) == compiles
        program = "import torch, doubler; print(doubler.built_for())"
        assert lockgen("run", folder, "--prefix", prefix, "--", "python", "-c", program).stdout.strip() == torch
        (record,) = prefix.glob("lib/python3.11/site-packages/doubler-*/lockgen-build.json")
        assert json.loads(record.read_text())["built-for"]["torch"] == torch
    (binary,) = prefix.glob("lib/python3.11/site-packages/doubler*.so")
    symbols = subprocess.check_output(["objdump", "-T", binary], text=True)
    assert "GLIBC_2.2.5" in symbols and not any(f"GLIBC_2.{minor}" in symbols for minor in range(29, 50))
    lockgen("cache", "clear", "doubler")
