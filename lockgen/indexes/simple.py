"""The files that a package index lists."""

from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import urljoin

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.indexes.metadata import read_metadata
from lockgen.model.build import Artifact
from lockgen.model.errors import Unreachable
from lockgen.model.metadata import Metadata
from lockgen.model.origin import DEFAULT_INDEX, PYTORCH_INDEX_URL, Index
from lockgen.model.source import IndexFile, release_of
from lockgen.model.urls import host_of, without_credentials
from lockgen.runtime.http import HttpError
from lockgen.runtime.runtime import FRESH_SECONDS, Runtime


class SimpleIndex:
    """A `PackageSource` for an index that speaks the simple API."""

    def __init__(self, runtime: Runtime, index: Index, known: Callable[[IndexFile], Metadata | None]) -> None:
        self._runtime, self._index, self._known = runtime, index, known
        self._url = f"{PYTORCH_INDEX_URL}/{index.variant}" if index.variant else runtime.index_url

    def files(self, name: str) -> list[IndexFile]:
        name = canonicalize_name(name)
        return self._runtime.once(f"files {self._url} {name}", lambda: list(self._files(name)))

    def metadata(self, file: IndexFile) -> Metadata:
        return (None if file.is_wheel else self._known(file)) or read_metadata(self._runtime, file)

    def url_of(self, name: str, artifact: Artifact, *, afresh: bool = False) -> str:
        runtime, memory = self._runtime, self._runtime.store("urls")
        key = f"{without_credentials(runtime.settings.rewrite(self._url + '/'))} {artifact.filename} {artifact.sha256}"
        if not afresh and (known := memory.get(key)):
            if self._index == DEFAULT_INDEX:
                runtime.http.trust(known)
            return runtime.with_login(known, self._url)
        for file in self.files(name):
            if file.filename == artifact.filename:
                # A URL with a query is signed: a secret, and short-lived.
                if "?" not in file.url:
                    memory.put(key, without_credentials(file.url))
                return file.url
        raise Unreachable(f"the index no longer lists {artifact.filename}", package=name)

    def _files(self, name: str) -> Iterable[IndexFile]:
        page = f"{self._url}/{name}/"
        key = without_credentials(self._runtime.settings.rewrite(page))
        store = self._runtime.store("listings")
        rows = store.get(key, max_age=FRESH_SECONDS)
        if rows is None:
            rows = self._fetch(name, page)
            store.put(key, rows)
        if self._index == DEFAULT_INDEX:
            for origin in {"/".join(row[2].split("/", 3)[:3]) for row in rows}:
                self._runtime.http.trust(origin)
        versions = {text: Version(text) for text in {row[0] for row in rows}}
        for version, filename, url, sha256, size, uploaded, python, yanked in rows:
            url = self._runtime.with_login(url, self._url)
            yield IndexFile(name, versions[version], filename, url, sha256, size, uploaded, python, yanked, self._index)

    def _fetch(self, name: str, page: str) -> list[list[Any]]:
        from mousebender import simple

        try:
            response = self._runtime.http.get(page, headers={"Accept": simple.ACCEPT_SUPPORTED})
        except HttpError as error:
            # The PyTorch index answers 403 for a path that it lacks.
            if error.code == 404 or (error.code == 403 and self._index.variant):
                return []
            raise
        kind = response.headers.get("Content-Type", "").partition(";")[0].strip()
        try:
            listed = simple.parse_project_details(response.content.decode(errors="replace"), kind, name)["files"]
            base = without_credentials(response.url)
            return [row for file in listed if (row := _row(name, base, dict(file)))]
        except (simple.UnsupportedMIMEType, simple.UnsupportedAPIVersion, ValueError, KeyError, TypeError) as error:
            raise Unreachable(f"the answer of {host_of(response.url)} for {name} is not an index page") from error


def _row(name: str, base: str, file: dict[str, Any]) -> list[Any] | None:
    filename, url = file["filename"], file["url"]
    parsed = release_of(filename)
    if parsed is None or parsed[0] != name or "/" in filename:
        return None
    return [
        parsed[1],
        filename,
        (url if "://" in url else urljoin(base, url)).partition("#")[0],
        file.get("hashes", {}).get("sha256"),
        file.get("size"),
        file.get("upload-time"),
        file.get("requires-python"),
        bool(file.get("yanked")),
    ]
