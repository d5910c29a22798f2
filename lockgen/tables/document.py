"""A TOML file, with errors that name the file, the line and the field."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any, TypeVar

import tomli

from lockgen.model.errors import BadInput
from lockgen.model.urls import public_text
from lockgen.tables.schema import Digits, FieldError, FieldPath, Unrecognised, structure

T = TypeVar("T")


class Document:
    """By default a decimal number is kept as it was typed, since `python = 3.10` does not mean 3.1.

    `fix` is for a file that people do not edit: it replaces advice on how to write a value.
    """

    def __init__(
        self, text: str, file: Path | str, *, fix: str | None = None, decimal: Callable[[str], Any] = Digits
    ) -> None:
        self.text, self.file, self._fix = text.removeprefix("\ufeff"), file, fix
        self._root: FieldPath = ()
        try:
            self.data = tomli.loads(self.text, parse_float=decimal)
        except tomli.TOMLDecodeError as error:
            advice = fix or _syntax_advice("".join(self.text.split("\n")[error.lineno - 1 : error.lineno]))
            raise BadInput(f"not valid TOML: {error.msg}", fix=advice, file=file, line=error.lineno) from None
        except (RecursionError, ValueError) as error:
            raise BadInput(f"not valid TOML: {error}", fix=fix, file=file) from None

    def within(self, *path: str) -> "Document":
        """One of its tables, read as if it were the whole file."""
        inner = copy(self)
        any_table: Any = Mapping[str, Any]
        for depth, key in enumerate(path, 1):
            with self.at(*path[:depth]):
                inner.data = structure(any_table, inner.data.get(key, {}))
        inner._root = path
        return inner

    def read(self, kind: type[T]) -> T:
        with self.at():
            return structure(kind, self.data)

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Turns a FieldError about the table at this path into BadInput."""
        try:
            yield
        except FieldError as error:
            error.path = (*self._root, *path, *error.path)
            fix = error.fix if isinstance(error, Unrecognised) else self._fix or error.fix
            line = line_of(self.text, error.path, error.item)
            raise BadInput(str(error), fix=fix, file=self.file, line=line) from None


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


def line_of(source: str, path: FieldPath, item: str | None = None) -> int | None:
    """The line that sets a field, or as much of its path as can be found; in a list, the line of the item."""
    lines = source.split("\n")
    table: FieldPath = ()
    rows: dict[str, int] = {}
    found, depth = None, 0
    for number, line in enumerate(lines):
        if header := re.match(r"\s*\[+([^\]]+)\]", line):
            first, *rest = _key_path(header[1]) or ("",)
            if not rest and line.lstrip().startswith("[["):
                rows[first] = rows.get(first, -1) + 1
            here = table = (first, rows[first], *rest) if first in rows else (first, *rest)
        elif assignment := re.match(r"""\s*((?:[\w.-]|"[^"=]*")+)\s*=(?!=)""", line):
            here = table + _key_path(assignment[1])
        else:
            continue
        shared = min(len(here), len(path))
        if here[:shared] == path[:shared] and shared > depth:
            found, depth = number, shared
    if found is None:
        return None
    word = re.escape(item or "")
    written = re.compile(rf"""(["']){word}\1|(?:^|[{{,])\s*{word}\s*=(?!=)""")
    later = range(found, len(lines)) if item else ()
    holding = (number for number in later if written.search(lines[number]) and lines[number].lstrip()[:1] != "#")
    return next(holding, found) + 1


def _key_path(dotted: str) -> tuple[str, ...]:
    return tuple(part.strip("\"'") for part in re.findall(r""""[^"]*"|'[^']*'|[^.\s]+""", dotted))
