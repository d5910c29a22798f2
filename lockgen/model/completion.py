"""What uv is asked when it resolves the remaining dependencies, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from datetime import datetime
from typing import Protocol

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.errors import Refusal
from lockgen.model.metadata import Metadata
from lockgen.model.problem import Code, Problem
from lockgen.model.source import IndexFile
from lockgen.model.target import Target
from lockgen.model.value import Value


class UvRequest(Value):
    """URLs in requirements are ignored: give such a package in `pinned`."""

    requirements: Sequence[Requirement]
    target: Target
    as_of: datetime | None = None
    constraints: Sequence[Requirement] = ()
    overrides: Sequence[Requirement] = ()
    excludes: Sequence[str] = ()
    """Packages to leave out, whoever asks for them."""
    preferences: Mapping[str, Version] = field(default_factory=dict)
    """Versions to keep where they still satisfy."""
    pinned: Sequence[Metadata] = ()
    """Each is the only version of its package, and is used only if something asks for it."""
    available: Sequence[Metadata] = ()
    """Versions that exist beside the index's, such as those installed. Their metadata outranks the index's."""
    known_sdists: Sequence[Metadata] = ()
    """Spares uv a restart for each."""
    only_binary: Sequence[str] = ()
    """Names, or ":all:"."""
    no_deps: bool = False
    prereleases: bool = False
    prereleases_of: Sequence[str] = ()
    files: bool = True
    """False spares a second, short run of uv."""
    may_run_backends: bool = False
    skip_unreadable: bool = False
    """Take an sdist that tells its requirements only to a backend to have none, and say so."""


class UvPackage(Value):
    name: str
    version: Version
    file: IndexFile | None = None
    """The best wheel or else the sdist. None for a stub wheel, and where files were not asked for."""
    dependencies: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()


class UvResult(Value):
    packages: Mapping[str, UvPackage]
    assumptions: tuple[str, ...] = ()


class Proof(Value):
    """Why uv found no solution."""

    explanation: str
    """In uv's words, to be shown."""
    names: Sequence[str] = ()
    """The packages that it rests on, among other words, which do no harm since nothing asks for them."""
    unknown: str | None = None
    """A package that the index does not have."""
    missing: Mapping[str, str] = field(default_factory=dict)
    """Packages for which the index lacks the release wanted: its version, or "" for a range."""
    without_wheels: Mapping[str, str] = field(default_factory=dict)
    """The same for releases with no wheel for the target."""
    yanked_pins: Sequence[str] = ()
    """Yanked releases that some package pins, as NAME==VERSION."""
    absent: Sequence[str] = ()
    """Packages whose pages showed no file."""
    is_about_python: bool = False


class UvConflict(Refusal):
    def __init__(self, proof: Proof) -> None:
        super().__init__(Problem.plain(Code.NO_SOLUTION, proof.explanation))
        self.proof = proof

    def mentions(self, name: str) -> bool:
        return name in self.proof.names


class Completer(Protocol):
    def complete(self, request: UvRequest) -> UvResult:
        """Raises UvConflict where there is no solution, and Undecided where that cannot be told."""
