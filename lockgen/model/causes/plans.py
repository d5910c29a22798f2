"""How an install plan fails, or what it breaks."""

from dataclasses import dataclass

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.problem import Cause, Problem
from lockgen.model.target import Target


@dataclass(frozen=True)
class StepMovesTorch(Cause):
    extension: Build
    old: Version
    new: Version
    mover: Build | None
    """The package whose requirement ruled out the old torch."""
    effect: Problem


@dataclass(frozen=True)
class ImageTorchReplaced(Cause):
    broken: tuple[str, ...]


@dataclass(frozen=True)
class StaleCachedWheel(Cause):
    extension: Build
    made_for: Build
    torch: Build
    tool: str


@dataclass(frozen=True)
class BuiltInIsolation(Cause):
    effect: Cause
    made_for: Build


@dataclass(frozen=True)
class CheckedOnSubstitute(Cause):
    effect: Cause


@dataclass(frozen=True)
class NoTorchAtBuild(Cause):
    build: Build
    tool: str
    torch_is_installed: bool
    torch_is_in_step: bool


@dataclass(frozen=True)
class StepHasNoSolution(Cause):
    tool: str
    target: Target
    explanation: str
    """The resolver's own."""
    has_unread_index: bool = False


@dataclass(frozen=True)
class WrongCompanion(Cause):
    asked: Build
    torch: Build
    companion: Version
