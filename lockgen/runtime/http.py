"""Every request that lockgen makes itself: mirrors, the firewall switch, retries and hash checks."""

import io
import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from lockgen import __version__
from lockgen.model.errors import Undecided, Unreachable
from lockgen.model.problem import Code, Problem
from lockgen.model.progress import Advance, Progress
from lockgen.model.urls import host_of, redact
from lockgen.runtime.logins import Logins
from lockgen.runtime.partial import Part, arriving
from lockgen.runtime.pip_settings import certificate_file, proxy_variables
from lockgen.runtime.ranged import RangedFile
from lockgen.runtime.retries import HttpError, Interrupted, Retries
from lockgen.runtime.settings import Settings, twin_of

if TYPE_CHECKING:
    import requests

__all__ = ["HashMismatch", "Http", "HttpError", "WebPage"]

_CONNECT_SECONDS = 5
_CHUNK = 2**18
_UNENCODED = {"Accept-Encoding": "identity"}


class HashMismatch(Undecided):
    def __init__(self, filename: str, expected: str, actual: str) -> None:
        message = f"{filename} has sha256 {actual}, not the expected {expected}; it was not used"
        super().__init__(Problem.plain(Code.HASH_MISMATCH, message, fix="check the mirror or source that served it"))


class WebPage(Unreachable):
    """A server answered 200 with a page for people."""

    def __init__(self, url: str, wanted: str) -> None:
        super().__init__(
            f"{host_of(url) or redact(url)} answered with a web page, such as a sign-in page, in place of {wanted}",
            fix="check its URL, sign in to the network or proxy, or put the server's login in ~/.netrc",
        )


class _NoRanges(Exception):
    pass


class Http:
    def __init__(
        self, settings: Settings, progress: Progress, index_url: Callable[[], str], scratch: Callable[[], Path]
    ) -> None:
        self._scratch = scratch
        self._settings = settings
        self._progress = progress
        self._index_url = index_url
        self._registry_hosts: set[str] = set()
        self.logins = Logins()
        self._retries = Retries(settings.retries, progress)
        self._failed_twins: set[str] = set()
        self._copies: dict[str, Path] = {}
        """Of files whose servers give no byte ranges."""
        self._copying: dict[str, threading.Lock] = {}

    def trust(self, url: str) -> None:
        """Count this host as a registry: the index keeps its files there."""
        self._registry_hosts.add(host_of(url))

    def permits(self, url: str) -> bool:
        """Whether `url`, as it is before mirrors, may be contacted."""
        if not self._settings.registries_only or self._settings.rewrite(url) != url or url.startswith("file:"):
            return True
        mirrors = {host_of(replacement) for _, replacement in self._settings.mirrors}
        return host_of(url) in self._registry_hosts | mirrors or host_of(url) == host_of(self._index_url())

    def route(self, url: str) -> str:
        """The URL to contact for `url`. Raises Unreachable if that is not permitted."""
        if not self.permits(url):
            raise Unreachable(
                f"{host_of(url)} is not a registry, and lockgen is set to contact registries only",
                fix=f"--mirror {urlsplit(url).scheme}://{host_of(url)}=URL",
            )
        return self._settings.rewrite(url)

    def get(self, url: str, *, headers: Mapping[str, str] | None = None) -> "requests.Response":
        """The whole answer. Raises HttpError for an error status, and Unreachable for no answer."""

        def attempt() -> "requests.Response":
            with self._request(url, headers) as response:
                response.content  # noqa: B018  (reads the body while a cut can still be retried)
                return response

        return self._retries.run(attempt)

    def probe(self, url: str) -> None:
        """Raise Unreachable, within seconds, unless `url` can be downloaded."""

        def attempt() -> None:
            with self._request(url, {"Range": "bytes=0-0"}, patience=self._connect_seconds):
                pass

        self._retries.run(attempt, silent_tries=1)

    def download(self, url: str, dest: Path, *, sha256: str | None = None, advance: Advance | None = None) -> str:
        """Write `dest` whole or not at all, and return its sha256. A cut download goes on where it stopped: with
        `sha256`, even in a later run."""
        reported = 0

        def report(size: int) -> None:
            nonlocal reported
            if advance and size > reported:
                advance(size - reported)
            reported = max(reported, size)

        with arriving(dest, lasting=bool(sha256)) as part:
            for is_last in (False, True):
                if part.sha256 != sha256:
                    attempt = partial(self._fill, url, part, report, is_checked=bool(sha256))
                    self._retries.run(attempt, done=lambda: part.size)
                if (actual := part.sha256) == (sha256 or actual):
                    break
                part.clear()
                if is_last or not self._settings.retries:
                    raise HashMismatch(dest.name, str(sha256), actual)
        return actual

    def open_ranged(self, url: str, size: int | None = None) -> IO[bytes]:
        """A seekable file that fetches only what is read."""
        mirrored = self._settings.rewrite(url)
        if mirrored.startswith("file:") and _local_path(mirrored).is_file():
            return _local_path(mirrored).open("rb")
        return io.BufferedReader(RangedFile(partial(self.read_range, url), size))

    def read_range(self, url: str, first: int, last: int) -> tuple[int, bytes, int]:
        """Where the answer starts, its bytes, and the size of the file. From a server that gives no ranges, the file
        is downloaded once, to disk."""

        def attempt() -> tuple[int, bytes, int]:
            with self._request(url, {"Range": f"bytes={first}-{last}", **_UNENCODED}) as response:
                start, size = _range_of(response)
                if start != first or size is None:
                    raise _NoRanges
                return first, response.content, size

        copy = self._copies.get(url)
        if (mirrored := self._settings.rewrite(url)).startswith("file:") and _local_path(mirrored).is_file():
            copy = _local_path(mirrored)
        try:
            if copy is None:
                return self._retries.run(attempt)
        except _NoRanges:
            copy = self._copy_of(url)
        with copy.open("rb") as file:
            file.seek(first)
            return first, file.read(last - first + 1), copy.stat().st_size

    def _copy_of(self, url: str) -> Path:
        with self._copying.setdefault(url, threading.Lock()):
            if url not in self._copies:
                copy = Path(tempfile.mkdtemp(dir=self._scratch())) / "whole"
                title = f"Downloading {_filename(url)}, since its server gives no byte ranges"
                with self._progress.task(title, in_bytes=True) as advance:
                    self.download(url, copy, advance=advance)
                self._copies[url] = copy
        return self._copies[url]

    def _fill(self, url: str, part: Part, report: Callable[[int], None], *, is_checked: bool) -> None:
        headers = dict(_UNENCODED)
        # With neither a hash nor a validator, the two halves could be of different files.
        if part.size and (is_checked or part.validator):
            headers |= {"Range": f"bytes={part.size}-"} | ({"If-Range": part.validator} if part.validator else {})
        elif copy := self._copies.get(url):
            url = copy.as_uri()
        try:
            with self._request(url, headers) as response:
                start, size = _range_of(response)
                if start is None:
                    part.clear()
                    part.validator = _validator(response)
                elif start != part.size:
                    part.clear()
                    raise Interrupted(f"{host_of(response.url)} sent other bytes than were asked for")
                # Raw, since some servers call a .tar.gz gzip-encoded, and its hash is that of the packed bytes.
                while chunk := response.raw.read(_CHUNK):
                    if not part.size and chunk.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
                        raise WebPage(response.url, _filename(url))
                    part.append(chunk)
                    report(part.size)
                if size and part.size < size:
                    raise Interrupted(f"{host_of(response.url)} cut the download short")
        except HttpError as error:
            if error.code != 416 or "Range" not in headers:
                raise
            part.clear()
            self._fill(url, part, report, is_checked=is_checked)

    @contextmanager
    def _request(
        self, url: str, headers: Mapping[str, str] | None, *, patience: float | None = None
    ) -> Iterator["requests.Response"]:
        twin = twin_of(url)
        if twin and host_of(url) in self._failed_twins:
            url, twin = twin, None
        try:
            response = self._send(url, headers, patience)
        except Unreachable:
            if not (twin and self.permits(twin)) or self._settings.rewrite(twin) == self._settings.rewrite(url):
                raise
            response = self._send(twin, headers, patience)
            self._failed_twins.add(host_of(url))
        with self._explaining(response.url), response:
            yield response

    def _send(self, url: str, headers: Mapping[str, str] | None, patience: float | None) -> "requests.Response":
        url = self.route(url)
        self._retries.wait_for(url)
        self._progress.debug(f"GET {redact(url)} {(headers or {}).get('Range', '')}")
        timeouts = (self._connect_seconds, patience or self._settings.timeout)
        with self._explaining(url):
            if url.startswith("file:"):
                response = _local_response(url)
            else:
                response = self._client.get(
                    url, auth=self.logins.auth(url), headers=headers, stream=True, timeout=timeouts, verify=self._verify
                )
        if response.status_code >= 400:
            response.close()
            raise HttpError(url, response.status_code, response.headers)
        return response

    @contextmanager
    def _explaining(self, url: str) -> Iterator[None]:
        import requests
        import urllib3

        try:
            yield
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            is_slow = isinstance(error, requests.Timeout) or "timed out" in str(error)
            what = "did not answer in time" if is_slow else _what_happened(error)
            fix = f"if it is only slow, set LOCKGEN_TIMEOUT={max(self._settings.timeout * 10, 60):.0f}"
            raise Interrupted(f"{host_of(url) or redact(url)} {what}", fix=fix if is_slow else None) from error

    @property
    def _connect_seconds(self) -> float:
        """Short, so that a firewall is found quickly, but it grows with the user's timeout."""
        timeout = self._settings.timeout
        return min(timeout, max(_CONNECT_SECONDS, timeout / 6))

    @cached_property
    def _verify(self) -> str | bool:
        return certificate_file() or True

    @cached_property
    def _client(self) -> "requests.Session":
        import requests

        from lockgen.runtime.tls import SharedTrustAdapter

        client = requests.Session()
        client.headers["User-Agent"] = f"lockgen/{__version__}"
        client.proxies = {name.removesuffix("_PROXY").lower(): proxy for name, proxy in proxy_variables().items()}
        client.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=32))
        client.mount("https://", SharedTrustAdapter(pool_maxsize=32))
        return client


def _range_of(response: "requests.Response") -> tuple[int | None, int | None]:
    """Where a partial answer starts, and the size of the whole file, as far as it says."""
    told = re.fullmatch(r"bytes (\d+)-\d+/(\d+)?\*?", response.headers.get("Content-Range", ""))
    if response.status_code == 206 and told:
        return int(told[1]), int(told[2]) if told[2] else None
    length = response.headers.get("Content-Length", "")
    return None, int(length) if length.isdecimal() else None


def _validator(response: "requests.Response") -> str | None:
    etag = response.headers.get("ETag", "")
    return etag if etag.startswith('"') else response.headers.get("Last-Modified")


def _filename(url: str) -> str:
    return unquote(urlsplit(url).path).rpartition("/")[2]


def _local_path(url: str) -> Path:
    return Path(unquote(urlsplit(url).path))


def _local_response(url: str) -> "requests.Response":
    """A folder can be a mirror or an index."""
    import requests

    path = _local_path(url)
    response = requests.Response()
    response.url = url
    if path.is_dir():
        path /= "index.html"
        response.headers["Content-Type"] = "text/html"
    response.status_code = 200 if path.is_file() else 404
    response.raw = path.open("rb") if path.is_file() else io.BytesIO()
    return response


def _what_happened(error: Exception) -> str:
    from requests import exceptions
    from urllib3.exceptions import ProtocolError

    if isinstance(error, exceptions.SSLError):
        return "has a certificate that is not trusted (SSL_CERT_FILE names the trusted ones)"
    if isinstance(error, exceptions.ProxyError):
        return "cannot be reached through the proxy"
    if isinstance(error, exceptions.ChunkedEncodingError | ProtocolError):
        return "cut the download short"
    return "cannot be reached"
