"""Word expansion: quotes, variables, substitutions, braces, splitting and globs."""

import glob
import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from lockgen.plans import limits
from lockgen.plans.replay_log import ReplayLog
from lockgen.plans.shell.arithmetic import calculate
from lockgen.plans.shell.state import ShellState
from lockgen.plans.words import UNSET, Place, Text, is_known, markers_in
from lockgen.plans.workspace import HOME, PlanWorkspace

_CLOSERS = {"(": ")", "{": "}", '"': '"', "'": "'", "`": "`"}
_ORDINARY = re.compile(r"""[^\\'"$`]+""")
_BRACES = re.compile(r"(?<![$\\])\{([^{}\s'\",]*(?:,[^{}\s'\",]*)+|\d{1,9}\.\.\d{1,9})\}")
_NAME = re.compile(r"[A-Za-z_]\w*|\d{1,9}|[@*#?$!-]", re.ASCII)
_FORM = re.compile(
    rf"(?P<prefix>[#!](?=\w))?(?P<name>{_NAME.pattern})(?:\[(?P<index>[^\]]*)\])?"
    r"(?P<operator>:?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|:)?(?P<rest>.*)",
    re.DOTALL | re.ASCII,
)
_LONGEST_MATCHED = 300
"""Patterns are tried on every substring."""
_BREAK = ("", False)
Piece = tuple[str, bool]
"""Text, and whether it is safe from splitting and globbing."""


def closing(text: str, start: int) -> int:
    """The index of what closes the bracket or quote at `start`, or the end of the text."""
    open_ones, index = [text[start]], start + 1
    while index < len(text):
        character, inside = text[index], open_ones[-1]
        if character == "\\" and inside != "'":
            index += 1
        elif character == _CLOSERS[inside]:
            open_ones.pop()
            if not open_ones:
                return index
        elif inside == '"':
            if character in "({" and text[index - 1] == "$":
                open_ones.append(character)
        elif inside in "({" and (character in "\"'`" or character == inside):
            open_ones.append(character)
        index += 1
    return len(text)


@dataclass
class Expander:
    state: ShellState
    log: ReplayLog
    workspace: PlanWorkspace
    place: Place
    substitute: Callable[[str], str]
    """Gives the output of a command."""

    def fields(self, raw: str) -> list[str]:
        return [field for word in self._braces(raw) for field in self._split(self._pieces(word))]

    def text(self, raw: str, *, quoted: bool = False) -> str:
        """With no splitting, as in an assignment or, if `quoted`, a here-document."""
        return "".join(" " if piece is _BREAK else piece[0] for piece in self._pieces(raw, quoted=quoted))

    def pattern(self, raw: str, escape: Callable[[str], str] = glob.escape) -> str:
        return "".join(escape(text) if safe else text for text, safe in self._pieces(raw))

    def _braces(self, raw: str) -> list[str]:
        match = _BRACES.search(raw) if "{" in raw and not any(quote in raw for quote in "\"'(`") else None
        if not match:
            return [raw]
        first, dots, last = match[1].partition("..")
        if dots and first.isdigit() and last.isdigit():
            options = [str(number) for number in range(int(first), int(last) + 1)[: limits.LOOP_TURNS.most + 1]]
        else:
            options = match[1].split(",")
        tails = self._braces(raw[match.end() :])
        limits.VALUE.check(len(options) * len(tails) * len(raw), self.place)
        return [raw[: match.start()] + option + tail for option in options for tail in tails]

    def _split(self, pieces: list[Piece]) -> list[str]:
        words: list[list[Piece]] = [[]]
        for text, safe in pieces:
            if safe:
                words[-1].append((text, True))
                continue
            for index, part in enumerate(["", ""] if (text, safe) == _BREAK else re.split(r"[ \t\n]+", text)):
                if index:
                    words.append([])
                if part:
                    words[-1].append((part, False))
        return [field for word in words if word for field in self._glob(word)]

    def _glob(self, word: list[Piece]) -> list[str]:
        plain = "".join(text for text, _ in word)
        if "://" not in plain and any(not safe and ("*" in text or "?" in text) for text, safe in word):
            pattern = "".join(glob.escape(text) if safe else text for text, safe in word)
            return self.workspace.glob(self.state.cwd, pattern) or [plain]
        return [plain]

    def _pieces(self, raw: str, *, quoted: bool = False) -> list[Piece]:
        pieces: list[Piece] = []
        index = size = 0
        if not quoted and (raw == "~" or raw.startswith("~/")):
            pieces, index = [(self.state.get("HOME") or HOME, True)], 1
        while index < len(raw):
            more, index = self._next(raw, index, quoted)
            pieces += more
            size += sum(len(text) + 1 for text, _ in more)
            limits.VALUE.check(size, self.place)
        return pieces

    def _next(self, raw: str, index: int, quoted: bool) -> tuple[list[Piece], int]:
        character, following = raw[index], raw[index + 1 : index + 2]
        if not quoted and character in "<>" and following == "(":
            end = closing(raw, index + 1)
            return [(self._as_file(self.substitute(raw[index + 2 : end])), True)], end + 1
        if ordinary := _ORDINARY.match(raw, index):
            return [(ordinary[0], quoted)], ordinary.end()
        if character == "\\":
            if following == "\n":
                return [], index + 2
            return [("\\" + following if quoted and following not in '$`"\\' else following, True)], index + 2
        if character == "`":
            end = closing(raw, index)
            return _as_pieces([self.substitute(raw[index + 1 : end].replace("\\`", "`"))], quoted), end + 1
        if character == "$":
            return self._dollar(raw, index, quoted)
        if quoted:
            return [(character, True)], index + 1
        end = closing(raw, index)
        inner = raw[index + 1 : end]
        return self._pieces(inner, quoted=True) if character == '"' and inner else [(inner, True)], end + 1

    def _dollar(self, raw: str, index: int, quoted: bool) -> tuple[list[Piece], int]:
        following = raw[index + 1 : index + 2]
        if following == "(":
            end = closing(raw, index + 1)
            inner = raw[index + 2 : end]
            if inner.startswith("(") and closing(inner, 0) == len(inner) - 1:
                return [(self.number(inner[1:-1]), True)], end + 1
            return _as_pieces([self.substitute(inner)], quoted), end + 1
        if following == "{":
            end = closing(raw, index + 1)
            return _as_pieces(self._parameter(raw[index + 2 : end]), quoted), end + 1
        if following == "'" and not quoted:
            end = closing(raw, index + 1)
            return [(raw[index + 2 : end].replace("\\n", "\n").replace("\\t", "\t"), True)], end + 1
        if name := _NAME.match(raw, index + 1):
            short = name[0][0] if name[0].isdigit() else name[0]
            return _as_pieces(self._parameter(short), quoted), index + 1 + len(short)
        return [("$", True)], index + 1

    def number(self, expression: str) -> str:
        text = self.text(expression, quoted=True)
        named = (self.state.get(name) or "" for name in re.findall(r"\w+", text))
        unknown = self._unknown(text, *named)
        value = calculate(text, self.state, unknown) if is_known(text) else None
        return unknown if value is None else str(value)

    def _as_file(self, content: str) -> str:
        path = f"/dev/fd/{self.workspace.moment}"
        self.workspace.put(path, Text(content + "\n", self.place, exact=False))
        return path

    def _parameter(self, body: str) -> list[str]:
        """${name} and its operators."""
        form = _FORM.fullmatch(body)
        if not form or (form["rest"] and not form["operator"]):
            return [self._unknown()]
        name, index, operator = form["name"], form["index"], form["operator"] or ""
        many = name in ("@", "*") or index in ("@", "*")
        if form["prefix"] == "!":
            array = self.state.variables.get(name)
            if many and isinstance(array, dict):
                return list(array)
            name = self.state.get(name) or ""
        values = self._values(name, index) if is_known(name) else [self._unknown(name)]
        if operator.lstrip(":") in ("-", "=", "+", "?"):
            return self._defaulted(name, values, operator, form["rest"])
        if values is None:
            values = [] if many else [self._unset(name)]
        if form["prefix"] == "#":
            length = len(values) if many else len(values[0].replace(UNSET, ""))
            return [str(length) if is_known("".join(values).replace(UNSET, "")) else self._unknown(*values)]
        if operator == ":" and many:
            start = self._slice(form["rest"])
            return [self._unknown()] if start is None else (["", *values] if name == "@" else values)[start]
        values = [self._changed(value, operator, form["rest"]) for value in values] if operator else values
        return [" ".join(values)] if "*" in (name, index) else values

    def _unknown(self, *sources: str) -> str:
        return markers_in(*sources) + self.log.choices.marker(self.place)

    def _unset(self, name: str) -> str:
        own = name in self.state.own_names or (name.isdigit() and self.state.scopes)
        return "" if own or not self.state.inherits else UNSET

    def _values(self, name: str, index: str | None) -> list[str] | None:
        args = self.state.args
        if name in ("@", "*"):
            return list(args) or None
        if name.isdecimal() and len(name) < 10 and int(name):
            return args[int(name) - 1 : int(name)] or None
        if name == "#":
            return [str(len(args))]
        if name == "?":
            return [self._unknown() if self.state.status is None else str(self.state.status)]
        if name in ("$", "!", "-", "RANDOM", "UID", "EUID", "SECONDS"):
            return [self._unknown()]
        value = self.state.variables.get(name)
        if value is None:
            return None
        if isinstance(value, str):
            return [value] if index in (None, "@", "*", "0") or not is_known(value) else None
        if index in ("@", "*"):
            return list(value.values()) or None
        key = self.text(index or "0")
        key = key if key in value else self.number(key)
        return [value[key]] if key in value else None if is_known(key) else [key]

    def _defaulted(self, name: str, values: list[str] | None, operator: str, word: str) -> list[str]:
        joined = "".join(values or ()).replace(UNSET, "")
        missing = values is None or (operator.startswith(":") and not joined)
        if operator.endswith("+"):
            if joined and joined == markers_in(joined):
                return [self._unknown(joined)]
            return [""] if missing else [self.text(word)]
        if values is not None and not missing:
            return values
        if operator.endswith("?"):
            return [UNSET]
        default = self.text(word)
        if operator.endswith("="):
            self.state.variables[name] = default
        return [default]

    def _slice(self, text: str) -> slice | None:
        try:
            start, *length = (int(self.number(part.strip() or "0")) for part in text.split(":", 1))
        except ValueError:
            return None
        end = None if not length else length[0] if length[0] < 0 else start + length[0]
        return slice(start, None if start < 0 and end == 0 else end)

    def _changed(self, value: str, operator: str, word: str) -> str:
        if value == UNSET:
            return value
        if not is_known(value) or len(value) > _LONGEST_MATCHED:
            return self._unknown(value)
        if operator == ":":
            part = self._slice(word)
            return self._unknown() if part is None else value[part]
        if operator[0] in "^,":
            change = str.upper if operator[0] == "^" else str.lower
            return change(value) if len(operator) == 2 else change(value[:1]) + value[1:]
        raw, *new = re.split(r"(?<!\\)/", word, maxsplit=1) if operator[0] == "/" else [word]
        pattern = self.pattern(raw)
        if not is_known(pattern):
            return self._unknown(pattern)
        if operator[0] == "/":
            return _replaced(value, pattern, self.text("".join(new)), operator[1:])
        lengths = range(len(value) + 1)
        for length in reversed(lengths) if len(operator) == 2 else lengths:
            cut = length if operator[0] == "#" else len(value) - length
            dropped, kept = (value[:cut], value[cut:]) if operator[0] == "#" else (value[cut:], value[:cut])
            if fnmatchcase(dropped, pattern):
                return kept
        return value


def _replaced(value: str, pattern: str, new: str, mode: str) -> str:
    result, start = "", 0
    while start < len(value):
        ends = [len(value)] if mode == "%" else range(len(value), start, -1)
        end = next((end for end in ends if fnmatchcase(value[start:end], pattern)), None)
        if end is None and mode == "#":
            return value
        if end is None:
            result, start = result + value[start], start + 1
        elif mode != "/":
            return result + new + value[end:]
        else:
            result, start = result + new, end
    return result


def _as_pieces(values: list[str], quoted: bool) -> list[Piece]:
    return [piece for value in values if value or quoted for piece in (_BREAK, (value, quoted))][1:]
