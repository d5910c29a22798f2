"""What the rules find in an installed environment and on its machine."""

from pathlib import Path

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.machine import LibraryCopy, PackageCopy
from lockgen.model.problem import Cause


class BrokenMetadata(Cause):
    path: Path


class SecondCopy(Cause):
    used: PackageCopy
    hidden: PackageCopy


class UnmetRequirement(Cause):
    build: Build
    wanted: str
    present: Build


class ShadowedLibraries(Cause):
    copies: tuple[LibraryCopy, ...]
    """All in one folder."""
    other_folders: tuple[Path, ...]


class AbsentLibraries(Cause):
    build: Build
    names: tuple[str, ...]
    for_other_torch: bool = False
    in_part: bool = False


class OldLibstdcxx(Cause):
    build: Build
    needed: Version
    path: Path
    offered: Version


class NoRepair(Cause):
    because: Cause
    undecided: bool
