"""Why the solver refuses a request, or passes over a newer version."""

from datetime import datetime
from typing import Literal

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.problem import Cause
from lockgen.model.target import Target


class Unsatisfiable(Cause):
    requirements: tuple[Requirement, ...]
    because: tuple[Cause, ...]


class HeldBack(Cause):
    build: Build
    newest: Version
    because: Cause
    offer: Cause | None = None


class Requires(Cause):
    by: Build | str
    requirement: Requirement
    but: Cause | None = None
    """What stands in the way."""
    in_every_version: bool = False


class AllRequire(Cause):
    needs: tuple[Requires, ...]


class FailsWithout(Cause):
    """A bound that the metadata leaves out."""

    build: Build
    requirement: Requirement
    symptom: str | None
    effect: str


class Given(Cause):
    """A build that is not the solver's to choose."""

    build: Build
    image: str | None = None
    locked: bool = False


class PassedOver(Cause):
    """A release that no rule forbids."""

    build: Build
    compiled: tuple[Build, ...]
    """What would be compiled with it, and is not without it."""
    lowered: tuple[Build, ...]
    """What would be older with it."""


class Unavoidable(Cause):
    because: Cause


class NoRelease(Cause):
    requirement: Requirement
    reason: Literal["unknown-package", "no-version", "no-source", "yanked"]
    elsewhere: str | None = None


class OnlyPrereleases(Cause):
    requirement: Requirement
    newest: Version


class UploadedLater(Cause):
    requirement: Requirement
    uploaded: datetime
    as_of: datetime


class NoWheel(Cause):
    requirement: Requirement
    target: Target
    glibc: Version | None = None
    """The oldest for which it has one."""
    pythons: tuple[Version, ...] = ()
    """Those for which it has one."""


class NoWheelForTorch(Cause):
    extensions: tuple[Build, ...]
    torch: Build | None
    no_build: bool = False
    nearest: Cause | None = None
    """What is wrong with a wheel that seems to be for this torch."""


class PresumedForTorch(Cause):
    extension: Build
    torch: Version


class NeedsOtherPython(Cause):
    subject: str
    """A release, a wheel or an image."""
    needed: str | None
    target: Target


class NoSuchExtra(Cause):
    build: Build
    extras: tuple[str, ...]
    known: tuple[str, ...] = ()


class NotConsidered(Cause):
    """A wheel with no known hash, or a variant of the PyTorch index, that is unreachable."""

    what: Build | str
    because: Cause


class UnknownHash(Cause):
    build: Build


class GaveUp(Cause):
    tried: int
    last_failure: Cause | None = None


class TorchWouldMove(Cause):
    before: Build
    after: Build
    extensions: tuple[Build, ...] = ()
    """Those that it would break. With none, no index could give this torch back."""


class AlreadyBroken(Cause):
    packages: tuple[str, ...]
