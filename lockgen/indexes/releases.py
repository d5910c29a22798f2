"""Which of an index's files a target can use."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from lockgen.model.markers import python_allows, wheel_rank
from lockgen.model.source import IndexFile
from lockgen.model.target import Target


@dataclass(frozen=True)
class Release:
    """One version, with at least one of the two files."""

    version: Version
    wheel: IndexFile | None
    sdist: IndexFile | None

    @property
    def file(self) -> IndexFile:
        file = self.wheel or self.sdist
        assert file is not None
        return file


def best_wheel(files: Iterable[IndexFile], target: Target) -> IndexFile | None:
    """The closest tags, then the highest build number, as installers choose."""
    ranked = [(rank, file) for file in files if file.is_wheel and (rank := wheel_rank(file.tags, target)) is not None]
    if len(ranked) < 2:
        return ranked[0][1] if ranked else None
    return max(ranked, key=lambda pair: (not pair[1].yanked, -pair[0], parse_wheel_filename(pair[1].filename)[2]))[1]


def releases_for(files: Iterable[IndexFile], target: Target, as_of: datetime | None = None) -> list[Release]:
    """Newest first. A file with no upload time is kept whatever `as_of` is."""
    by_version: dict[Version, list[IndexFile]] = {}
    for file in files:
        # A cheap look at the name spares parsing the tags of other systems' wheels.
        if file.is_wheel and target.platform.arch not in file.filename and not file.filename.endswith("any.whl"):
            continue
        if python_allows(file.requires_python, target) and not (as_of and (file.uploaded or as_of) > as_of):
            by_version.setdefault(file.version, []).append(file)
    releases = []
    for version in sorted(by_version, reverse=True):
        wheel = best_wheel(by_version[version], target)
        sdists = [file for file in by_version[version] if not file.is_wheel]
        if wheel or sdists:
            releases.append(Release(version, wheel, min(sdists, key=lambda file: file.filename, default=None)))
    return releases
