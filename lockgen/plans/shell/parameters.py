"""${name} and its operators."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from lockgen.plans.replay_log import ReplayLog
from lockgen.plans.shell.state import State
from lockgen.plans.words import UNSET, Place, is_known, markers_in

NAME = re.compile(r"[A-Za-z_]\w*|\d{1,9}|[@*#?$!-]", re.ASCII)
_FORM = re.compile(
    rf"(?P<prefix>[#!](?=\w))?(?P<name>{NAME.pattern})(?:\[(?P<index>[^\]]*)\])?"
    r"(?P<operator>:?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|:)?(?P<rest>.*)",
    re.DOTALL | re.ASCII,
)
_LONGEST_MATCHED = 300
"""Patterns are tried on every substring."""


@dataclass
class Parameters:
    state: State
    journal: ReplayLog
    place: Place
    text: Callable[[str], str]
    pattern: Callable[[str], str]
    number: Callable[[str], str]

    def expand(self, body: str) -> list[str]:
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
        return markers_in(*sources) + self.journal.choices.marker(self.place)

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
