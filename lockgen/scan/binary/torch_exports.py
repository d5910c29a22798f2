"""Reads what one torch build exports, from its wheel or its installed libraries."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

from lockgen.scan.binary.elf import Elf, MalformedElf, read_elf, read_elf_file

# Those that `import torch` loads. A wheel also holds test libraries and plug-ins, which nothing can count on.
TORCH_LIBRARY = re.compile(r"lib(c10|torch)(_(cpu|cuda|cuda_cu|cuda_cpp|hip|xpu|python|nvshmem))?\.so")
_CHUNK = 1 << 20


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


def exports_of_files(paths: Iterable[Path]) -> frozenset[str]:
    return _united([read_elf_file(path) for path in paths])


def _united(libraries: list[Elf | None]) -> frozenset[str]:
    if not any(libraries):
        raise MalformedElf("it holds none of torch's libraries")
    return frozenset().union(*(library.exports for library in libraries if library))
