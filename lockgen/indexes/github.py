"""The assets of a repository's releases, from GitHub's API."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import islice
from typing import Any
from urllib.parse import quote

from lockgen.model.errors import Unreachable
from lockgen.model.urls import host_of
from lockgen.runtime.http import HttpError
from lockgen.runtime.runtime import FRESH_SECONDS, Runtime

GITHUB_API = "https://api.github.com"
# A release lists its assets in full, and flash-attn's have a hundred each: larger pages are many megabytes.
_PER_PAGE = 30
_MAX_PAGES = 100
_RECENT_PAGES = 2
_MOMENTS = ("uploaded", "released")
_BELIEVED_SECONDS = 6 * 3600
"""Long, since an address may ask only 60 times an hour, and a cluster shares one."""


@dataclass(frozen=True)
class Asset:
    tag: str
    name: str
    size: int
    sha256: str | None
    """GitHub has none for what was uploaded before June 2025."""
    uploaded: datetime
    released: datetime


def token_from_environment() -> str | None:
    return (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip() or None


class GitHub:
    def __init__(self, session: Runtime, api: str, token: str | None) -> None:
        self._session = session
        self._api = api.rstrip("/")
        self._token = token

    def releases_url(self, repository: str) -> str:
        return f"{self._api}/repos/{quote(repository)}/releases?per_page={_PER_PAGE}"

    def recent_assets(self, repository: str, *, afresh: bool) -> list[Asset]:
        """Of the newest releases. An old answer stands in for a failure, which is itself remembered for a while."""
        store, key = self._session.store("releases"), self._session.settings.rewrite(self.releases_url(repository))
        kept = store.get(key) or {"until": 0, "assets": None}
        if afresh or kept["until"] < time.time():
            try:
                assets = map(vars, self.assets(repository, _RECENT_PAGES))
                rows = [each | {key: each[key].isoformat() for key in _MOMENTS} for each in assets]
                kept = {"until": time.time() + _BELIEVED_SECONDS, "assets": rows}
            except Unreachable as error:
                if kept["assets"] is None and error.problems[0].fixes:
                    raise  # The user may act on it at once.
                kept |= {"until": time.time() + FRESH_SECONDS, "failure": str(error)}
            store.put(key, kept)
        if kept["assets"] is None:
            raise Unreachable(kept["failure"])
        return [Asset(**row | {key: _moment(row[key]) for key in _MOMENTS}) for row in kept["assets"]]

    def assets(self, repository: str, pages: int | None = None) -> list[Asset]:
        try:
            releases = (release for page in islice(self._pages(repository), pages) for release in page)
            return [asset for release in releases for asset in _assets_of(release)]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Unreachable(f"the answer for {repository} is not a list of releases") from error

    def _pages(self, repository: str) -> Iterator[Any]:
        url = self.releases_url(repository)
        hosts = {host_of(url), host_of(self._session.settings.rewrite(url))}
        for _ in range(_MAX_PAGES):
            headers = self._headers(url)
            try:
                response = self._session.http.get(url, headers=headers)
            except HttpError as error:
                raise _explained(error, with_token="Authorization" in headers) from error
            yield response.json()
            if "next" not in response.links:
                return
            url = response.links["next"]["url"]
            if host_of(url) not in hosts:
                raise Unreachable(f"its next page is on another host, {host_of(url)}, and was not read")
        raise Unreachable(f"{repository} has more than {_MAX_PAGES} pages of releases")

    def _headers(self, url: str) -> dict[str, str]:
        """The token goes to the API itself and never to a mirror. requests drops it on a redirect elsewhere."""
        headers = {"Accept": "application/vnd.github+json"}
        if self._token and self._session.settings.rewrite(url).startswith(f"{self._api}/"):
            headers["Authorization"] = f"Bearer {self._token}"
        return headers


def _assets_of(release: dict[str, Any]) -> Iterator[Asset]:
    if release.get("draft"):
        return
    for asset in release["assets"]:
        if asset.get("state", "uploaded") == "uploaded":
            algorithm, _, digest = (asset.get("digest") or "").partition(":")
            uploaded = _moment(asset["created_at"])
            yield Asset(
                tag=str(release["tag_name"]),
                name=str(asset["name"]),
                size=int(asset["size"]),
                sha256=bytes.fromhex(digest).hex() if algorithm == "sha256" and len(digest) == 64 else None,
                uploaded=uploaded,
                released=_moment(release["published_at"]) if release.get("published_at") else uploaded,
            )


def _moment(text: str) -> datetime:
    return datetime.fromisoformat(text[:19]).replace(tzinfo=timezone.utc)


def _explained(error: HttpError, *, with_token: bool) -> Unreachable:
    headers = {name.lower(): value for name, value in error.headers.items()}
    if error.code == 401 and with_token:
        return Unreachable("GitHub rejected the token", fix="renew or unset GITHUB_TOKEN and GH_TOKEN")
    is_spent = headers.get("x-ratelimit-remaining") == "0"
    if error.code != 429 and not (error.code == 403 and (is_spent or "retry-after" in headers)):
        return Unreachable(str(error))
    until = ""
    if headers.get("retry-after", "").isdigit():
        until = f" for {headers['retry-after']} seconds"
    elif headers.get("x-ratelimit-reset", "").isdigit():
        until = f" until {datetime.fromtimestamp(int(headers['x-ratelimit-reset']), timezone.utc):%H:%M} UTC"
    fix = "try again then" if with_token else "set GITHUB_TOKEN, which raises it from 60 to 5,000 requests an hour"
    return Unreachable(f"GitHub's rate limit is used up{until}", fix=fix)
