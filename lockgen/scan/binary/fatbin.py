"""Which GPUs a library has code for, from the headers of its fatbins. No payload is read, so compression is no bar."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from packaging.version import Version

from lockgen.model.gpu_code import Fatbin, GpuCode, Scope
from lockgen.scan.binary.elf import MalformedElf, section_extent

# NVIDIA does not document the layout. The tests compare it with what nvcc was asked for, and with cuobjdump.
_FATBIN = struct.Struct("<I2xHQ")
"""The magic number, and the sizes of this header and of the entries."""
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ8xQ")
"""The kind, the sizes of header and payload, the minor and major version, the architecture, flags, the full size."""
_MAGIC = 0xBA55ED50
_PTX, _MACHINE_CODE = 1, 2
_SCOPES: dict[int, Scope] = {0: "", 1: "a", 2: "f"}
_SCOPE_SHIFT = 20
_ALIGNMENT = 8
_NVCC_DEFAULTS = ({52}, {75})
_LEAST_PTX = 8192
"""Less may be only the declarations of a file with no kernel."""


def read_fatbins_of(path: Path) -> frozenset[Fatbin] | None:
    """None where that cannot be told."""
    try:
        with path.open("rb", buffering=0) as stream:
            return read_fatbins(stream)
    except OSError:
        return None


def read_fatbins(stream: IO[bytes]) -> frozenset[Fatbin] | None:
    """None for a layout that is not understood, since a part of the list would look like missing kernels."""
    try:
        extent = section_extent(stream, ".nv_fatbin")
        found = frozenset(filter(None, _fatbins(stream, *extent) if extent else ()))
    except (MalformedElf, struct.error, KeyError, ValueError):
        return None
    return frozenset(fatbin for fatbin in found if not _is_for_no_gpu(fatbin)) or found


def _is_for_no_gpu(fatbin: Fatbin) -> bool:
    """What nvcc makes when it is given no architecture. Beside others, it is from a file of host code."""
    return any(code.ptx for code in fatbin) and {code.arch for code in fatbin} in _NVCC_DEFAULTS


def _fatbins(stream: IO[bytes], start: int, size: int) -> Iterator[Fatbin]:
    stream.seek(start)
    while (at := stream.tell()) + _FATBIN.size <= start + size:
        if not any(first := stream.read(_ALIGNMENT)) and first:
            continue
        magic, header, length = _FATBIN.unpack(first + stream.read(_FATBIN.size - _ALIGNMENT))
        end = at + header + length
        if magic != _MAGIC or header != _FATBIN.size or end > start + size:
            raise ValueError("not a fatbin")
        yield _entries(stream, end)
        stream.seek((start - end) % _ALIGNMENT, io.SEEK_CUR)


def _entries(stream: IO[bytes], end: int) -> Fatbin:
    found, is_slight = set(), False
    while (at := stream.tell()) < end:
        kind, header, payload, minor, major, arch, flags, full_size = _ENTRY.unpack(stream.read(_ENTRY.size))
        if header < _ENTRY.size or at + header + payload > end:
            raise ValueError("not an entry")
        if kind in (_PTX, _MACHINE_CODE):
            ptx = Version(f"{major}.{minor}") if kind == _PTX else None
            found.add(GpuCode(arch, _SCOPES[flags >> _SCOPE_SHIFT & 3], ptx))
            is_slight |= kind == _PTX and (full_size or payload) < _LEAST_PTX
        stream.seek(at + header + payload)
    return frozenset(() if is_slight else found)
