"""The links on a page of an index, in JSON or in HTML."""

import json
import re
from contextlib import suppress
from datetime import datetime, timezone
from html.parser import HTMLParser
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote, urljoin

from lockgen.model.errors import Unreachable
from lockgen.model.urls import host_of, public_text, without_credentials
from lockgen.runtime.http import WebPage

if TYPE_CHECKING:
    import requests

ACCEPTED = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.01"
_ARCHIVES = (".whl", ".zip", ".egg", ".exe", ".tgz", ".tar", ".gz", ".bz2", ".xz")
_PLAIN_HOST = re.compile(r"https?://[\w.:-]+/", re.ASCII)
_SHA256 = re.compile(r"[0-9a-fA-F]{64}")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.\d+)?(?:Z|([+-]\d\d):?(\d\d))?")


class Link(NamedTuple):
    filename: str
    url: str
    sha256: str | None
    size: int | None
    uploaded: str | None
    """In UTC."""
    python: str | None
    yanked: bool


def links_in(response: "requests.Response", project: str | None = None) -> list[Link]:
    """Raises Unreachable for a page that is no index's. `project` is the one whose page was asked for, if any."""
    base, text = without_credentials(response.url), response.content.decode("utf-8-sig", errors="replace")
    try:
        # By its content, since a static server gives a saved page any type.
        if text.lstrip().startswith("{"):
            return [_from_json(base, file) for file in json.loads(text)["files"]]
        page = _Page(base)
        page.feed(text)
        page.close()
    except (ValueError, KeyError, TypeError, AttributeError, AssertionError) as error:
        asked = f" for {project}" if project else ""
        raise Unreachable(f"the answer of {host_of(base) or base}{asked} is not an index page") from error
    if not page.links and page.is_for_people(project):
        raise WebPage(base, f"the files of {project}" if project else "a list of files")
    return page.links


def holds_secret(url: str) -> bool:
    """A page with such a link is not kept: a signature also expires."""
    return ("?" in url or "@" in url) and public_text(url) != url


def _from_json(base: str, file: dict[str, Any]) -> Link:
    size, python = file.get("size"), file.get("requires-python")
    return Link(
        str(file["filename"]),
        _absolute(base, file["url"].partition("#")[0]),
        _sha256((file.get("hashes") or {}).get("sha256")),
        size if isinstance(size, int) and size > 0 else None,
        _utc(file.get("upload-time")),
        python if isinstance(python, str) else None,
        bool(file.get("yanked")),
    )


class _Page(HTMLParser):
    def __init__(self, base: str) -> None:
        super().__init__()
        self.links: list[Link] = []
        self._base = base
        self._words: list[str] = []
        self._asks_for_password = self._leads_elsewhere = False

    def is_for_people(self, project: str | None) -> bool:
        """The page of a project with no files is blank, or names the project."""
        words = re.sub(r"[-_.]+", "-", " ".join(self._words)).lower()
        if self._asks_for_password or re.search(r"\b(sign|log)[- ]?(in|on)\b", words.replace(project or "\0", "")):
            return True
        if project is None:
            return False
        is_named = re.search(rf"(?<![\w-]){re.escape(project)}(?!\w)", words)
        return not is_named and (self._leads_elsewhere or bool(words.strip()))

    def handle_data(self, data: str) -> None:
        if not self.links and self.lasttag not in ("script", "style"):
            self._words.append(data)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        if tag == "a":
            self._add(given)
        elif tag == "base" and given.get("href"):
            self._base = urljoin(self._base, given["href"])
        self._asks_for_password |= given.get("type") == "password"
        self._leads_elsewhere |= tag in ("script", "form") or given.get("http-equiv") in ("refresh", "Refresh")

    def _add(self, given: dict[str, str | None]) -> None:
        url, _, fragment = (given.get("href") or "").strip().partition("#")
        filename = unquote(url.partition("?")[0].rpartition("/")[2])
        if filename.endswith(_ARCHIVES):
            hashes = dict(pair.partition("=")[::2] for pair in fragment.lower().split("&"))
            size = given.get("data-size") or ""
            link = Link(
                filename,
                _absolute(self._base, url),
                _sha256(hashes.get("sha256")),
                int(size) if size.isdecimal() else None,
                _utc(given.get("data-upload-time")),
                given.get("data-requires-python") or None,
                "data-yanked" in given,
            )
            self.links.append(link)


def _absolute(base: str, url: str) -> str:
    """Raises ValueError for what is no URL. Parsing is slow, and most need none."""
    return url if _PLAIN_HOST.match(url) else urljoin(base, url)


def _sha256(text: object) -> str | None:
    return text.lower() if isinstance(text, str) and _SHA256.fullmatch(text) else None


def _utc(text: object) -> str | None:
    if isinstance(text, str) and (told := _TIME.fullmatch(text)):
        with suppress(ValueError):
            moment = datetime.fromisoformat(f"{told[1]}T{told[2]}{told[3] or '+00'}:{told[4] or '00'}")
            return f"{moment.astimezone(timezone.utc).isoformat()[:19]}Z"
    return None
