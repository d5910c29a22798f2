"""How an install plan fails, or what it breaks."""

from typing import Literal

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.imports import NeededName
from lockgen.model.problem import Cause, Problem
from lockgen.model.target import Target

Doubt = Literal["patched", "python", "already-there", "other-index"]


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


class MayWork(Cause):
    """A fault that rests on something which the replay cannot see."""

    effect: Cause
    doubt: Doubt


class MissingAtBuild(Cause):
    build: Build
    needs: tuple[NeededName, ...]
    found: Version | None
    """The version of the first need's provider that the build gets, if any."""
    isolated: bool
    tool: str
    requires: tuple[str, ...]
    """What would let it be built without isolation. Empty where no package would."""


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
