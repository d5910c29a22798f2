"""What a user asks for: the content of an env.toml."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lockgen.model.origin import ExtraIndex
from lockgen.model.target import DEFAULT_TARGET, Target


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
_Listed = TypeVar("_Listed", bound=Wanted | str)


def name_in(wanted: Wanted | str) -> str | None:
    """Text is a conda requirement. A path or a bare URL does not tell its package."""
    if isinstance(wanted, str):
        return canonicalize_name(re.split(r"[^\w.-]", wanted.rpartition("::")[2])[0])
    return canonicalize_name(wanted.name) if isinstance(wanted, Requirement) else None


@dataclass(frozen=True)
class BuildSettings:
    """One [build.PKG] table."""

    disable: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    requires: tuple[str, ...] = ()
    """Build requirements that the source does not declare."""


@dataclass(frozen=True)
class NamedTarget:
    """One [targets.NAME] table, with what it inherits."""

    target: Target
    without: frozenset[str] = frozenset()
    """Python and conda packages that it does not get, whoever asks for them."""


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
    indexes: tuple[ExtraIndex, ...] = ()
    """In the order in which they are asked."""
    targets: Mapping[str, NamedTarget] = field(default_factory=dict)
    """Those beside `target`."""
    conda_channels: tuple[str, ...] = ()
    """Names or URLs, strongest first. None at all stands for conda-forge alone."""

    @property
    def every_target(self) -> dict[str, NamedTarget]:
        """The default one first."""
        return {DEFAULT_TARGET: NamedTarget(self.target), **self.targets}

    def for_target(self, name: str) -> "Spec":
        """The spec that would ask the same for that target alone."""
        named = self.every_target[name]

        def kept(listed: tuple[_Listed, ...]) -> tuple[_Listed, ...]:
            return tuple(each for each in listed if name_in(each) not in named.without)

        left_out = (Requirement(f"{each} ; python_version < '0'") for each in sorted(named.without))
        return replace(
            self,
            target=named.target,
            targets={},
            requires=kept(self.requires),
            conda=kept(self.conda),
            overrides=(*kept(self.overrides), *left_out),
            groups={group: kept(listed) for group, listed in self.groups.items()},
        )

    @property
    def all_requires(self) -> tuple[Wanted, ...]:
        return (*self.requires, *(wanted for group in self.groups.values() for wanted in group))
