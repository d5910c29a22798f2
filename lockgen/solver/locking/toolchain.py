"""Chooses the conda-forge compilers that match a torch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.version import Version

from lockgen.backends.conda.solve import conda_versions, solve_conda
from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.causes.rules import NoGpuToCompileFor, NoSuitableNvcc
from lockgen.model.errors import Refusal
from lockgen.model.lock import CondaPackage, Resolution
from lockgen.model.machine import Nvcc
from lockgen.model.platform import Platform
from lockgen.model.problem import Code, Problem
from lockgen.model.target import DEFAULT_GLIBC
from lockgen.rules.nvcc import nvcc_problem
from lockgen.session import Session

_GCC = 12
"""New enough for every torch's headers, and old enough for every nvcc since 12.0 and for old extensions' code."""
_OLD_GCC = {10: 7, 11: 9}
"""One that every nvcc of that major takes, for those whose limit the catalogue does not have."""
_LIBRARY_HEADERS = ("libcublas-dev", "libcurand-dev", "libcusolver-dev", "libcusparse-dev")
_HEADER_WHEEL = "nvidia-cublas"


@dataclass(frozen=True)
class Toolchain:
    key: str | None
    """None where the base image's own compilers, or a Mac's, are used."""
    packages: tuple[CondaPackage, ...]
    cuda: Version | None
    """Its nvcc, if it has one."""


def choose_toolchain(
    session: Session,
    resolution: Resolution,
    previous: Resolution | None,
    archs: Sequence[int],
    min_nvcc: Version | None = None,
    *,
    has_toolkit: bool = False,
) -> Toolchain:
    """Refuses if none suit. The as-of date does not apply: nothing of a toolchain is imported by the environment.

    With `has_toolkit` nvcc is the user's, and is taken to be of torch's CUDA until the build can ask it.
    """
    target, torch = resolution.target, resolution.stack.torch
    if not target.platform.is_linux:
        return Toolchain(None, (), None)
    cuda = None if target.cpu_only else resolution.stack.cuda
    image = session.catalogue.images.find(target.base) if target.base else None
    if image and image.has_nvcc:
        return Toolchain(None, (), image.cuda if cuda else None)
    kept = list(previous.toolchains.values()) if previous and previous.target.platform == target.platform else []
    if cuda is None:
        if min_nvcc and resolution.stack.cuda and not has_toolkit:
            raise Refusal(Problem(Code.TOOLKIT_MISMATCH, NoGpuToCompileFor()))
        return _solve(session, resolution, None, kept)
    if has_toolkit:
        return _solve(session, resolution, cuda, kept, with_nvcc=False)
    offered = {_minor(version) for version in conda_versions(session, "cuda-nvcc", target.platform)}
    choices = nearest_nvccs(session.catalogue, cuda, sorted(offered), archs, min_nvcc)
    if previous and previous.stack.torch == torch and previous.target == target:
        choices.sort(key=lambda choice: not any(_has_nvcc(packages, choice) for packages in kept))
    for choice in choices[:-1]:
        with suppress(Refusal):
            return _solve(session, resolution, choice, kept)
    return _solve(session, resolution, choices[-1], kept)


def nearest_nvccs(
    catalogue: Catalogue,
    cuda: Version,
    offered: Sequence[Version],
    archs: Sequence[int],
    min_nvcc: Version | None = None,
) -> list[Version]:
    """Those that can serve, nearest first; of two as near the older, whose code torch's CUDA runtime surely knows."""
    problems = {version: nvcc_problem(None, cuda, Nvcc(version), min_nvcc) for version in offered}
    choices = [version for version, problem in problems.items() if not problem or problem.severity != "error"]
    unsuitable = Problem(Code.TOOLKIT_MISMATCH, NoSuitableNvcc(cuda, min_nvcc, tuple(archs) if choices else ()))
    if not choices:
        raise Refusal(nvcc_problem(None, cuda, None, min_nvcc) or unsuitable)
    choices = [version for version in choices if all(catalogue.hardware.compiles(version, arch) for arch in archs)]
    if not choices:
        raise Refusal(unsuitable)
    return sorted(choices, key=lambda version: (abs(version.minor - cuda.minor), version))


def _solve(
    session: Session,
    resolution: Resolution,
    cuda: Version | None,
    kept: Sequence[tuple[CondaPackage, ...]],
    *,
    with_nvcc: bool = True,
) -> Toolchain:
    target = resolution.target
    gcc = _gcc(session, target.platform, cuda)
    specs = [f"gxx_{target.platform} {gcc}.*", f"sysroot_{target.platform} <={target.glibc or DEFAULT_GLIBC}"]
    key = f"gcc{gcc}"
    if cuda and with_nvcc:
        key = f"cuda{cuda}-{key}"
        specs += [f"cuda-nvcc {cuda}.*", f"cuda-version {cuda}.*", "cuda-cudart-dev"]
        if not any(name.startswith(_HEADER_WHEEL) for name in resolution.stack):
            # torch's headers include theirs, and this torch does not bring them in wheels.
            specs += _LIBRARY_HEADERS
    prefer = max(kept, key=lambda packages: _has_nvcc(packages, cuda), default=())
    try:
        packages = session.once(
            f"toolchain {specs} {target} {hash(prefer)}",
            lambda: solve_conda(session, specs, target, prefer=prefer, cuda=session.catalogue.newest_cuda(target)),
        )
    except Refusal as error:
        raise Refusal(replace(error.problems[0], code=Code.TOOLKIT_MISMATCH)) from error
    return Toolchain(key, packages, cuda)


def _gcc(session: Session, platform: Platform, cuda: Version | None) -> int:
    """A mirror may hold few releases for a platform. The nearest that nvcc takes then serves, a newer one first."""
    limit = cuda and (session.catalogue.hardware.max_gcc(cuda) or _OLD_GCC.get(cuda.major))
    wanted = min(_GCC, limit or _GCC)
    offered = {_minor(version).major for version in conda_versions(session, f"gxx_{platform}", platform)}
    usable = (each for each in offered if each <= (limit or each))
    return min(usable, key=lambda each: (each < wanted, abs(each - wanted)), default=wanted)


def _has_nvcc(packages: Sequence[CondaPackage], cuda: Version | None) -> bool:
    return any(package.name == "cuda-nvcc" and _minor(package.version) == cuda for package in packages)


def _minor(version: str) -> Version:
    return Version(".".join(version.split(".")[:2]))
