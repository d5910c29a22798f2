"""A project as a plan finds it, and one request to install it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.lockfiles.contents import Parts, ProjectTool, Stated
from lockgen.lockfiles.manifest import Manifest
from lockgen.lockfiles.reading import LockFile
from lockgen.plans.read.pip_options import Option
from lockgen.plans.words import Command, Place


@dataclass(frozen=True)
class ManagedProject:
    """It has a manifest, a lock or both."""

    tool: ProjectTool
    path: str
    """Its folder, as the plan sees it."""
    manifest: Manifest | None
    lock: LockFile | None
    folder: Path | None
    """Where that really is. None if the plan itself wrote the project."""


@dataclass(frozen=True)
class Amendments:
    """What `add`, `remove`, `lock` and `update` have done to a project so far."""

    added: tuple[Stated, ...] = ()
    removed: frozenset[str] = frozenset()
    options: tuple[Option, ...] = ()
    """The indexes that came with them."""
    unisolated: tuple[str, ...] = ()
    """Packages to be built against the locked torch."""
    restated: tuple[Requirement, ...] = ()
    """Each takes the place of the project's override or constraint for its package."""
    upgraded: frozenset[str] | None = frozenset()
    """None is every package."""
    versions: Mapping[str, Version] = field(default_factory=dict)
    """Of the lock that the plan has written."""

    @property
    def change_lock(self) -> bool:
        return bool(self.added or self.removed or self.restated or self.upgraded != frozenset())


@dataclass(frozen=True)
class SyncRequest:
    project: ManagedProject
    command: Command
    parts: Parts = field(default_factory=Parts)
    exact: bool = False
    """What the project does not need is removed."""
    frozen: bool = False
    """The lock counts as it is, whatever the manifest says."""
    locked: bool = False
    """A lock that is out of date is a failure."""
    skipped: frozenset[str] = frozenset()
    with_project: bool = True
    with_local: bool = True
    options: tuple[Option, ...] = ()
    """Those that `uv pip install` has too."""


@dataclass(frozen=True)
class Synced:
    """How a step came by its packages, so that a fix can be put in the terms of its tool."""

    request: SyncRequest
    stated: tuple[Stated, ...]
    limited: Mapping[str, str]
    """The packages that it overrides or constrains, each with which of the two."""
    places: Mapping[str, Place]
    """Of each package: its entry in the lock, or else the requirement that brings it."""
