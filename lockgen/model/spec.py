"""What a user asks for: the content of an env.toml."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from packaging.requirements import Requirement

from lockgen.model.target import Target


@dataclass(frozen=True)
class LocalRequirement:
    """A "./path[extras]" or "-e ./path": a project folder, a wheel or an sdist."""

    path: str
    extras: tuple[str, ...] = ()
    editable: bool = False

    def __str__(self) -> str:
        return ("-e " if self.editable else "") + self.path + (f"[{','.join(self.extras)}]" if self.extras else "")


@dataclass(frozen=True)
class UrlRequirement:
    """A bare git or archive URL, whose package name is known only once it has been read."""

    url: str

    def __str__(self) -> str:
        return self.url


Wanted = Requirement | LocalRequirement | UrlRequirement


@dataclass(frozen=True)
class BuildSettings:
    """One [build.PKG] table."""

    disable: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    requires: tuple[str, ...] = ()
    """Build requirements that the source does not declare."""


@dataclass(frozen=True)
class Spec:
    target: Target
    requires: tuple[Wanted, ...] = ()
    as_of: datetime | None = None
    """In UTC; later uploads are ignored. A day stands for its end."""
    conda: tuple[str, ...] = ()
    build: Mapping[str, BuildSettings] = field(default_factory=dict)
    """By normalised name."""
    folder: Path = Path()
    """Local paths start here."""
    constraints: tuple[Requirement, ...] = ()
    """Bounds that add no package."""
    overrides: tuple[Requirement, ...] = ()
    """Each replaces every other requirement for its package. If none of a package's applies, it is left out."""
    groups: Mapping[str, tuple[Wanted, ...]] = field(default_factory=dict)
    """Locked with `requires`, and installed on request."""
    allow: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For a package, the codes of the errors that count as warnings."""

    @property
    def all_requires(self) -> tuple[Wanted, ...]:
        return (*self.requires, *(wanted for group in self.groups.values() for wanted in group))
