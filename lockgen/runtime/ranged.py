"""A remote file that `zipfile` can seek in."""

import io
from collections.abc import Callable
from typing import Any

Fetch = Callable[[int, int], tuple[int, bytes, int]]
"""Given the first and last byte wanted: where the answer starts, its bytes, and the size of the file.
`Http.read_range` gives just that range, even from a server that knows none."""

_FIRST_WINDOW = 2**17
_LARGEST_WINDOW = 2**24


class RangedFile(io.RawIOBase):
    """Asks for explicit ranges only, since the public hosts refuse suffix ones. Reading on doubles the window."""

    def __init__(self, fetch: Fetch, size: int | None) -> None:
        self._fetch = fetch
        self._start, self._window = 0, b""
        self._position = 0
        if size is None:
            self._start, self._window, size = fetch(0, 0)
        self._size = size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        end = self._start + len(self._window)
        if not self._start <= self._position < end:
            length = max(len(buffer), _FIRST_WINDOW, 2 * len(self._window) if self._position == end else 0)
            length = min(length, _LARGEST_WINDOW)
            # Near the end, read backwards too: a zip's directory and metadata lie there.
            first = max(0, min(self._position, self._size - length))
            self._start, self._window, _ = self._fetch(first, min(first + length, self._size) - 1)
        offset = self._position - self._start
        chunk = self._window[offset : offset + len(buffer)]
        buffer[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)
