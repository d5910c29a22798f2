"""The changes that could end a problem. `report` words each for the command that offers it."""

from collections.abc import Mapping
from dataclasses import field
from typing import Literal

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.origin import DEFAULT_INDEX, Index
from lockgen.model.value import Value


class Require(Value):
    requirements: tuple[Requirement, ...]
    index: Index = DEFAULT_INDEX
    replacing: Requirement | None = None
    compiling: str | None = None
    """A package that would then be built from source."""
    lowering: tuple[tuple[str, Version], ...] = ()
    """The other requested packages that would then go back, and to which version."""

    @classmethod
    def of(cls, *texts: str, index: Index = DEFAULT_INDEX) -> "Require":
        return cls(tuple(map(Requirement, texts)), index)


class UseWheel(Value):
    package: str
    url: str


class Rebuild(Value):
    """Compile it against the torch that is there."""

    requirement: Requirement
    env: Mapping[str, str] = field(default_factory=dict, hash=False)
    in_checkout: bool = False
    """No index has its source."""


class Reinstall(Value):
    requirement: Requirement
    with_dependencies: bool = False


class Remove(Value):
    packages: tuple[str, ...]


class KeepOne(Value):
    """Of two packages that own the same files. Removing one removes those files, so the other is installed again."""

    kept: Requirement
    removed: str


class UseImage(Value):
    reference: str


class UpgradeDriver(Value):
    version: Version


class UseCompat(Value):
    """Add NVIDIA's forward-compatibility package, for any CUDA from the oldest to the newest."""

    oldest: Version
    newest: Version


class Reconfigure(Value):
    """Change a part of the target or an option. With no value, leave it out."""

    setting: Literal["python", "glibc", "base", "as-of", "build", "no-build"]
    value: str | None = None


class RunCommand(Value):
    command: str
    comment: str | None = None


class Patch(Value):
    """A change to a plan's files that has been replayed."""

    diff: str
    complete: bool
    """It leaves the plan with no problems."""
    masked: bool
    """It hides a possible secret in a changed line, and so does not apply."""
    then: str
    """Commands to run afterwards, where the plan has no place for them."""


class ProjectAddition(Value):
    """A requirement, and where in a project it stands."""

    requirement: Requirement
    extra: str | None = None
    group: str | None = None
    member: str | None = None
    index: str | None = None
    index_name: str | None = None
    """What the project calls that index, if it has it already."""


class ChangeProject(Value):
    """A change to another tool's project."""

    tool: str
    added: tuple[ProjectAddition, ...]
    removed: tuple[ProjectAddition, ...]
    restated: tuple[tuple[str, Requirement], ...]
    """What an "override" or a "constraint" becomes."""
    unisolated: tuple[str, ...]
    """Packages to be built against the locked torch."""
    complete: bool | None
    """Whether the project, locked again with it, has no problems. None if that was not tried."""


class Advice(Value):
    """Something that only the user can do, shown as it is."""

    text: str


Fix = (
    Require
    | UseWheel
    | Rebuild
    | Reinstall
    | Remove
    | KeepOne
    | UseImage
    | UpgradeDriver
    | UseCompat
    | Reconfigure
    | RunCommand
    | Patch
    | ChangeProject
    | Advice
)
