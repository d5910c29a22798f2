"""The files that a package index lists."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from lockgen.backends.uv.process import FRESH_SECONDS
from lockgen.model.build import Artifact
from lockgen.model.errors import Unreachable
from lockgen.model.origin import PYTORCH_INDEX_URL, FromIndex, pytorch_index
from lockgen.model.urls import host_of, without_credentials
from lockgen.runtime.http import HttpError

if TYPE_CHECKING:
    from lockgen.session import Session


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
    variant: str | None = None
    """Set on a file of the PyTorch index."""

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
        return Artifact(
            FromIndex(pytorch_index(self.variant)) if self.variant else FromIndex(),
            self.filename,
            self.sha256,
            self.size,
        )


class Index:
    def __init__(self, session: "Session", url: str, variant: str | None = None) -> None:
        self._session = session
        self._variant = variant
        self.url = url
        """Before mirrors. It may hold credentials."""

    def files(self, name: str) -> list[IndexFile]:
        """Every wheel and sdist of a package; none if the index does not know it."""
        name = canonicalize_name(name)
        return self._session.once(f"files {self.url} {name}", lambda: list(self._files(name)))

    def _files(self, name: str) -> Iterable[IndexFile]:
        page = f"{self.url}/{name}/"
        key = without_credentials(self._session.settings.rewrite(page))
        store = self._session.store("listings")
        rows = store.get(key, max_age=FRESH_SECONDS)
        if rows is None:
            rows = self._fetch(name, page)
            store.put(key, rows)
        if self._variant is None:
            for origin in {"/".join(row[2].split("/", 3)[:3]) for row in rows}:
                self._session.http.trust(origin)
        versions = {text: Version(text) for text in {row[0] for row in rows}}
        for version, filename, url, sha256, size, uploaded, python, yanked in rows:
            url = self.with_login(url)
            yield IndexFile(
                name, versions[version], filename, url, sha256, size, uploaded, python, yanked, self._variant
            )

    def with_login(self, url: str) -> str:
        """Files on the index's own host need the index's credentials, which are never stored."""
        address = self._session.settings.rewrite(self.url + "/")
        if "@" not in address or host_of(url) != host_of(address):
            return url
        return url.replace(host_of(url), address.split("/")[2], 1)

    def _fetch(self, name: str, page: str) -> list[list[Any]]:
        from mousebender import simple

        try:
            response = self._session.http.get(page, headers={"Accept": simple.ACCEPT_SUPPORTED})
        except HttpError as error:
            # The PyTorch index answers 403 for a path that it lacks.
            if error.code == 404 or (error.code == 403 and self._variant):
                return []
            raise
        kind = response.headers.get("Content-Type", "").partition(";")[0].strip()
        try:
            listed = simple.parse_project_details(response.content.decode(errors="replace"), kind, name)["files"]
            base = without_credentials(response.url)
            return [row for file in listed if (row := _row(name, base, dict(file)))]
        except (simple.UnsupportedMIMEType, simple.UnsupportedAPIVersion, ValueError, KeyError, TypeError) as error:
            raise Unreachable(f"the answer of {host_of(response.url)} for {name} is not an index page") from error


def pytorch_source(session: "Session", variant: str) -> Index:
    return Index(session, f"{PYTORCH_INDEX_URL}/{variant}", variant)


def _row(name: str, base: str, file: dict[str, Any]) -> list[Any] | None:
    filename, url = file["filename"], file["url"]
    try:
        parsed = parse_wheel_filename(filename) if filename.endswith(".whl") else parse_sdist_filename(filename)
    except ValueError:
        return None
    if parsed[0] != name or "/" in filename:
        return None
    return [
        str(parsed[1]),
        filename,
        (url if "://" in url else urljoin(base, url)).partition("#")[0],
        file.get("hashes", {}).get("sha256"),
        file.get("size"),
        file.get("upload-time"),
        file.get("requires-python"),
        bool(file.get("yanked")),
    ]
