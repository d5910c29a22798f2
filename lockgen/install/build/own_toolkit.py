"""A CUDA toolkit that the user names, which no lock can vouch for."""

from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import Build
from lockgen.model.errors import Refusal
from lockgen.model.fixes import Advice
from lockgen.model.machine import Nvcc
from lockgen.model.problem import Code, Problem
from lockgen.rules.nvcc import nvcc_problem
from lockgen.scan.machine import toolkit_of


def check_own_toolkit(home: Path, build: Build, cuda: Version, catalogue: Catalogue) -> None:
    """Refuses one that cannot compile `build` for a torch of that CUDA."""
    nvcc = home / "bin" / "nvcc"
    fix = f"set CUDA_HOME under [build.{build.name}] to a CUDA {cuda} toolkit, and lock again"
    if (version := toolkit_of(nvcc)) is None:
        message = f"{build} is to be compiled with the toolkit in {home}, but no nvcc runs there"
        raise Refusal(Problem.plain(Code.TOOLKIT_MISMATCH, message, package=build.name, fix=fix))
    row = catalogue.package(build.name, build.version)
    problem = nvcc_problem(build, cuda, Nvcc(version, nvcc), row.build.min_nvcc if row and row.build else None)
    if problem and problem.severity == "error":
        raise Refusal(replace(problem, fixes=(Advice(fix),)))
