"""What stock installers cannot do with a lock."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from lockgen.formats.consistency import once_each
from lockgen.formats.foreign.conda_lock import is_held
from lockgen.formats.foreign.coverage import Coverage, conda_lock_coverage, uv_coverage
from lockgen.formats.foreign.packages import PipPackage, packages_of
from lockgen.formats.names import CONDA_LOCK_FILE, UV_LOCK_FILE
from lockgen.model.causes.locks import NoUvLock
from lockgen.model.finding import Severity
from lockgen.model.lock import Inputs, Lock, Resolution
from lockgen.model.origin import Git
from lockgen.model.problem import Cause, Code, Problem

_COMPILER = "the CUDA compiler that this stack needs at run time"


def limit(
    message: str, package: str | None = None, *, fix: str | None = None, severity: Severity = "warning"
) -> Problem:
    return Problem.plain(Code.NOT_PORTABLE, message, severity, package, fix)


def left_out(file: str, package: PipPackage, *, fix: str | None = None) -> Problem:
    reason = "it is a local project"
    if package.needs_torch_to_build:
        reason = "its build imports torch, which an isolated pip install lacks"
    elif isinstance(package.origin, Git):
        reason = "a git checkout has no hash"
    return limit(f"{file} leaves out {package.name}: {reason}", package.name, fix=fix)


def beyond_python(
    file: str, inputs: Inputs, resolution: Resolution, *, holds_conda: bool = False, toolchain: bool = True
) -> Iterator[Problem]:
    """The parts of a lock that are not Python packages."""
    if resolution.target.base:
        yield limit(f"{file} holds only what goes on top of {resolution.target.base}, whose torch it does not install")
    if inputs.conda and not holds_conda:
        yield limit(f"{file} cannot hold the conda packages: {', '.join(inputs.conda)}")
    if resolution.runtime_toolchain and toolchain:
        yield limit(f"{file} does not hold {_COMPILER}")


def _suits_micromamba(package: PipPackage) -> bool:
    """Seen with micromamba 2.9, which refuses the whole file for any other."""
    url, filename = package.url or "", package.artifact.filename or ""
    if isinstance(package.origin, Git):
        return url.startswith("https://")
    return "?" not in url and re.fullmatch(r".+-.+\.(whl|tar\.gz)", filename) is not None


def limits_of_locks(lock: Lock, no_uv: Cause | None, no_conda_lock: str | None) -> Iterator[Problem]:
    """The last two say why that tool's file was not written, if so."""
    uv, conda = uv_coverage(lock), conda_lock_coverage(lock)
    if no_uv:
        yield Problem(Code.NOT_PORTABLE, NoUvLock(no_uv), "warning")
    else:
        yield from _of_file(UV_LOCK_FILE, uv, partial(_limits_of_uv, lock.inputs))
    if no_conda_lock:
        yield limit(f"{CONDA_LOCK_FILE} was not written: {no_conda_lock}")
    elif not conda.parts:
        yield limit(f"{CONDA_LOCK_FILE} was not written: nothing comes from conda", severity="note")
    else:
        yield from _of_file(CONDA_LOCK_FILE, conda, _limits_of_conda_lock)
    if any(resolution.runtime_toolchain for resolution in lock.resolutions.values()):
        yield limit(f"only `lockgen create` installs {_COMPILER}; uv and conda-lock do not", severity="note")


def _of_file(file: str, coverage: Coverage, limits: Callable[[Resolution], Iterator[Problem]]) -> Iterator[Problem]:
    yield from once_each({name: list(limits(resolution)) for name, resolution in coverage.parts.items()})
    for name, reason in coverage.left_out.items():
        fix = f"use `lockgen create` or `lockgen export` for it, with --target {name}"
        yield limit(f"{file} leaves out the target {name}: {reason}", fix=fix)


def _limits_of_uv(inputs: Inputs, resolution: Resolution) -> Iterator[Problem]:
    yield from beyond_python(UV_LOCK_FILE, inputs, resolution, toolchain=False)
    for name in (package.name for package in packages_of(resolution) if package.compiled):
        yield limit(f"`uv sync` compiles {name} only where a matching nvcc and C++ compiler are installed", name)


def _limits_of_conda_lock(resolution: Resolution) -> Iterator[Problem]:
    packages = packages_of(resolution)
    yield from (left_out(CONDA_LOCK_FILE, package) for package in packages if not is_held(package))
    for name in (package.name for package in packages if is_held(package) and not _suits_micromamba(package)):
        yield limit(f"micromamba cannot read the URL of {name} in {CONDA_LOCK_FILE}; conda-lock can", name)
