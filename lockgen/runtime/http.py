"""Every request that lockgen makes itself: mirrors, the firewall switch, retries and hash checks."""

import hashlib
import io
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeVar
from urllib.parse import unquote, urlsplit

from lockgen import __version__
from lockgen.model.errors import Undecided, Unreachable
from lockgen.model.problem import Code, Problem
from lockgen.model.progress import Advance, Progress
from lockgen.model.urls import host_of, redact
from lockgen.runtime.files import replacing
from lockgen.runtime.pip_settings import certificate_file, proxy_variables
from lockgen.runtime.ranged import RangedFile
from lockgen.runtime.settings import Settings

if TYPE_CHECKING:
    import requests

T = TypeVar("T")

_CONNECT_SECONDS = 5
_LONGEST_PAUSE = 30
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_CHUNK = 2**18
_UNENCODED = {"Accept-Encoding": "identity"}


class HttpError(Unreachable):
    """The server answered, with an error."""

    def __init__(self, url: str, code: int, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(f"{redact(url)} answered {code}")
        self.code = code
        self.headers = headers or {}


class HashMismatch(Undecided):
    def __init__(self, filename: str, expected: str, actual: str) -> None:
        message = f"{filename} has sha256 {actual}, not the expected {expected}; it was not used"
        super().__init__(Problem.plain(Code.HASH_MISMATCH, message, fix="check the mirror or source that served it"))


class _Interrupted(Unreachable):
    """A connection that failed, stalled or was cut."""


class Http:
    def __init__(self, settings: Settings, progress: Progress, index_url: Callable[[], str]) -> None:
        self._settings = settings
        self._progress = progress
        self._index_url = index_url
        self._registry_hosts: set[str] = set()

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

        return self._retrying(attempt)

    def probe(self, url: str) -> None:
        """Raise Unreachable, within seconds, unless `url` can be downloaded."""

        def attempt() -> None:
            with self._request(url, {"Range": "bytes=0-0"}, patience=_CONNECT_SECONDS):
                pass

        self._retrying(attempt, retry_silence=False)

    def download(self, url: str, dest: Path, *, sha256: str | None = None, advance: Advance | None = None) -> str:
        """Write `dest` whole or not at all, and return its sha256."""
        reported = 0

        def attempt() -> str:
            nonlocal reported
            digest = hashlib.sha256()
            with replacing(dest) as draft, draft.open("wb") as file, self._request(url, _UNENCODED) as response:
                for chunk in response.iter_content(_CHUNK):
                    file.write(chunk)
                    digest.update(chunk)
                    if advance and file.tell() > reported:
                        advance(file.tell() - reported)
                        reported = file.tell()
                if sha256 and digest.hexdigest() != sha256:
                    raise HashMismatch(dest.name, sha256, digest.hexdigest())
            return digest.hexdigest()

        return self._retrying(attempt)

    def open_ranged(self, url: str, size: int | None = None) -> IO[bytes]:
        """A seekable file that fetches only what is read."""
        mirrored = self._settings.rewrite(url)
        if mirrored.startswith("file:") and _local_path(mirrored).is_file():
            return _local_path(mirrored).open("rb")
        return io.BufferedReader(RangedFile(partial(self.read_range, url), size))

    def read_range(self, url: str, first: int, last: int) -> tuple[int, bytes, int]:
        """Where the answer starts, its bytes, and the size of the file. A server may send the whole."""
        response = self.get(url, headers={"Range": f"bytes={first}-{last}", **_UNENCODED})
        if response.status_code != 206:
            return 0, response.content, len(response.content)
        return first, response.content, int(response.headers["Content-Range"].rpartition("/")[2])

    @contextmanager
    def _request(
        self, url: str, headers: Mapping[str, str] | None, *, patience: float | None = None
    ) -> Iterator["requests.Response"]:
        import requests

        url = self.route(url)
        self._progress.debug(f"GET {redact(url)} {(headers or {}).get('Range', '')}")
        timeout = min(self._settings.timeout, patience or self._settings.timeout)
        timeouts = (min(timeout, _CONNECT_SECONDS), timeout)
        try:
            with (
                _local_response(url)
                if url.startswith("file:")
                else self._client.get(url, headers=headers, stream=True, timeout=timeouts, verify=self._verify)
            ) as response:
                if response.status_code >= 400:
                    raise HttpError(url, response.status_code, response.headers)
                yield response
        except requests.RequestException as error:
            raise _Interrupted(f"{host_of(url) or redact(url)} {_what_happened(error)}") from error

    def _retrying(self, attempt: Callable[[], T], *, retry_silence: bool = True) -> T:
        for tries in range(self._settings.retries):
            pause = 0.2 * 2**tries
            try:
                return attempt()
            except HttpError as error:
                asked = error.headers.get("Retry-After", "")
                pause = float(asked) if asked.isdigit() else pause
                if error.code not in _PASSING_STATUSES or pause > _LONGEST_PAUSE:
                    raise
            except _Interrupted:
                if not retry_silence and tries:
                    raise
            except HashMismatch:
                if tries:
                    raise
            time.sleep(pause)
        return attempt()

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


def _what_happened(error: "requests.RequestException") -> str:
    from requests import exceptions

    if isinstance(error, exceptions.SSLError):
        return "has a certificate that is not trusted (SSL_CERT_FILE names the trusted ones)"
    if isinstance(error, exceptions.ProxyError):
        return "cannot be reached through the proxy"
    if isinstance(error, exceptions.Timeout) or "timed out" in str(error):
        return "did not answer in time"
    if isinstance(error, exceptions.ChunkedEncodingError):
        return "cut the download short"
    return "cannot be reached"
