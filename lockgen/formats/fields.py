"""Typed access to a TOML file, with errors that name the file, the line and the field."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

import tomli
from packaging.version import Version

from lockgen.formats.safe import LINE, Shape
from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.urls import public_text

T = TypeVar("T")


def load_toml(text: str, file: Path | str, *, fix: str | None = None) -> "Fields":
    """A decimal number is kept as it was typed, since `python = 3.10` does not mean 3.1."""
    text = text.removeprefix("\ufeff")
    try:
        return Fields(tomli.loads(text, parse_float=_Digits), str(file), text, fix=fix)
    except tomli.TOMLDecodeError as error:
        line = "".join(text.split("\n")[error.lineno - 1 : error.lineno])
        advice = fix or _syntax_advice(line)
        raise BadInput(f"not valid TOML: {error.msg}", fix=advice, file=file, line=error.lineno) from None
    except (RecursionError, ValueError) as error:
        raise BadInput(f"not valid TOML: {error}", fix=fix, file=file) from None


class _Digits(str):
    """A decimal number's text."""


def _syntax_advice(line: str) -> str | None:
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return "resolve the merge conflict"
    if line.startswith("```"):
        return "remove the Markdown fence around the text"
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return 'use straight quotes (") in place of curly ones'
    if not line.replace("\t", "").rstrip("\r").isprintable():
        return "remove the invisible character on this line"
    if match := re.fullmatch(r"""\s*([\w-]+)\s*[=:]\s*([^"'\[{#\s][^"'#]*)(#.*)?""", line):
        return f'put text in quotes: {match[1]} = "{public_text(match[2].strip())}"'
    if re.match(r"""\s*(["']|[\w-]+\s*=\s*\[|[\w.-]+[<>=~!]=)""", line):
        return "put each item of a list in quotes, with a comma after it"
    return None


class Fields:
    """One table. Every getter checks the type, and an absent key gives None or an empty value."""

    def __init__(
        self, table: dict[str, Any], file: str, source: str = "", path: tuple[str, ...] = (), fix: str | None = None
    ) -> None:
        self.raw, self._file, self._source, self._path, self._fix = table, file, source, path, fix

    def __contains__(self, key: str) -> bool:
        return key in self.raw

    def error(self, key: str, problem: str, fix: str | None = None, *, item: str | None = None) -> BadInput:
        path = (*self._path, key)
        field = ".".join(part if part.isprintable() else repr(part) for part in path)
        message = public_text(f"{field}: {problem}")
        return BadInput(message, fix=fix or self._fix, file=self._file, line=line_of(self._source, path, item))

    def only(self, *keys: str, advice: dict[str, str] | None = None) -> "Fields":
        for key in self.raw:
            if key not in keys:
                fix = (advice or {}).get(key) or did_you_mean(key, keys) or f"the keys here are {', '.join(keys)}"
                raise self.error(key, "unknown key", fix)
        return self

    def need(self, key: str, value: T | None) -> T:
        if value is None:
            raise self.error(key, "missing")
        return value

    def text(self, key: str, shape: Shape = LINE) -> str | None:
        return self._fit(key, self.raw[key], shape) if key in self.raw else None

    def required(self, key: str, shape: Shape = LINE) -> str:
        return self.need(key, self.text(key, shape))

    def texts(self, key: str, shape: Shape = LINE) -> tuple[str, ...]:
        return tuple(self._fit(key, item, shape) for item in self._list(key))

    def parsed(self, key: str, parse: Callable[[str], T]) -> T | None:
        return self._parse(key, self.raw[key], parse) if key in self.raw else None

    def each_parsed(self, key: str, parse: Callable[[str], T]) -> tuple[T, ...]:
        return tuple(self._parse(key, item, parse) for item in self._list(key))

    def version(self, key: str) -> Version | None:
        return self.parsed(key, Version)

    def flag(self, key: str) -> bool | None:
        value = self.raw.get(key)
        if value is not None and not isinstance(value, bool):
            raise self.error(key, "must be true or false")
        return value

    def number(self, key: str) -> int | None:
        value = self.raw.get(key)
        if value is not None and (type(value) is not int or value < 0):
            raise self.error(key, "must be a whole number")
        return value

    def choice(self, key: str, choices: Iterable[T]) -> T:
        for choice in choices:
            if choice == self.raw.get(key):
                return choice
        raise self.error(key, f"must be one of {', '.join(map(str, choices))}")

    def table(self, key: str) -> "Fields":
        return self._table(key, self.raw.get(key, {}))

    def keys(self, shape: Shape = LINE) -> Iterator[str]:
        return (self._fit(key, key, shape) for key in self.raw)

    def tables(self, shape: Shape = LINE) -> Iterator[tuple[str, "Fields"]]:
        return ((key, self.table(key)) for key in self.keys(shape))

    def rows(self, key: str) -> list["Fields"]:
        return [self._table(key, item) for item in self._list(key)]

    def _table(self, key: str, value: object) -> "Fields":
        if not isinstance(value, dict):
            raise self.error(key, "must be a table", self._fix or f"write [{'.'.join((*self._path, key))}] on a line")
        return Fields(value, self._file, self._source, (*self._path, key), self._fix)

    def _list(self, key: str) -> list[object]:
        value = self.raw.get(key, [])
        if not isinstance(value, list):
            items = "..." if isinstance(value, dict) else public_text(f'"{value}"')
            raise self.error(key, "must be a list", self._fix or f"write {key} = [{items}]")
        return value

    def _as_text(self, key: str, value: object) -> str:
        if isinstance(value, date):
            return value.isoformat()
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise self.error(key, "must be text in quotes")
        return str(value)

    def _fit(self, key: str, value: object, shape: Shape) -> str:
        text = self._as_text(key, value)
        if not shape.fits(text):
            raise self.error(key, f"{text[:100]!r} is not {shape.what}", item=text)
        return text

    def _parse(self, key: str, value: object, parse: Callable[[str], T]) -> T:
        text = self._as_text(key, value)
        try:
            return parse(text)
        except BadInput as error:
            raise self.error(key, error.problems[0].message, error.problems[0].fix, item=text) from None
        except ValueError as error:
            raise self.error(key, str(error)[:200], item=text) from None


def line_of(source: str, path: tuple[str, ...], item: str | None = None) -> int | None:
    """The line that sets a field, or as much of its path as can be found; in a list, the line of the item."""
    lines = source.split("\n")
    table: tuple[str, ...] = ()
    found, depth = None, 0
    for number, line in enumerate(lines):
        if header := re.match(r"\s*\[+([^\]]+)\]", line):
            here = table = _key_path(header[1])
        elif assignment := re.match(r"""\s*((?:[\w.-]|"[^"=]*")+)\s*=(?!=)""", line):
            here = table + _key_path(assignment[1])
        else:
            continue
        shared = min(len(here), len(path))
        if here[:shared] == path[:shared] and shared > depth:
            found, depth = number, shared
    if found is None:
        return None
    quoted = (f'"{item}"', f"'{item}'") if item else ()
    holding = (
        number
        for number in range(found, len(lines))
        if any(text in lines[number] for text in quoted) and not lines[number].lstrip().startswith("#")
    )
    return next(holding, found) + 1


def _key_path(dotted: str) -> tuple[str, ...]:
    return tuple(part.strip("\"'") for part in re.findall(r""""[^"]*"|'[^']*'|[^.\s]+""", dotted))
