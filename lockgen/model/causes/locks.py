"""What is said about a lock, and about installing it."""

from dataclasses import dataclass

from lockgen.model.build import Build
from lockgen.model.problem import Cause


@dataclass(frozen=True)
class InTarget(Cause):
    """A problem of a resolution other than the default one."""

    target: str
    cause: Cause


@dataclass(frozen=True)
class NoRecipe(Cause):
    """It cannot be built from source. With `prebuilt`, only `create --build` is affected."""

    build: Build
    cause: Cause
    prebuilt: bool


@dataclass(frozen=True)
class NoRuntimeToolchain(Cause):
    build: Build
    cause: Cause


@dataclass(frozen=True)
class NoUvLock(Cause):
    cause: Cause


@dataclass(frozen=True)
class UnreachableFile(Cause):
    name: str
    cause: Cause
