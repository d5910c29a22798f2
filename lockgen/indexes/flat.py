"""Wheels and sdists on one page or in a folder, as for --find-links."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.catalogue.labels import Labels, read_path
from lockgen.indexes.metadata import read_metadata
from lockgen.indexes.pages import Link, holds_secret, links_in
from lockgen.model.build import Artifact
from lockgen.model.errors import BadInput, Unreachable
from lockgen.model.metadata import Metadata
from lockgen.model.origin import FromIndex, Index, Local, Origin
from lockgen.model.source import IndexFile, release_of
from lockgen.model.urls import without_credentials
from lockgen.runtime.files import sha256_of
from lockgen.runtime.runtime import FRESH_SECONDS, Runtime

_MARKDOWN_LINK = re.compile(r"\]\((https?://[A-Za-z0-9.:-]+/[^\s()]+\.whl)\)")


class EmptyPage(Unreachable):
    """Taken at its word, it would leave its packages to their namesakes on the default index."""

    def __init__(self, url: str) -> None:
        fix = "check the URL; for a simple index, which has a page for each package, drop flat or use --index"
        super().__init__(f"{url} has no link to a wheel or an sdist", fix=fix)


@dataclass(frozen=True)
class PlacedFile(IndexFile):
    """One whose index and name do not tell where it is."""

    origin: Origin | None = None

    @property
    def artifact(self) -> Artifact:
        return Artifact(self.origin or FromIndex(self.index), self.filename, self.sha256, self.size)


class FlatPage:
    """A `PackageSource` for a page of links."""

    def __init__(self, runtime: Runtime, index: Index) -> None:
        self._runtime, self._index, self._url = runtime, index, str(index.url)

    def files(self, name: str) -> list[IndexFile]:
        name = canonicalize_name(name)
        afresh = self._runtime.asks_again(name)
        links = self._runtime.once(f"page {self._url} {afresh}", lambda: _by_package(self._links(afresh=afresh)))
        return [
            PlacedFile(name, version, *link, self._index, FromIndex(self._index, _labelled_folders(link.url)))
            for version, link in links.get(name, ())
        ]

    def metadata(self, file: IndexFile) -> Metadata:
        return read_metadata(self._runtime, file)

    def url_of(self, name: str, artifact: Artifact, *, afresh: bool = False) -> str:
        """A page may list files of one name for several torches, in a folder each."""
        named = [file for file in self.files(name) if file.filename == artifact.filename]
        if not named:
            raise Unreachable(f"{self._url} no longer lists {artifact.filename}", package=name)
        return max(
            named, key=lambda file: (file.sha256 == artifact.sha256, file.artifact.origin == artifact.origin)
        ).url

    def _links(self, *, afresh: bool) -> list[Link]:
        store, key = (
            self._runtime.store("listings"),
            f"flat {without_credentials(self._runtime.settings.rewrite(self._url))}",
        )
        rows: list[Any] | None = None if afresh else store.get(key, max_age=FRESH_SECONDS)
        if rows is None:
            response = self._runtime.http.get(self._url, headers={"Accept": "text/html, */*;q=0.1"})
            if urlsplit(self._url).path.lower().endswith(".md"):
                rows = [_bare_link(url) for url in _MARKDOWN_LINK.findall(response.content.decode(errors="replace"))]
            else:
                rows = list(links_in(response))
            if not rows:
                raise EmptyPage(self._url)
            if not any(holds_secret(link.url) for link in rows):
                store.put(key, rows)
        return [Link(*row) for row in rows]


class FlatFolder:
    """A `PackageSource` for files in a folder, or in one named after their package. A lock has them by their paths."""

    def __init__(self, runtime: Runtime, index: Index, start: Path) -> None:
        url = str(index.url)
        self._runtime, self._index = runtime, index
        self._named = unquote(urlsplit(url).path) if url.lower().startswith("file:") else url
        self._folder = start / self._named

    def files(self, name: str) -> list[IndexFile]:
        name = canonicalize_name(name)
        return self._runtime.once(f"folder {self._folder} {self._index} {name}", lambda: list(self._files(name)))

    def metadata(self, file: IndexFile) -> Metadata:
        return read_metadata(self._runtime, file)

    def url_of(self, name: str, artifact: Artifact, *, afresh: bool = False) -> str:
        return next(file.url for file in self.files(name) if file.filename == artifact.filename)

    def _files(self, name: str) -> Iterable[IndexFile]:
        if not self._folder.is_dir():
            fix = "name a folder of wheels, or a page by its https:// URL; a path in a spec starts from its own folder"
            raise BadInput(f"the index {self._index.name} is at {self._named}, which is not a folder", fix=fix)
        entries = sorted(self._folder.iterdir())
        own = (entry for entry in entries if canonicalize_name(entry.name) == name and entry.is_dir())
        for path in (*entries, *(inner for folder in own for inner in sorted(folder.iterdir()))):
            if (release := release_of(path.name)) and release[0] == name and path.is_file():
                origin = Local(f"{self._named.rstrip('/')}/{path.relative_to(self._folder)}")
                url, size = path.absolute().as_uri(), path.stat().st_size
                version, sha256 = Version(release[1]), self._sha256(path)
                yield PlacedFile(name, version, path.name, url, sha256, size, index=self._index, origin=origin)

    def _sha256(self, path: Path) -> str:
        status, store = path.stat(), self._runtime.store("listings")
        key = f"sha256 {path.resolve()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if not (known := store.get(key)):
            store.put(key, known := sha256_of(path))
        return str(known)


def _bare_link(url: str) -> Link:
    return Link(unquote(url.rpartition("/")[2]), url, None, None, None, None, False)


def _by_package(links: Iterable[Link]) -> dict[str, list[tuple[Version, Link]]]:
    found: dict[str, list[tuple[Version, Link]]] = {}
    for link in dict.fromkeys(links):
        if "/" not in link.filename and (release := release_of(link.filename)):
            found.setdefault(release[0], []).append((Version(release[1]), link))
    return found


def _labelled_folders(url: str) -> str | None:
    folders = unquote(urlsplit(url).path).split("/")[:-1]
    return (
        "/".join(each for each in folders if re.fullmatch(r"\w[\w.+-]*", each) and read_path(each) != Labels()) or None
    )
