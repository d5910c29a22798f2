"""The rows on what install plans and logs mention: Linux distributions, scripts, programs and projects."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.catalogue.rows import Sourced
from lockgen.catalogue.schema import Name, Regex

Meaning = Literal[
    "harmless-script",
    "task-script",
    "setup-script",
    "profile",
    "unmodelled-installer",
    "opaque-program",
    "present-program",
    "conda-cuda",
    "conda-toolkit",
    "conda-implied",
    "conda-replaced-channel",
    "conda-exported",
    "conda-system",
    "conda-own",
    "torch-library",
    "system-package",
    "usually-there",
    "bare-image",
    "index-mirror",
    "other-system-heading",
    "this-system-heading",
    "other-way-heading",
]
Event = Literal[
    "pip-always-isolates",
    "pip-keeps-constraints-from-builds",
    "last-venv-with-old-pip",
    "last-on-pytorch-channel",
    "pytorch-index-needs-cuda-wheels",
]


class SystemRow(Sourced):
    """A release of a Linux distribution."""

    name: str
    release: str
    glibc: Version
    tags: tuple[str, ...] = ()
    """What stands for it in an image's tag."""
    python: Version | None = None
    pip: Version | None = None
    externally_managed: bool = False
    """Its Python refuses pip (PEP 668)."""


class NamesRow(Sourced):
    means: Meaning
    group: str
    patterns: tuple[Regex, ...]


class ProjectRow(Sourced):
    """What a replay has to know of a package, since it reads neither conda channels nor unreachable repositories."""

    package: Name
    conda_names: tuple[str, ...] = ()
    repositories: tuple[str, ...] = ()
    needs_torch: bool = False
    source_only_extension: bool = False
    source_url: str | None = None
    """Where the releases are that the index lacks. {version} stands for the one that is pinned."""
    default_reference: str | None = None
    """What to put after the URL's last @ where none is."""
    compiles_only_with: Regex | None = None
    imported_unasked: bool = False
    on_pytorch_index: bool = False
    presumed: SpecifierSet | None = None
    deleted: Mapping[Version, datetime] = field(default_factory=dict)
    """Releases that the index has lost, each with a day on which it was still there."""


class MilestoneRow(Sourced):
    event: Event
    version: Version
    released: datetime


class PythonRow(Sourced):
    version: Version
    released: datetime

    @property
    def usual(self) -> datetime:
        """By when most packages had wheels for it."""
        return self.released + timedelta(days=180)


class OldVariantsRow(Sourced):
    """The CUDA 11 folders of the PyTorch index, oldest first, for a minor that the default index has for CUDA 10."""

    torch: Version
    names: tuple[str, ...]


KINDS: dict[str, tuple[type, tuple[str, ...]]] = {
    "system": (SystemRow, ("name", "release")),
    "names": (NamesRow, ("means", "group")),
    "project": (ProjectRow, ("package",)),
    "python": (PythonRow, ("version",)),
    "old_variants": (OldVariantsRow, ("torch",)),
    "milestone": (MilestoneRow, ("event",)),
}


@dataclass
class PlanFacts:
    names: list[NamesRow]
    projects: list[ProjectRow]
    milestones: Mapping[Event, MilestoneRow]
    pythons: list[PythonRow]
    variants: list[OldVariantsRow]

    def python(self, version: Version) -> PythonRow | None:
        return next((row for row in self.pythons if row.version.release == version.release[:2]), None)

    def python_in_use(self, day: datetime) -> Version:
        """The newest that had been out for a year."""
        settled = (row.version for row in self.pythons if row.released + timedelta(days=365) <= day)
        return max(settled, default=min(row.version for row in self.pythons))

    def old_variants(self, torch: Version) -> tuple[str, ...]:
        return next((row.names for row in self.variants if row.torch.release == torch.release[:2]), ())

    def matches(self, meaning: Meaning, text: str) -> bool:
        patterns = (pattern for row in self.names if row.means == meaning for pattern in row.patterns)
        return any(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)

    def is_task_script(self, origin: str) -> bool:
        name = posixpath.basename(origin)
        return self.matches("task-script", name) and not self.matches("setup-script", name)

    def project(self, name: str) -> ProjectRow:
        return next((row for row in self.projects if row.package == name), ProjectRow(package=name))

    @cached_property
    def by_conda_name(self) -> dict[str, str]:
        return {name: row.package for row in self.projects for name in row.conda_names}

    @cached_property
    def by_repository(self) -> dict[str, str]:
        return {name: row.package for row in self.projects for name in row.repositories}
