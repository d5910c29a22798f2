"""What a package's Python code needs at import time, beyond what its metadata says."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.model.value import Value

PYTHON = "python"
"""The provider of the standard library."""


@dataclass(frozen=True)
class NeededName:
    """A module, or a name in one, that was found missing beside a package, and the releases that have it."""

    module: str
    name: str | None = None
    file: str | None = None
    line: int | None = None
    provider: str | None = None
    """None where no package is known to have the module."""
    provided_by: SpecifierSet | None = None
    """None where no release is known to have it."""
    nearest: Version | None = None
    """The last release that had it, or the first that has."""
    needed_by: SpecifierSet = field(default_factory=SpecifierSet)
    """The importer's releases that are taken to need it too."""
    use: Literal["import", "lazy", "doubtful"] = "import"
    """Lazy: only a name that the package exports on demand leads here. Doubtful: it may well be there at run time."""
    error: str | None = None
    """Where only a real import showed the need: its last line."""
    last_python: Version | None = None
    """Where no release that has it has a wheel for the target: the newest Python for which one has."""
    namesake: str | None = None
    """With no provider: a package of the module's name that has it. A name is no proof, so it is only suggested."""

    @property
    def dotted(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module

    @property
    def has_range(self) -> bool:
        """Choosing another release of the provider would meet it."""
        return self.provided_by is not None and self.provider != PYTHON and self.last_python is None

    @property
    def came_later(self) -> bool:
        """The provider is too old, rather than too new."""
        return any(clause.operator == ">=" for clause in self.provided_by or ())

    def applies(self, version: Version) -> bool:
        """To this release of the importer."""
        return self.needed_by.contains(version, prereleases=True)

    def is_met_by(self, version: Version | None) -> bool:
        """`version` is the provider's, if it is there."""
        return bool(version and self.provided_by is not None and self.provided_by.contains(version, prereleases=True))


class Placeholder(Value):
    """A module that is imported, and only raises."""

    file: str
    line: int | None
    statement: str


def merged_needs(*parts: Mapping[str, tuple[NeededName, ...]]) -> dict[str, tuple[NeededName, ...]]:
    """Each is by the importer's name."""
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: tuple(dict.fromkeys(need for part in parts for need in part.get(name, ()))) for name in names}
