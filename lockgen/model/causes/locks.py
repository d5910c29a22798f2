"""What is said about a lock, and about installing it."""

from lockgen.model.build import Build
from lockgen.model.problem import Cause


class InTarget(Cause):
    """A problem of a resolution other than the default one."""

    target: str
    cause: Cause


class NoRecipe(Cause):
    """It cannot be built from source. With `prebuilt`, only `create --build` is affected."""

    build: Build
    cause: Cause
    prebuilt: bool


class NoRuntimeToolchain(Cause):
    build: Build
    cause: Cause


class NoUvLock(Cause):
    cause: Cause


class UnreachableFile(Cause):
    name: str
    cause: Cause
