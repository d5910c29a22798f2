"""What one run of lockgen shares: settings, the catalogue, connections and scratch space."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from lockgen.model.progress import Progress
from lockgen.runtime.once import Once
from lockgen.runtime.settings import Settings, load_settings
from lockgen.runtime.store import Store

if TYPE_CHECKING:
    from lockgen.backends.uv.process import Uv
    from lockgen.catalogue.catalogue import Catalogue
    from lockgen.indexes.simple import Index
    from lockgen.runtime.http import Http

T = TypeVar("T")


class Session:
    """Each part is made, and its library imported, on first use."""

    def __init__(self, settings: Settings, progress: Progress | None = None) -> None:
        self.settings = settings
        self.progress = progress or Progress()
        self._made = Once()

    @classmethod
    def open(
        cls, *, registries_only: bool = False, mirrors: Sequence[str] = (), progress: Progress | None = None
    ) -> "Session":
        return cls(load_settings(registries_only=registries_only, mirrors=mirrors), progress)

    def close(self) -> None:
        if "scratch" in self._made:
            shutil.rmtree(self.scratch, ignore_errors=True)

    def once(self, key: str, make: Callable[[], T]) -> T:
        """The result of `make`, computed once per session however many threads ask."""
        return self._made.get(key, make)

    @property
    def catalogue(self) -> "Catalogue":
        from lockgen.catalogue.catalogue import load_catalogue

        return self.once("catalogue", lambda: load_catalogue(self.settings.catalogues))

    @property
    def http(self) -> "Http":
        from lockgen.runtime.http import Http

        return self.once("http", lambda: Http(self.settings, self.progress, lambda: self.uv.index_url))

    @property
    def index(self) -> "Index":
        from lockgen.indexes.simple import Index

        return self.once("index", lambda: Index(self, self.uv.index_url))

    @property
    def uv(self) -> "Uv":
        from lockgen.backends.uv.process import Uv

        return self.once("uv", lambda: Uv(self))

    @property
    def scratch(self) -> Path:
        """A private folder that goes when the session does."""

        def make() -> Path:
            folder = Path(tempfile.mkdtemp(prefix="lockgen-"))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            return folder

        return self.once("scratch", make)

    def store(self, name: str) -> Store:
        return Store(self.settings.cache_dir / name)

    def writable_cache(self, name: str) -> Path:
        """A folder of the cache or, where the cache is read-only, of the scratch space."""
        folder = self.settings.cache_dir / name
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not os.access(nearest, os.W_OK):
            folder = self.scratch / "cache" / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder
