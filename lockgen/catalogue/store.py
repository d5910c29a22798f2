"""Reads catalogue files, and lays later rows over earlier ones."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

from packaging.utils import canonicalize_name

from lockgen.catalogue import library_rows, log_rows, plan_rows, rows, source_rows
from lockgen.catalogue.schema import Name
from lockgen.model.build import TORCH
from lockgen.model.errors import BadInput, did_you_mean
from lockgen.tables.document import Document
from lockgen.tables.schema import FieldError, MissingKey, structure, structure_fields

KINDS = rows.KINDS | plan_rows.KINDS | log_rows.KINDS | library_rows.KINDS | source_rows.KINDS
SHIPPED = Path(__file__).with_name("data")
WHEELS_FOLDER = "wheels"
MAX_FILE_BYTES = 16 * 2**20
KEY_DEFAULTS = {"platform": "linux-64", "versions": ""}

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class WrittenRow:
    """A row as it was written, and where."""

    kind: str
    table: Mapping[str, Any]
    document: Document
    position: int

    @property
    def package(self) -> str | None:
        if self.kind in ("torch", "variant"):
            return TORCH
        name = self.table.get("name" if self.kind == "package" else "package")
        return canonicalize_name(name) if name else None

    @property
    def key(self) -> tuple[Any, ...]:
        row_type, names = KINDS[self.kind]
        given = {name: self.table.get(name, KEY_DEFAULTS.get(name)) for name in names}
        return tuple(structure_fields(row_type, given).values())

    def blamed(self) -> AbstractContextManager[None]:
        return self.document.at(self.kind, self.position)


class Store:
    def __init__(self, extra: Sequence[Path]) -> None:
        self.paths = (SHIPPED, *extra)

    @property
    def stamp(self) -> list[tuple[str, int]]:
        """Changes when a file does."""
        folders = (each for path in self.paths for each in (path, path / WHEELS_FOLDER))
        return [(str(file), file.stat().st_mtime_ns) for each in folders for file in _files_at(each)]

    def entries(self, kind: str) -> list[WrittenRow]:
        return self._by_kind[kind]

    def rows(self, kind: str, row_type: type[R]) -> list[R]:
        """One row for each key. One that says it is complete replaces the earlier ones."""
        grouped: dict[tuple[Any, ...], list[WrittenRow]] = {}
        for entry in self.entries(kind):
            earlier = [] if entry.table.get("complete") else grouped.get(entry.key, [])
            grouped[entry.key] = [*earlier, entry]
        return [merged(row_type, entries) for entries in grouped.values()]

    def wheel_entries(self, package: str) -> list[WrittenRow]:
        """These are most of the data, so a folder keeps them apart, in wheels/PACKAGE.toml, until they are needed."""
        found: list[WrittenRow] = []
        for path, files in zip(self.paths, self._files, strict=True):
            for forgotten, entries in files:
                if package in forgotten:
                    found.clear()
                found += [entry for entry in entries if entry.kind == "wheel" and entry.package == package]
            if (apart := path / WHEELS_FOLDER / f"{package}.toml").is_file():
                found += [entry for entry in _read(apart)[1] if entry.kind == "wheel"]
        return found

    @cached_property
    def _files(self) -> list[list[tuple[tuple[str, ...], list[WrittenRow]]]]:
        return [[_read(file) for file in _files_at(path)] for path in self.paths]

    @cached_property
    def _by_kind(self) -> dict[str, list[WrittenRow]]:
        kept: list[WrittenRow] = []
        for files in self._files:
            for forgotten, entries in files:
                if forgotten:
                    kept = [entry for entry in kept if entry.package not in forgotten]
                kept += entries
        return {kind: [entry for entry in kept if entry.kind == kind] for kind in KINDS}


def merged(row_type: type[R], entries: Sequence[WrittenRow]) -> R:
    table: Mapping[str, Any] = {}
    for entry in entries:
        table = _overlay(table, entry.table)
    with entries[-1].blamed():
        return structure(row_type, table)


def _overlay(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(under)
    for key, value in over.items():
        below = result.get(key)
        result[key] = _overlay(below, value) if isinstance(below, dict) and isinstance(value, dict) else value
    return result


def _files_at(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for file in path.glob("*.toml") if not file.name.startswith("."))
    # The user's folder need not exist yet; a file that was named must.
    return [path] if path.suffix or path.exists() else []


def _read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"a catalogue file may have {MAX_FILE_BYTES // 2**20} MB at most", file=file)
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"cannot read this catalogue file: {error.strerror}", file=file) from None
    except UnicodeDecodeError:
        raise BadInput("this catalogue file is not UTF-8 text", fix="save it as UTF-8", file=file) from None


def _read(file: Path) -> tuple[tuple[str, ...], list[WrittenRow]]:
    """The packages whose earlier rows the file drops, and its own rows."""
    return _parse_shipped(file) if SHIPPED in file.parents else _parse(file)


@cache
def _parse_shipped(file: Path) -> tuple[tuple[str, ...], list[WrittenRow]]:
    """Once for a program that calls the API many times."""
    return _parse(file)


def _parse(file: Path) -> tuple[tuple[str, ...], list[WrittenRow]]:
    document = Document(_read_text(file), file, decimal=float)
    entries = []
    with document.at():
        forgotten = structure(tuple[Name, ...], document.data.pop("forget", []), ("forget",))
        for kind, tables in document.data.items():
            if kind not in KINDS:
                fix = did_you_mean(kind, [*KINDS, "forget"]) or f"the kinds are {', '.join(KINDS)}"
                raise FieldError("not a kind of catalogue row", fix, (kind,))
            if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
                raise FieldError("must be a list of rows", f"start each row with [[{kind}]]", (kind,))
            entries += [WrittenRow(kind, table, document, position) for position, table in enumerate(tables)]
    if SHIPPED not in file.parents:
        for entry in entries:
            _check(entry)
    return forgotten, entries


def _check(entry: WrittenRow) -> None:
    row_type, key = KINDS[entry.kind]
    with entry.blamed():
        given = structure_fields(row_type, entry.table)
        for name in (*key, *(["files"] if entry.kind == "wheel" else [])):
            if name not in given and name not in KEY_DEFAULTS:
                raise MissingKey(name)
        for file in given.get("files", ()):
            if canonicalize_name(file.name.partition("-")[0]) != given["package"]:
                raise FieldError(f"{file.name} is not a wheel of {given['package']}", None, ("files",), file.name)
