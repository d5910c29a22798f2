"""Whether a CUDA compiler can build an extension for a torch."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import Build
from lockgen.model.causes.rules import CompilesAtRunTime, NeedsNewerNvcc, NoNvcc, OtherNvcc
from lockgen.model.machine import Nvcc
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack


def nvcc_problem(
    build: Build | None, cuda: Version | None, nvcc: Nvcc | None, minimum: Version | None = None
) -> Problem | None:
    """For compiling `build` against a torch of that CUDA. With no `nvcc`, whether any nvcc could do it."""
    package, related = (build.name, (build,)) if build else (None, ())
    if cuda is None:
        return None
    if nvcc and nvcc.version.major != cuda.major:
        return Problem(Code.TOOLKIT_MISMATCH, OtherNvcc(build, nvcc, cuda), "error", package, related=related)
    if minimum and (nvcc.version < minimum if nvcc else cuda.major < minimum.major):
        cause = NeedsNewerNvcc(build, minimum, cuda, nvcc)
        return Problem(Code.TOOLKIT_MISMATCH, cause, "error", package, related=related)
    if nvcc and nvcc.version.minor != cuda.minor:
        return Problem(Code.TOOLKIT_MISMATCH, OtherNvcc(build, nvcc, cuda), "warning", package, related=related)
    return None


def installed_nvcc(nvcc: Nvcc | None, stack: Stack, catalogue: Catalogue) -> Iterator[Problem]:
    """An error only where a package compiles at run time."""
    if not (cuda := stack.cuda):
        return
    users = tuple(name for name in stack if (row := catalogue.package(name)) and row.compiles_at_run_time)
    problem = nvcc_problem(None, cuda, nvcc) if nvcc else Problem(Code.TOOLKIT_MISMATCH, NoNvcc(None), "warning")
    if problem and users:
        yield replace(problem, cause=CompilesAtRunTime(users, cuda, problem.cause), package=users[0])
    elif problem and nvcc:
        yield replace(problem, severity="warning")
