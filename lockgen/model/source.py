"""The files of a package, and whatever lists them."""

from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from typing import Protocol

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from lockgen.model.build import Artifact
from lockgen.model.metadata import Metadata
from lockgen.model.origin import DEFAULT_INDEX, FromIndex, Index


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

    @cached_property
    def tags(self) -> frozenset[Tag]:
        return parse_wheel_filename(self.filename)[3] if self.is_wheel else frozenset()

    @property
    def uploaded(self) -> datetime | None:
        if self.upload_time is None:
            return None
        return datetime.fromisoformat(self.upload_time[:19]).replace(tzinfo=timezone.utc)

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
