"""What the rules find in an installed environment and on its machine."""

from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.machine import LibraryCopy, Overlap, PackageCopy
from lockgen.model.problem import Cause


@dataclass(frozen=True)
class UnreadableMetadata(Cause):
    path: Path


@dataclass(frozen=True)
class SecondCopy(Cause):
    used: PackageCopy
    hidden: PackageCopy


@dataclass(frozen=True)
class Overwritten(Cause):
    overlap: Overlap
    cuda: Version | None
    """That of torch, if the library for it is the one that was lost."""


@dataclass(frozen=True)
class UnmetRequirement(Cause):
    build: Build
    wanted: str
    present: Build


@dataclass(frozen=True)
class ShadowedLibraries(Cause):
    copies: tuple[LibraryCopy, ...]
    """All in one folder."""
    other_folders: tuple[Path, ...]


@dataclass(frozen=True)
class AbsentLibraries(Cause):
    build: Build
    names: tuple[str, ...]
    for_other_torch: bool = False
    in_part: bool = False


@dataclass(frozen=True)
class OldLibstdcxx(Cause):
    build: Build
    needed: Version
    path: Path
    offered: Version


@dataclass(frozen=True)
class NoRepair(Cause):
    because: Cause
    undecided: bool
