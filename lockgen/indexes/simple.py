"""The files that a package index lists."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.indexes.metadata import read_metadata
from lockgen.indexes.pages import ACCEPTED, Link, holds_secret, links_in
from lockgen.model.build import Artifact
from lockgen.model.errors import Unreachable
from lockgen.model.metadata import Metadata
from lockgen.model.origin import DEFAULT_INDEX, PYTORCH_INDEX_URL, Index
from lockgen.model.source import IndexFile, release_of
from lockgen.model.urls import without_credentials
from lockgen.runtime.http import HttpError
from lockgen.runtime.runtime import FRESH_SECONDS, Runtime


class SimpleIndex:
    """A `PackageSource` for an index that speaks the simple API."""

    def __init__(self, runtime: Runtime, index: Index, known: Callable[[IndexFile], Metadata | None]) -> None:
        self._runtime, self._index, self._known = runtime, index, known
        self._url = (
            f"{PYTORCH_INDEX_URL}/{index.variant}" if index.variant else (index.url or runtime.index_url).rstrip("/")
        )

    def files(self, name: str) -> list[IndexFile]:
        name = canonicalize_name(name)
        files = self._listed(name)
        if self._index.variant:
            return self._runtime.once(f"dated files {self._url} {name}", lambda: self._dated(name, files))
        return files

    def metadata(self, file: IndexFile) -> Metadata:
        return (None if file.is_wheel else self._known(file)) or read_metadata(self._runtime, file)

    def url_of(self, name: str, artifact: Artifact, *, afresh: bool = False) -> str:
        runtime, memory = self._runtime, self._runtime.store("urls")
        key = f"{without_credentials(runtime.settings.rewrite(self._url + '/'))} {artifact.filename} {artifact.sha256}"
        if not afresh and (known := memory.get(key)):
            if self._index == DEFAULT_INDEX:
                runtime.http.trust(known)
            return runtime.with_login(known, self._url)
        for file in self._listed(canonicalize_name(name)):
            if file.filename == artifact.filename:
                # A URL with a query is signed: a secret, and short-lived.
                if "?" not in file.url:
                    memory.put(key, without_credentials(file.url))
                return file.url
        raise Unreachable(f"the index no longer lists {artifact.filename}", package=name)

    def _listed(self, name: str) -> list[IndexFile]:
        return self._runtime.once(f"files {self._url} {name}", lambda: list(self._files(name)))

    def _files(self, name: str) -> Iterable[IndexFile]:
        page = f"{self._url}/{name}/"
        key = without_credentials(self._runtime.settings.rewrite(page))
        store = self._runtime.store("listings")
        rows = None if self._runtime.asks_again(name) else store.get(key, max_age=FRESH_SECONDS)
        if rows is None:
            rows = self._fetch(name, page)
            if not any(holds_secret(row[2]) for row in rows):
                store.put(key, rows)
        if self._index == DEFAULT_INDEX:
            for origin in {"/".join(row[2].split("/", 3)[:3]) for row in rows}:
                self._runtime.http.trust(origin)
        has_login = "@" in self._runtime.settings.rewrite(page)
        versions = {text: Version(text) for text in {row[0] for row in rows}}
        for version, filename, url, sha256, size, uploaded, python, yanked in rows:
            url = self._runtime.with_login(url, self._url) if has_login else url
            yield IndexFile(name, versions[version], filename, url, sha256, size, uploaded, python, yanked, self._index)

    def _fetch(self, name: str, page: str) -> list[list[Any]]:
        try:
            response = self._runtime.http.get(page, headers={"Accept": ACCEPTED})
        except HttpError as error:
            # The PyTorch index answers 403 for a path that it lacks.
            if error.code == 404 or (error.code == 403 and page.startswith(PYTORCH_INDEX_URL)):
                return []
            raise
        return [row for link in links_in(response, name) if (row := _row(name, link))]

    def _dated(self, name: str, files: list[IndexFile]) -> list[IndexFile]:
        """The PyTorch index tells a file's last change, if anything. The default index tells the day of its release."""
        released: dict[str, str] = {}
        with suppress(Unreachable):
            for file in SimpleIndex(self._runtime, DEFAULT_INDEX, self._known).files(name) if files else ():
                if time := file.upload_time:
                    released[file.version.public] = min(time, released.get(file.version.public, time))
        times = (filter(None, (file.upload_time, released.get(file.version.public))) for file in files)
        return [replace(file, upload_time=min(each, default=None)) for file, each in zip(files, times, strict=True)]


def _row(name: str, link: Link) -> list[Any] | None:
    parsed = release_of(link.filename)
    if parsed is None or parsed[0] != name or "/" in link.filename:
        return None
    return [parsed[1], link.filename, link.url, link.sha256, link.size, link.uploaded, link.python, link.yanked]
