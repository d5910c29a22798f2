"""The dynamic tables of an ELF file. Nothing is ever loaded."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

from lockgen.model.symbols import TORCH_SYMBOL

MAGIC = b"\x7fELF"
TORCH_NAMES = re.compile(TORCH_SYMBOL.encode())
ALL_NAMES = re.compile(rb"[^\0]")
SYMBOL = struct.Struct("<IBxH16x")
"""Of an Elf64_Sym: the name's offset, the binding and type, and the section."""

_MACHINES = ("EM_X86_64", "EM_AARCH64")
_SHARED_OBJECT = re.compile(r"\.so(\.\d+)*$")
_DT_NEEDED, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 14, 15, 29
_STB_LOCAL, _STB_GLOBAL = 0, 1
_EXTENT = struct.Struct("<4xI16xQQ")
"""Of an Elf64_Shdr: the type, offset and size. Only the few headers that matter are parsed in full."""
_WITHOUT_BYTES = (0, 8)  # SHT_NULL, SHT_NOBITS
_DYNAMIC_TABLES = (6, 11, 0x6FFFFFFD, 0x6FFFFFFE)  # SHT_DYNAMIC, SHT_DYNSYM, SHT_GNU_verdef, SHT_GNU_verneed
_LARGEST_TABLE = 256 << 20


class MalformedElf(Exception):
    """Its text completes "the file could not be read"."""


@dataclass(frozen=True)
class Elf:
    size: int
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    versions: frozenset[str] = frozenset()
    """The symbol versions that it requires, such as GLIBC_2.32."""
    defined_versions: frozenset[str] = frozenset()
    imports: frozenset[str] = frozenset()
    """Strong undefined symbols. A weak one may stay unresolved."""
    exports: frozenset[str] = frozenset()


def is_shared_object(path: str) -> bool:
    return ".so" in path and _SHARED_OBJECT.search(path) is not None


def read_elf_file(path: Path, names: re.Pattern[bytes] | None = TORCH_NAMES) -> Elf | None:
    try:
        with path.open("rb") as stream:
            return read_elf(stream, names)
    except OSError as error:
        raise MalformedElf((error.strerror or str(error)).lower()) from error


def read_elf(stream: IO[bytes], names: re.Pattern[bytes] | None = TORCH_NAMES) -> Elf | None:
    """Keeps the symbols that `names` matches. None for what this loader never sees: a GPU's or another CPU's code."""
    from elftools.common.exceptions import ELFError
    from elftools.construct import ConstructError

    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    start = stream.read(256)
    if not start.startswith(MAGIC):
        if re.search(rb"\b(?:INPUT|GROUP) ?\(|GNU ld script", start):
            return None
        raise MalformedElf("it is not an ELF file" if start else "it is empty")
    try:
        header = _structs().Elf_Ehdr.parse(start)
        kind = header.e_ident
        if header.e_machine not in _MACHINES or (kind.EI_CLASS, kind.EI_DATA) != ("ELFCLASS64", "ELFDATA2LSB"):
            return None
        return _Tables(header, stream, size).read(names)
    except (ELFError, ConstructError, struct.error, IndexError, ValueError, OverflowError, OSError) as error:
        raise MalformedElf("it is truncated or malformed") from error


def section_extent(stream: IO[bytes], name: str) -> tuple[int, int] | None:
    """The offset and size of a section, in a file that `read_elf` takes."""
    from elftools.construct import ConstructError

    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    try:
        header = _structs().Elf_Ehdr.parse(stream.read(256))
        return _Tables(header, stream, size).extent(name, header.e_shstrndx)
    except (ConstructError, struct.error, IndexError, ValueError) as error:
        raise MalformedElf("it is truncated or malformed") from error


@cache
def _structs() -> Any:
    """pyelftools' `ELFFile` builds these anew for every file, which costs more than all the reading."""
    from elftools.elf.structs import ELFStructs

    structs = ELFStructs(little_endian=True, elfclass=64)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs


def split_symbols(table: bytes, strings: bytes, names: re.Pattern[bytes]) -> tuple[frozenset[str], frozenset[str]]:
    """Imports and exports. pyelftools takes seconds over the table of libtorch_cpu."""
    imports, exports = [], []
    for offset, info, section in SYMBOL.iter_unpack(table):
        if names.match(strings, offset):
            if section and info >> 4 != _STB_LOCAL:
                exports.append(string_at(strings, offset))
            elif not section and info >> 4 == _STB_GLOBAL:
                imports.append(string_at(strings, offset))
    return frozenset(imports), frozenset(exports)


def string_at(strings: bytes, offset: int) -> str:
    return strings[offset : strings.index(0, offset)].decode(errors="replace")


class _Tables:
    def __init__(self, header: Any, stream: IO[bytes], size: int) -> None:
        self._stream, self._size = stream, size
        step = header.e_shentsize
        table = self._bytes(header.e_shoff, step * header.e_shnum)
        self._sections = [table[at : at + step] for at in range(0, len(table), step or 1)]
        extents = [_EXTENT.unpack_from(section) for section in self._sections]
        if any(offset + length > size for kind, offset, length in extents if kind not in _WITHOUT_BYTES):
            raise MalformedElf("it is truncated")
        wanted = (raw for raw, (kind, _, _) in zip(self._sections, extents, strict=True) if kind in _DYNAMIC_TABLES)
        self._by_type = {section.sh_type: section for section in map(_structs().Elf_Shdr.parse, wanted)}

    def read(self, names: re.Pattern[bytes] | None) -> Elf | None:
        if not self._sections:
            raise MalformedElf("it has no section headers")
        if "SHT_DYNSYM" not in self._by_type:
            return None
        table = _structs().Elf_Shdr.parse(self._sections[self._by_type["SHT_DYNSYM"].sh_link])
        strings = self._bytes(table.sh_offset, table.sh_size)
        entries = list(struct.iter_unpack("<qQ", self._section("SHT_DYNAMIC")))

        def tagged(wanted: int) -> list[str]:
            return [string_at(strings, value) for tag, value in entries if tag == wanted]

        nothing: frozenset[str] = frozenset()
        imports, exports = split_symbols(self._section("SHT_DYNSYM"), strings, names) if names else (nothing, nothing)
        return Elf(
            size=self._size,
            soname=next(iter(tagged(_DT_SONAME)), None),
            needed=tuple(tagged(_DT_NEEDED)),
            rpath=tuple(folder for path in tagged(_DT_RPATH) for folder in path.split(":")),
            runpath=tuple(folder for path in tagged(_DT_RUNPATH) for folder in path.split(":")),
            versions=frozenset(string_at(strings, name) for name in self._required_versions()),
            defined_versions=frozenset(string_at(strings, name) for name in self._defined_versions()),
            imports=imports,
            exports=exports,
        )

    def extent(self, name: str, names_section: int) -> tuple[int, int] | None:
        names = self._bytes(*_EXTENT.unpack_from(self._sections[names_section])[1:])
        named = (raw for raw in self._sections if string_at(names, int.from_bytes(raw[:4], "little")) == name)
        return next((_EXTENT.unpack_from(raw)[1:] for raw in named), None)

    def _required_versions(self) -> Iterator[int]:
        table = self._section("SHT_GNU_verneed")
        for library in _chain(table, 0, link=12):
            (first,) = struct.unpack_from("<I", table, library + 8)
            for version in _chain(table, library + first, link=12):
                yield struct.unpack_from("<I", table, version + 8)[0]

    def _defined_versions(self) -> Iterator[int]:
        table = self._section("SHT_GNU_verdef")
        for version in _chain(table, 0, link=16):
            (first,) = struct.unpack_from("<I", table, version + 12)
            yield struct.unpack_from("<I", table, version + first)[0]

    def _section(self, kind: str) -> bytes:
        section = self._by_type.get(kind)
        return self._bytes(section.sh_offset, section.sh_size) if section else b""

    def _bytes(self, offset: int, size: int) -> bytes:
        if offset + size > self._size:
            raise MalformedElf("it is truncated")
        if size > _LARGEST_TABLE:
            raise MalformedElf("a table in it is impossibly large")
        self._stream.seek(offset)
        return self._stream.read(size)


def _chain(table: bytes, offset: int, link: int) -> Iterator[int]:
    """The offsets of records that each hold, at `link`, the distance to the next."""
    while table:
        yield offset
        (step,) = struct.unpack_from("<I", table, offset + link)
        if not step:
            return
        offset += step
