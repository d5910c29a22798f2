"""Sources from before CUDA 12 and today's build tools."""

from datetime import datetime, timezone

import pytest
from packaging.version import Version

from lockgen.install.build.wheels import build_wheel
from lockgen.model.build import Artifact, Build
from lockgen.model.errors import Refusal
from lockgen.model.origin import FromIndex
from lockgen.model.spec import BuildSettings
from lockgen.model.target import Gpu
from lockgen.projects.project import read_project
from lockgen.report.findings import render
from lockgen.scan.machine import TargetHints
from lockgen.solver.options import Options
from lockgen.solver.request import solve_requirements
from tests.support.repositories import write_files
from tests.support.wheels import LINUX

A100 = (Gpu("A100", 80),)
ASKS_NVCC = """
import os, subprocess
from setuptools import setup
assert b"release 11.8" in subprocess.check_output(["nvcc"]) and os.environ["CUDA_HOME"].endswith("mine")
assert os.environ["TORCH_CUDA_ARCH_LIST"] == "8.0"
setup(name="toy", version="1.0")
"""


def test_a_toolkit_that_the_user_names_is_checked_and_used(bench):
    bench.channel.add("gxx_linux-64", "11.4.0", ["sysroot_linux-64"])
    nvcc, python = bench.folder / "mine/bin/nvcc", bench.python()
    settings = {"toy": BuildSettings(env={"CUDA_HOME": str(bench.folder / "mine")})}
    lock = bench.lock(bench.torch(cuda="11.7"), bench.project({"setup.py": ASKS_NVCC}), settings=settings, gpus=A100)
    assert lock.recipes["toy"].toolchain == "gcc11"

    def build(release):
        nvcc.parent.mkdir(parents=True, exist_ok=True)
        nvcc.write_text(f"#!/bin/sh\necho release {release}\n")
        nvcc.chmod(0o755)
        return build_wheel(bench.session(), lock, "toy", bench.folder, python)

    for release, words in (("", "no nvcc runs there"), ("12.1", "is CUDA 12.1, but torch was built with CUDA 11.7")):
        with pytest.raises(Refusal) as caught:
            build(release)
        assert words in render(caught.value.problems[0]).message
    assert build("11.8").is_file()


@pytest.mark.parametrize(("published", "tool"), [("2020-06-01", "0.29"), ("2025-01-01", "3.0")])
def test_an_old_sdist_gets_the_tools_of_its_time(bench, published, tool):
    bench.index.add("cython", "0.29", uploaded="2020-01-01")
    bench.index.add("cython", "3.0", uploaded="2024-01-01")
    files = {"pyproject.toml": '[build-system]\nrequires = ["cython"]\nbuild-backend = "own"\n'}
    sha256 = bench.index.add_sdist("old", "1.0", uploaded=published, files=files)
    source = Build("old", Version("1.0"), Artifact(FromIndex(), "old-1.0.tar.gz", sha256))
    lock = bench.lock(source, as_of=datetime(2025, 6, 1, tzinfo=timezone.utc), python=Version("3.9"))
    assert [str(each) for each in lock.recipes["old"].requires] == [f"cython {tool}"]


def test_solve_refuses_what_lock_could_not_build(bench):
    bench.index.add("torch", "1.13.1", tag=LINUX)
    bench.index.add_sdist("torch-scatter", "2.1.0")
    hints = TargetHints(python=Version("3.9"), gpus=A100, driver=Version("550"))
    with pytest.raises(Refusal) as caught:
        solve_requirements(bench.session(), ["torch", "torch-scatter"], hints, None, Options(import_check=False))
    assert "CUDA_HOME" in render(caught.value.problems[0]).fix


def test_requirements_that_pip_parses_for_setup_py_are_read(tmp_path):
    script = """
from distutils.core import setup
try:
    from pip._internal.req import parse_requirements
except ImportError:
    from pip.req import parse_requirements
setup(name="old", install_requires=[str(each.req) for each in parse_requirements("needs.txt", session=False)])
"""
    write_files(tmp_path, {"setup.py": script, "needs.txt": "# tested\nsix>=1.11\n"})
    assert read_project(tmp_path).metadata.requires == ("six>=1.11",)
