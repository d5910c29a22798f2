"""The changes that could end a problem. `report` words each for the command that offers it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.origin import DEFAULT_INDEX, Index


@dataclass(frozen=True)
class Require:
    requirements: tuple[Requirement, ...]
    index: Index = DEFAULT_INDEX

    @classmethod
    def of(cls, *texts: str, index: Index = DEFAULT_INDEX) -> "Require":
        return cls(tuple(map(Requirement, texts)), index)


@dataclass(frozen=True)
class UseWheel:
    package: str
    url: str


@dataclass(frozen=True)
class Rebuild:
    """Compile it against the torch that is there."""

    requirement: Requirement
    env: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Reinstall:
    requirement: Requirement
    with_dependencies: bool = False


@dataclass(frozen=True)
class Remove:
    packages: tuple[str, ...]


@dataclass(frozen=True)
class UseImage:
    reference: str


@dataclass(frozen=True)
class UpgradeDriver:
    version: Version


@dataclass(frozen=True)
class Advice:
    """Something that only the user can do, shown as it is."""

    text: str


Fix = Require | UseWheel | Rebuild | Reinstall | Remove | UseImage | UpgradeDriver | Advice
