"""Reads a large ELF file's symbols from its first megabytes, to spare downloading its kernels.

The headers that locate the tables lie at the file's end. GNU ld, however, writes the hash table, the symbols and their
names one after another at the start. A guess at that layout is accepted only if the names hash to the table's values.
"""

import re
import struct
from typing import IO

from lockgen.scan.binary.elf import MAGIC, SYMBOL, TORCH_NAMES, Elf, split_symbols, string_at

_LIMIT = 48 << 20
_STEP = 1 << 17
_MACHINES = (62, 183)  # EM_X86_64, EM_AARCH64
_PT_INTERP, _PT_NOTE = 3, 4
_LIBRARY = re.compile(rb"(?<=\0)[\w+.-]{1,200}\.so[.\d]{0,20}(?=\0)")
_VERSION = re.compile(rb"(?<=\0)(?:GLIBC|GLIBCXX|CXXABI)_[.\d]+(?=\0)")


class _OtherLayout(Exception):
    pass


class Head:
    """The start of a stream, read as far as it is asked for."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source = source
        self.data = bytearray()

    def take(self, offset: int, size: int) -> bytes:
        if offset + size > _LIMIT:
            raise _OtherLayout
        while len(self.data) < offset + size:
            if not (chunk := self._source.read(_STEP)):
                raise _OtherLayout
            self.data += chunk
        return bytes(self.data[offset : offset + size])

    def numbers(self, offset: int, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.take(offset, struct.calcsize(layout)))


def read_head(head: Head, size: int) -> Elf | None:
    """None where the file is laid out otherwise, as after patchelf, gold or lld."""
    try:
        if head.take(0, 6) != MAGIC + b"\x02\x01" or head.numbers(18, "<H")[0] not in _MACHINES:
            return None
        hashes = _after_notes(head)
        buckets, chains, bloom = head.numbers(hashes, "<3I")
    except _OtherLayout:
        return None
    behind_old_style_table = _aligned(hashes + 4 * (2 + buckets + chains))
    for start in (hashes, behind_old_style_table) if bloom.bit_count() == 1 else (behind_old_style_table,):
        try:
            table, strings = _tables(head, start)
            imports, exports = split_symbols(table, strings, TORCH_NAMES)
        except (_OtherLayout, ValueError):
            continue
        return Elf(
            size=size,
            needed=tuple(name.decode() for name in _LIBRARY.findall(strings)),
            versions=frozenset(name.decode() for name in _VERSION.findall(strings)),
            imports=imports,
            exports=exports,
        )
    return None


def _aligned(offset: int) -> int:
    return (offset + 7) & ~7


def _after_notes(head: Head) -> int:
    (table,), (step, count) = head.numbers(32, "<Q"), head.numbers(54, "<2H")
    if table > 4096:
        raise _OtherLayout
    end = table + step * count
    segments = [head.numbers(table + index * step, "<I4xQ16xQ") for index in range(count)]
    for kind, offset, size in sorted(segments, key=lambda segment: segment[1]):
        if kind in (_PT_INTERP, _PT_NOTE) and offset <= _aligned(end):
            end = max(end, offset + size)
    return _aligned(end)


def _tables(head: Head, start: int) -> tuple[bytes, bytes]:
    """The symbols and strings that follow a .gnu.hash at `start`."""
    buckets, first_hashed, bloom = head.numbers(start, "<3I")
    if not buckets or bloom.bit_count() != 1:
        raise _OtherLayout
    buckets_at = start + 16 + 8 * bloom
    last = max(head.numbers(buckets_at, f"<{buckets}I"))
    if last < first_hashed:
        raise _OtherLayout
    chain_at = buckets_at + 4 * (buckets - first_hashed)
    while not (last_hash := head.numbers(chain_at + 4 * last, "<I")[0]) & 1:
        last += 1

    table_at = _aligned(chain_at + 4 * (last + 1))
    table = head.take(table_at, SYMBOL.size * (last + 1))
    offsets = [offset for offset, _, _ in SYMBOL.iter_unpack(table)]
    length = max(offsets)
    # The names of libraries and versions follow those of symbols; the next section starts with zeros.
    while (end := head.take(table_at + len(table) + length, 1024).find(b"\0\0")) < 0:
        length += 1023
    strings = head.take(table_at + len(table), length + end + 1)
    if strings[0] != 0 or _gnu_hash(string_at(strings, offsets[-1])) | 1 != last_hash:
        raise _OtherLayout
    return table, strings


def _gnu_hash(name: str) -> int:
    value = 5381
    for byte in name.encode():
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value
