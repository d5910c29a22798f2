"""The files of a package, and whatever lists them."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Protocol

from packaging.tags import Tag, parse_tag
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from lockgen.model.build import Artifact
from lockgen.model.metadata import Metadata
from lockgen.model.origin import DEFAULT_INDEX, FromIndex, Index

# A listing has thousands of files, and few distinct releases and tags: each is parsed once.
_tags = cache(parse_tag)


def release_of(filename: str) -> tuple[str, str] | None:
    """The normalised name and version of a wheel or an sdist. None for any other file."""
    try:
        if not filename.endswith(".whl"):
            name, version = parse_sdist_filename(filename)
            return name, str(version)
        release, python, abi, platform = filename[:-4].rsplit("-", 3)
        _tags(f"{python}-{abi}-{platform}")
        return _wheel_release(release)
    except ValueError:
        return None


@cache
def _wheel_release(release: str) -> tuple[str, str]:
    name, version, _, _ = parse_wheel_filename(f"{release}-py3-none-any.whl")
    return name, str(version)


@dataclass(frozen=True)
class IndexFile:
    name: str
    version: Version
    filename: str
    url: str
    sha256: str | None = None
    size: int | None = None
    upload_time: str | None = None
    requires_python: str | None = None
    yanked: bool = False
    index: Index = DEFAULT_INDEX

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")

    @property
    def tags(self) -> frozenset[Tag]:
        return _tags("-".join(self.filename[:-4].split("-")[-3:])) if self.is_wheel else frozenset()

    @property
    def uploaded(self) -> datetime | None:
        if self.upload_time is None:
            return None
        return datetime.fromisoformat(self.upload_time[:19] + "+00:00")

    @property
    def artifact(self) -> Artifact:
        return Artifact(FromIndex(self.index), self.filename, self.sha256, self.size)


class PackageSource(Protocol):
    """`Session.source` gives the one for an `Index`."""

    def files(self, name: str) -> list[IndexFile]:
        """Every wheel and sdist of a package; none if it is unknown here."""

    def metadata(self, file: IndexFile) -> Metadata:
        """Raises Undecided for an sdist that tells its requirements only to a build backend."""

    def url_of(self, name: str, artifact: Artifact, *, afresh: bool = False) -> str:
        """Of a locked file, before mirrors. Unless `afresh`, an earlier answer may spare the network."""
