"""Chooses the conda-forge compilers that match a torch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from packaging.version import Version

from lockgen.backends.conda.solve import DEFAULT_GLIBC, conda_versions, solve_conda
from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.errors import Refusal
from lockgen.model.lock import CondaPackage, Lock
from lockgen.model.problem import Code, Problem
from lockgen.session import Session

_GCC = 12
"""New enough for every torch's headers, and old enough for every nvcc since 12.0 and for old extensions' code."""
_LIBRARY_HEADERS = ("libcublas-dev", "libcurand-dev", "libcusolver-dev", "libcusparse-dev")
_HEADER_WHEEL = "nvidia-cublas"


@dataclass(frozen=True)
class Toolchain:
    key: str | None
    """None where the base image's own compilers are used."""
    packages: tuple[CondaPackage, ...]
    cuda: Version | None
    """Its nvcc, if it has one."""


class NoToolchain(Refusal):
    def __init__(self, reason: str, fix: str | None = None) -> None:
        super().__init__(Problem.plain(Code.TOOLKIT_MISMATCH, reason, fix=fix))


def choose_toolchain(
    session: Session, lock: Lock, previous: Lock | None, archs: Sequence[int], min_nvcc: Version | None = None
) -> Toolchain:
    """Raises NoToolchain. The as-of date does not apply: nothing of a toolchain is imported by the environment."""
    target, torch = lock.target, lock.stack.torch
    cuda = torch.torch.cuda if torch and torch.torch and not target.cpu_only else None
    image = session.catalogue.image(target.base) if target.base else None
    if image and image.has_nvcc:
        return Toolchain(None, (), image.cuda if cuda else None)
    kept = list(previous.toolchains.values()) if previous and previous.target.platform == target.platform else []
    if cuda is None:
        return _solve(session, lock, None, kept)
    offered = {_minor(version) for version in conda_versions(session, "cuda-nvcc", target.platform)}
    choices = nearest_nvccs(session.catalogue, cuda, sorted(offered), archs, min_nvcc)
    if previous and previous.stack.torch == torch and previous.target == target:
        had = {_minor(package.version) for packages in kept for package in packages if package.name == "cuda-nvcc"}
        choices.sort(key=lambda choice: choice not in had)
    for choice in choices[:-1]:
        with suppress(NoToolchain):
            return _solve(session, lock, choice, kept)
    return _solve(session, lock, choices[-1], kept)


def nearest_nvccs(
    catalogue: Catalogue,
    cuda: Version,
    offered: Sequence[Version],
    archs: Sequence[int],
    min_nvcc: Version | None = None,
) -> list[Version]:
    """Those that can serve, nearest first; of two as near the older, whose code torch's CUDA runtime surely knows."""
    same_major = [version for version in offered if version.major == cuda.major]
    if not same_major:
        raise NoToolchain(
            f"conda-forge has no nvcc for torch's CUDA {cuda.major}",
            "choose a torch built for a CUDA that it has, or a base image that holds nvcc",
        )
    choices = [version for version in same_major if min_nvcc is None or version >= min_nvcc]
    if not choices:
        raise NoToolchain(f"it needs nvcc {min_nvcc} or later, and torch is built for CUDA {cuda}", "use a newer torch")
    for arch in archs:
        choices = [version for version in choices if catalogue.can_compile(version, arch)]
        if not choices:
            gpus = ", ".join(f"sm_{each}" for each in archs)
            raise NoToolchain(f"conda-forge has no nvcc of torch's CUDA {cuda.major} that can compile for {gpus}")
    return sorted(choices, key=lambda version: (abs(version.minor - cuda.minor), version))


def _solve(session: Session, lock: Lock, cuda: Version | None, kept: Sequence[tuple[CondaPackage, ...]]) -> Toolchain:
    target = lock.target
    gcc = min(_GCC, (cuda and session.catalogue.max_gcc(cuda)) or _GCC)
    specs = [f"gxx_{target.platform} {gcc}.*", f"sysroot_{target.platform} <={target.glibc or DEFAULT_GLIBC}"]
    key = f"gcc{gcc}"
    if cuda:
        key = f"cuda{cuda}-{key}"
        specs += [f"cuda-nvcc {cuda}.*", f"cuda-version {cuda}.*", "cuda-cudart-dev"]
        if not any(name.startswith(_HEADER_WHEEL) for name in lock.stack):
            # torch's headers include theirs, and this torch does not bring them in wheels.
            specs += _LIBRARY_HEADERS
    prefer = max(kept, key=lambda packages: _has_nvcc(packages, cuda), default=())
    try:
        packages = session.once(
            f"toolchain {specs} {target} {hash(prefer)}",
            lambda: solve_conda(session, specs, target, prefer=prefer, cuda=session.catalogue.newest_cuda(target)),
        )
    except Refusal as error:
        raise NoToolchain(error.problems[0].message) from error
    return Toolchain(key, packages, cuda)


def _has_nvcc(packages: Sequence[CondaPackage], cuda: Version | None) -> bool:
    return any(package.name == "cuda-nvcc" and _minor(package.version) == cuda for package in packages)


def _minor(version: str) -> Version:
    return Version(".".join(version.split(".")[:2]))
