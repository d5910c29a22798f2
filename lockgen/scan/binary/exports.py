"""The two sources of a torch's symbols: the shipped index, and its own libraries."""

import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

from packaging.version import Version

from lockgen.scan.binary.elf import Elf, MalformedElf, read_elf, read_elf_file
from lockgen.scan.binary.export_index import shipped_index

# Those that `import torch` loads. A wheel also holds test libraries and plug-ins, which nothing can count on.
# Before 1.2, ATen was in caffe2's.
TORCH_LIBRARY = re.compile(r"lib((c10|torch)(_(cpu|cuda|cuda_cu|cuda_cpp|hip|xpu|python|nvshmem))?|caffe2(_gpu)?)\.so")
_CHUNK = 1 << 20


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


def exports_of_wheel(wheel: ZipFile) -> frozenset[str]:
    """Streams nearly all of it: patchelf has moved the string tables to the end of each library."""
    libraries = []
    for member in sorted(wheel.infolist(), key=lambda member: member.header_offset):
        path = PurePosixPath(member.filename)
        if path.parent.as_posix() == "torch/lib" and TORCH_LIBRARY.fullmatch(path.name):
            with wheel.open(member) as source, tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(source, copy, _CHUNK)
                libraries.append(read_elf(copy))
    return _united(libraries)


def exports_of_files(paths: Iterable[Path]) -> frozenset[str] | None:
    try:
        return _united([read_elf_file(path) for path in paths])
    except MalformedElf:
        return None


def _united(libraries: list[Elf | None]) -> frozenset[str]:
    if not any(libraries):
        raise MalformedElf("it holds none of torch's libraries")
    return frozenset().union(*(library.exports for library in libraries if library))
