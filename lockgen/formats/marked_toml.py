"""Lines of lockgen's own in someone else's TOML file. Nothing else in it changes, not even a line end.

Each line carries the mark itself. A marked block would not do, since `uv add` puts a teammate's entry wherever its
table is. tomlkit is not used, because it lays out again the arrays that it edits.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli

from lockgen.formats import toml_text
from lockgen.model.errors import BadInput
from lockgen.tables.document import Document

MARK = "# lockgen-managed"
Key = tuple[str, ...]
Item = tuple[object, str]
"""A value, and the reason to write beside it."""

_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}'
    r"|'''.*?'{3,5}"
    r'|"(?:\\.|[^"\\])*"'
    r"|'[^']*'|#[^\r\n]*|\n|[\[\]{}=,]|[^\s\[\]{}=,#\"'\ufeff]+",
    re.DOTALL,
)


@dataclass(frozen=True)
class _Statement:
    table: Key
    key: Key
    """Empty for a header."""
    value: tuple[re.Match[str], ...]
    """Its tokens, less comments and line ends."""
    end: int
    """Past its last line."""

    @property
    def path(self) -> Key:
        return self.table + self.key


def _statements(text: str) -> Iterator[_Statement]:
    table: Key = ()
    tokens: list[re.Match[str]] = []
    depth = 0
    for token in _TOKEN.finditer(text + "\n"):
        if token[0] != "\n" and token[0][0] != "#":
            tokens.append(token)
            depth += (token[0] in "[{") - (token[0] in "]}")
        elif token[0] == "\n" and tokens and not depth:
            words = [each[0] for each in tokens]
            if words[0] == "[":
                table = _key("".join(word for word in words if word not in "[]"))
                yield _Statement(table, (), (), token.end())
            else:
                sign = words.index("=")
                yield _Statement(table, _key("".join(words[:sign])), tuple(tokens[sign + 1 :]), token.end())
            tokens = []


def _key(dotted: str) -> Key:
    nested, parts = tomli.loads(f"{dotted} = 0"), []
    while nested:
        ((part, nested),) = nested.items()
        parts.append(part)
    return tuple(parts)


def _dotted(key: Key) -> str:
    return ".".join(map(toml_text.key, key))


def _line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def without_marked(text: str, file: Path) -> str:
    """A header stays once someone else has put a key under it, and an array once someone has added an item."""
    Document(text, file)
    marked = {_line_start(text, token.start()) for token in _TOKEN.finditer(text) if token[0].startswith(MARK)}
    if not marked:
        return text
    header = None
    for statement in _statements(text):
        if not statement.key:
            header = _line_start(text, statement.end - 1)
            continue
        lines = [_line_start(text, token.start()) for token in statement.value]
        if not marked.issuperset(lines):
            marked -= {lines[0], lines[-1], header}
    kept: list[str] = []
    for line in re.finditer(r"[^\n]*\n|[^\n]+", text):
        if line.start() not in marked:
            kept.append(line[0])
        elif line[0].startswith("[") and kept and not kept[-1].strip():
            kept.pop()
    Document(rest := "".join(kept), file, fix=f"put each line that ends in `{MARK}` back as it was, or delete them all")
    return rest


class MarkedToml:
    """Adds to a valid document. With `mark` empty, what is added is the user's."""

    def __init__(self, text: str, file: Path, mark: str = MARK) -> None:
        self.text, self._file, self._mark = text, file, mark
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def get(self, path: Key) -> Any:
        found: Any = Document(self.text, self._file).data
        for part in path:
            found = found.get(part) if isinstance(found, dict) else None
        return found

    def put(self, path: Key, value: object, reason: str = "") -> None:
        """In place of the value that is there."""
        if found := self._statement(path):
            self._splice(found.value[0].start(), found.value[-1].end(), toml_text.value(value))
        else:
            self._add_key(path, [(toml_text.value(value), reason)])

    def start_table(self, path: Key, reason: str) -> None:
        self._append(path, [(f"[{_dotted(path)}]  # {reason}", "")])

    def extend(self, path: Key, items: Sequence[Item]) -> None:
        lines = [(f"    {toml_text.value(value)},", reason) for value, reason in items]
        if not lines:
            return
        if not (found := self._statement(path)):
            self._add_key(path, [("[", ""), *lines, ("]", "")])
            return
        opener, *inner, closer = found.value if found.value[1:] else (*found.value, *found.value)
        if opener[0] != "[":
            raise self._unwritable(path, "write it as a list")
        last, text, added = (inner or [opener])[-1], self.text, self._lines(lines)
        if "\n" in text[last.end() : closer.start()] and last[0] in "[,":
            self._splice(start := _line_start(text, closer.start()), start, added)
        elif inner and "\n" in text[opener.end() : inner[0].start()]:
            self._splice(start := text.index("\n", opener.end()) + 1, start, added)
        else:
            starts_line = "\n" in text[last.end() : closer.start()]
            start = _line_start(text, closer.start()) if starts_line else closer.start()
            text = text[:start] + ("" if starts_line else self._newline) + added + text[start:]
            self.text = text[: last.end()] + ("" if last[0] in "[," else ",") + text[last.end() :]

    def append_table(self, path: Key, table: Mapping[str, object], reason: str = "") -> None:
        """To an array of tables."""
        if self._statement(path):
            self.extend(path, [(table, reason)])
        else:
            lines = "".join(toml_text.assignment(key, item) for key, item in table.items()).split("\n")[:-1]
            self._append(path, [(f"[[{_dotted(path)}]]", reason), *((line, "") for line in lines)])

    def _statement(self, path: Key) -> _Statement | None:
        return next((each for each in _statements(self.text) if each.key and each.path == path), None)

    def _add_key(self, path: Key, lines: list[tuple[str, str]]) -> None:
        """Under its table's header, or beside the dotted keys that make that table, or under a new header."""
        self._end_line()
        parent, statements = path[:-1], list(_statements(self.text))
        beside = [
            each
            for each in statements
            if each.table == parent or (len(each.table) < len(parent) and each.path[:-1][: len(parent)] == parent)
        ]
        table = beside[-1].table if beside else parent
        lines[0] = (f"{_dotted(path[len(table) :])} = {lines[0][0]}", lines[0][1])
        if beside:
            self._splice(beside[-1].end, beside[-1].end, self._lines(lines))
        elif parent:
            self._append(path, [(f"[{_dotted(parent)}]", ""), *lines])
        else:
            self._splice(start := int(self.text.startswith("\ufeff")), start, self._lines(lines))

    def _append(self, path: Key, lines: list[tuple[str, str]]) -> None:
        inline = (each.path for each in _statements(self.text) if each.key and path[: len(each.path)] == each.path)
        if closed := next(inline, None):
            raise self._unwritable(closed, f"write it as a table, [{_dotted(closed)}], with a line for each key")
        self._end_line()
        self.text += self._newline + self._lines(lines)

    def _end_line(self) -> None:
        if self.text and not self.text.endswith("\n"):
            self.text += self._newline

    def _lines(self, lines: Sequence[tuple[str, str]]) -> str:
        def marked(line: str, reason: str) -> str:
            printable = "".join(filter(str.isprintable, reason))
            return f"{line}  {self._mark}{': ' * bool(reason)}{printable}" if self._mark else line

        return "".join(marked(*line) + self._newline for line in lines)

    def _splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]

    def _unwritable(self, path: Key, fix: str) -> BadInput:
        return BadInput(f"lockgen has to add to {_dotted(path)}, and cannot as it is written", fix=fix, file=self._file)
