"""The CUDA libraries that a build provides and needs, and the files that it shares with another."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from packaging.requirements import Requirement

GpuUse = Literal["always", "if-present", "optional"]
"""It is installed for the GPU's sake; it fails on a GPU that it cannot use; it falls back to the CPU."""

_CUDA_IN_NAME = re.compile(r"(?<![a-z\d])(cu|cuda)(1\d)\d?(x?)(?![a-z\d])")
_SONAME = re.compile(r"lib([A-Za-z]+)(?:_\w+)?\.so\.(\d+)[.\d]*")


@dataclass(frozen=True)
class Overlap:
    """Another distribution installs different code to the same paths."""

    other: str
    file: str
    """The most telling of them."""
    is_kept: bool | None = None
    """Whether this build's copy is the one on disk. None where the installer's order is not known."""
    by_design: bool = False
    """One requires the other, or one package requires both."""


@dataclass(frozen=True)
class Libraries:
    provides: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The path of each library, by soname. It is empty for one that is only presumed."""
    needs: tuple[str, ...] = ()
    """Sonames, linked or opened at run time."""
    cuda: int | None = None
    """The major that it was built for."""
    use: GpuUse | None = None
    outside: Mapping[str, bool | None] = field(default_factory=dict, hash=False)
    """Whether the loader finds a need with no help from another wheel. None where it may."""
    is_system_known: bool = False
    """What is not `outside` will be absent when it runs. Otherwise that is only presumed."""
    is_path_known: bool = False
    """Nothing unseen will put another wheel's folder on the loader's path."""
    request: Requirement | None = field(default=None, hash=False)
    """What the user asked for that brings it in."""
    overlaps: tuple[Overlap, ...] = ()


def soname_parts(soname: str) -> tuple[str, int] | None:
    """The library and its major: cudnn and 8 for libcudnn_ops_infer.so.8."""
    match = _SONAME.fullmatch(soname)
    return (match[1], int(match[2])) if match else None


def cuda_in_name(name: str) -> int | None:
    """As in nvidia-nccl-cu12, cupy-cuda12x, spconv-cu120 and the extra cuda12."""
    match = _CUDA_IN_NAME.search(name)
    return int(match[2]) if match else None


def name_for_cuda(name: str, major: int | str) -> str:
    return _CUDA_IN_NAME.sub(rf"\g<1>{major}\g<3>", name)


def requirement_for_cuda(requirement: Requirement, major: int) -> Requirement | None:
    """The same request for another CUDA. None unless its name or an extra gives one, and another."""
    named = {cuda_in_name(each) for each in (requirement.name, *requirement.extras)} - {None}
    if not named or named == {major} or requirement.url:
        return None
    other = Requirement(name_for_cuda(requirement.name, major))
    other.extras = {name_for_cuda(extra, major) for extra in requirement.extras}
    other.specifier = requirement.specifier
    return other
