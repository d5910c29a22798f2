"""How an install plan fails, or what it breaks."""

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.problem import Cause, Problem
from lockgen.model.target import Target


class StepMovesTorch(Cause):
    extension: Build
    old: Version
    new: Version
    mover: Build | None
    """The package whose requirement ruled out the old torch."""
    effect: Problem


class ImageTorchReplaced(Cause):
    broken: tuple[str, ...]


class StaleCachedWheel(Cause):
    extension: Build
    made_for: Build
    torch: Build
    tool: str


class BuiltInIsolation(Cause):
    effect: Cause
    made_for: Build


class CheckedOnSubstitute(Cause):
    effect: Cause


class NoTorchAtBuild(Cause):
    build: Build
    tool: str
    torch_is_installed: bool
    torch_is_in_step: bool


class StepHasNoSolution(Cause):
    tool: str
    target: Target
    explanation: str
    """The resolver's own."""
    has_unread_index: bool = False


class WrongCompanion(Cause):
    asked: Build
    torch: Build
    companion: Version
