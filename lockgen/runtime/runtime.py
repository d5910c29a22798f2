"""What one run of lockgen shares below the level of packages: settings, connections, the cache, scratch space."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from lockgen.model.progress import Progress
from lockgen.model.urls import host_of, without_credentials
from lockgen.runtime.once import Once
from lockgen.runtime.settings import Settings
from lockgen.runtime.store import JsonStore

if TYPE_CHECKING:
    from lockgen.runtime.http import Http

T = TypeVar("T")

OWN_MARK = ".made-by-lockgen"
FRESH_SECONDS = 600
"""How long a listing of an index is believed."""


class Runtime:
    """Each part is made, and its library imported, on first use."""

    def __init__(self, settings: Settings, progress: Progress | None = None) -> None:
        self.settings = settings
        self.progress = progress or Progress()
        self._made = Once()
        self.upgrading: frozenset[str] | None = frozenset()
        """Packages that are being upgraded. None for all."""

    def asks_again(self, name: str) -> bool:
        """Whether what an earlier run heard of this package is too old, however recent."""
        return self.upgrading is None or name in self.upgrading

    def close(self) -> None:
        if "scratch" in self._made:
            shutil.rmtree(self.scratch, ignore_errors=True)

    def once(self, key: str, make: Callable[[], T]) -> T:
        """The result of `make`, computed once per run however many threads ask."""
        return self._made.get(key, make)

    @property
    def http(self) -> "Http":
        from lockgen.runtime.http import Http

        return self.once(
            "http", lambda: Http(self.settings, self.progress, lambda: self.index_url, lambda: self.scratch)
        )

    @property
    def index_url(self) -> str:
        """The default index, before mirrors. It may hold credentials."""
        from lockgen.runtime.default_index import default_index_url

        return self.once("index URL", lambda: default_index_url(self.writable_cache("uv")))

    @property
    def public_index_url(self) -> str:
        """The default index after mirrors, without credentials."""
        return without_credentials(self.settings.rewrite(self.index_url + "/")).rstrip("/")

    def with_login(self, url: str, index_url: str | None = None) -> str:
        """Files on an index's own host need its credentials, which are never stored. By default, the default index."""
        index = self.settings.rewrite(f"{index_url or self.index_url}/")
        is_its_own = "@" in index and host_of(url) == host_of(index)
        return url.replace(host_of(url), index.split("/")[2], 1) if is_its_own else url

    @property
    def scratch(self) -> Path:
        """A private folder that goes when the run ends."""

        def make() -> Path:
            folder = Path(tempfile.mkdtemp(prefix="lockgen-"))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            return folder

        return self.once("scratch", make)

    def store(self, name: str) -> JsonStore:
        return JsonStore(self.settings.cache_dir / name)

    def writable_cache(self, name: str) -> Path:
        """A folder of the cache or, where the cache is read-only, of the scratch space."""
        folder = self.settings.cache_dir / name
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not os.access(nearest, os.W_OK):
            folder = self.scratch / "cache" / name
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        if is_new and name == "uv":
            (folder / OWN_MARK).touch()
        return folder
