"""Why the solver refuses a request, or passes over a newer version."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.problem import Cause
from lockgen.model.target import Target


@dataclass(frozen=True)
class Unsatisfiable(Cause):
    requirements: tuple[Requirement, ...]
    because: tuple[Cause, ...]


@dataclass(frozen=True)
class HeldBack(Cause):
    build: Build
    newest: Version
    because: Cause


@dataclass(frozen=True)
class Requires(Cause):
    by: Build | str
    requirement: Requirement
    but: Cause | None = None
    """What stands in the way."""
    in_every_version: bool = False


@dataclass(frozen=True)
class FailsWithout(Cause):
    """A bound that the metadata leaves out."""

    build: Build
    requirement: Requirement
    symptom: str | None


@dataclass(frozen=True)
class Given(Cause):
    """A build that is not the solver's to choose."""

    build: Build
    image: str | None = None
    locked: bool = False


@dataclass(frozen=True)
class NoStackWith(Cause):
    requirement: Requirement


@dataclass(frozen=True)
class NoRelease(Cause):
    requirement: Requirement
    reason: Literal["unknown-package", "no-version", "no-source", "yanked"]


@dataclass(frozen=True)
class UploadedLater(Cause):
    requirement: Requirement
    uploaded: datetime
    as_of: datetime


@dataclass(frozen=True)
class NoWheel(Cause):
    requirement: Requirement
    target: Target
    glibc: Version | None = None
    """The oldest for which it has one."""
    pythons: tuple[Version, ...] = ()
    """Those for which it has one."""


@dataclass(frozen=True)
class NoWheelForTorch(Cause):
    extensions: tuple[Build, ...]
    torch: Build | None
    no_build: bool = False


@dataclass(frozen=True)
class PresumedForTorch(Cause):
    extension: Build
    torch: Version


@dataclass(frozen=True)
class NeedsOtherPython(Cause):
    subject: str
    """A release, a wheel or an image."""
    needed: str | None
    target: Target


@dataclass(frozen=True)
class NoSuchExtra(Cause):
    build: Build
    extras: tuple[str, ...]
    known: tuple[str, ...] = ()


@dataclass(frozen=True)
class NotConsidered(Cause):
    """A wheel with no known hash, or a variant of the PyTorch index, that is unreachable."""

    what: Build | str
    because: Cause


@dataclass(frozen=True)
class UnknownHash(Cause):
    build: Build


@dataclass(frozen=True)
class GaveUp(Cause):
    tried: int
    last_failure: Cause | None = None


@dataclass(frozen=True)
class TorchWouldMove(Cause):
    before: Build
    after: Build
    extensions: tuple[Build, ...] = ()
    """Those that it would break. With none, no index could give this torch back."""


@dataclass(frozen=True)
class AlreadyBroken(Cause):
    packages: tuple[str, ...]
