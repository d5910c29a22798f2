"""A wheel, read by byte range: its directory once, then only the members asked for."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lockgen.runtime.once import Once
from lockgen.scan.imports.files import Files, UnreadableFiles

Fetch = Callable[[int, int], bytes]
"""The bytes from the first to the last offset, both included, or the whole file. Called from several threads."""

_BLOCK = 2**16
_GAP_BLOCKS = 4
_REQUEST_BLOCKS = 64
_HEADER_ROOM = 1024
_INSTALLED_AT_ROOT = re.compile(r"^[^/]+\.data/(?:pure|plat)lib/")


class WheelFiles(Files):
    def __init__(self, fetch: Fetch, size: int, sha256: str | None = None) -> None:
        self._file = _Blocks(fetch, size)
        self.key = sha256
        # Before Python 3.12, `cached_property` would let only one thread open any wheel at a time.
        self._made = Once()

    @classmethod
    def local(cls, path: Path, sha256: str | None = None) -> "WheelFiles":
        def fetch(first: int, last: int) -> bytes:
            with path.open("rb") as file:
                file.seek(first)
                return file.read(last - first + 1)

        return cls(fetch, path.stat().st_size, sha256)

    def paths(self) -> Collection[str]:
        return self.members.keys()

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        members = [self.members[path] for path in paths]
        self._file.load((m.header_offset, m.header_offset + m.compress_size + _HEADER_ROOM) for m in members)
        try:
            return {path: self._zip.read(member) for path, member in zip(paths, members, strict=True)}
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise UnreadableFiles(f"the wheel is damaged: {error}") from error

    @property
    def members(self) -> dict[str, zipfile.ZipInfo]:
        """By the path that each is installed at."""
        return self._made.get("members", lambda: {_installed_at(each.filename): each for each in self._zip.infolist()})

    @property
    def _zip(self) -> zipfile.ZipFile:
        return self._made.get("zip", self._open)

    def _open(self) -> zipfile.ZipFile:
        self._file.load([(max(0, self._file.size - _BLOCK), self._file.size)])
        try:
            return zipfile.ZipFile(self._file)
        except zipfile.BadZipFile as error:
            raise UnreadableFiles(f"the wheel is damaged: {error}") from error


def _installed_at(path: str) -> str:
    return _INSTALLED_AT_ROOT.sub("", path) if ".data/" in path else path


class _Blocks(io.RawIOBase):
    """A remote file that keeps the blocks it has fetched, so that a member's neighbours come free."""

    def __init__(self, fetch: Fetch, size: int) -> None:
        self._fetch, self.size = fetch, size
        self._blocks: dict[int, bytes] = {}
        self._position = 0

    def load(self, spans: Iterable[tuple[int, int]]) -> None:
        wanted = {n for start, end in spans for n in range(start // _BLOCK, (min(end, self.size) - 1) // _BLOCK + 1)}
        runs: list[list[int]] = []
        for number in sorted(n for n in wanted if n not in self._blocks):
            if runs and number - runs[-1][1] <= _GAP_BLOCKS and number - runs[-1][0] < _REQUEST_BLOCKS:
                runs[-1][1] = number
            else:
                runs.append([number, number])
        if len(runs) == 1:
            self._load_run(runs[0])
        elif runs:
            with ThreadPoolExecutor(6) as pool:
                list(pool.map(self._load_run, runs))

    def _load_run(self, run: list[int]) -> None:
        start, end = run[0] * _BLOCK, min((run[1] + 1) * _BLOCK, self.size)
        data = self._fetch(start, end - 1)
        if len(data) == self.size:
            start = 0
        elif len(data) != end - start:
            raise UnreadableFiles(f"asked for {end - start} bytes of the wheel, and got {len(data)}")
        self._blocks.update({(start + at) // _BLOCK: data[at : at + _BLOCK] for at in range(0, len(data), _BLOCK)})

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self.size if size < 0 else min(start + size, self.size)
        if end <= start:
            return b""
        numbers = range(start // _BLOCK, (end - 1) // _BLOCK + 1)
        if not all(map(self._blocks.__contains__, numbers)):
            self.load([(start, end)])
        self._position = end
        return b"".join(self._blocks[n][max(0, start - n * _BLOCK) : end - n * _BLOCK] for n in numbers)
