"""What is wrong with another tool's lock file, or with installing it."""

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.problem import Cause
from lockgen.model.target import Target


class LockLacks(Cause):
    build: Build
    names: tuple[str, ...]
    loads_them: bool
    """They hold libraries that it links."""
    may_be_there: bool


class StaleLock(Cause):
    tool: str
    lock: str
    requirement: Requirement
    locked: Version | None


class OtherPythonLocked(Cause):
    file: str
    allowed: str
    python: Version


class NoLockedFile(Cause):
    build: Build
    target: Target


class RemovedBySync(Cause):
    tool: str
    names: tuple[str, ...]
