"""The two sources of a torch's symbols: the shipped index, and its own libraries."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from packaging.version import Version

from lockgen.scan.binary.export_index import shipped_index


@dataclass(frozen=True)
class IndexedExports:
    release: Version

    def missing(self, symbols: frozenset[str]) -> list[str] | None:
        return shipped_index().missing(self.release, symbols)

    def releases_with(self, symbols: frozenset[str]) -> list[Version]:
        return shipped_index().releases_with(symbols)


class ReadExports:
    """Read once, and only if some extension asks."""

    def __init__(self, read: Callable[[], frozenset[str] | None]) -> None:
        self._read: Callable[[], frozenset[str] | None] | None = read
        self._names: frozenset[str] | None = None
        self._lock = threading.Lock()

    def missing(self, symbols: frozenset[str]) -> list[str] | None:
        with self._lock:
            if self._read:
                self._names, self._read = self._read(), None
        return None if self._names is None else sorted(symbols - self._names)

    def releases_with(self, symbols: frozenset[str]) -> list[Version]:
        return shipped_index().releases_with(symbols)
