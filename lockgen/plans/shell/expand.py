"""Word expansion: quotes, variables, substitutions, braces, splitting and globs."""

import glob
import re
from collections.abc import Callable
from dataclasses import dataclass

from lockgen.plans import limits
from lockgen.plans.replay_log import ReplayLog
from lockgen.plans.shell.arithmetic import calculate
from lockgen.plans.shell.parameters import NAME, Parameters
from lockgen.plans.shell.state import State
from lockgen.plans.words import Place, Text, is_known, markers_in
from lockgen.plans.workspace import HOME, Workspace

_CLOSERS = {"(": ")", "{": "}", '"': '"', "'": "'", "`": "`"}
_ORDINARY = re.compile(r"""[^\\'"$`]+""")
_BRACES = re.compile(r"(?<![$\\])\{([^{}\s'\",]*(?:,[^{}\s'\",]*)+|\d{1,9}\.\.\d{1,9})\}")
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
    state: State
    journal: ReplayLog
    workspace: Workspace
    place: Place
    substitute: Callable[[str], str]
    """Gives the output of a command."""

    def fields(self, raw: str) -> list[str]:
        return [field for word in self._braces(raw) for field in self._split(self._pieces(word))]

    def text(self, raw: str) -> str:
        """With no splitting, as in an assignment."""
        return "".join(" " if piece is _BREAK else piece[0] for piece in self._pieces(raw))

    def pattern(self, raw: str, escape: Callable[[str], str] = glob.escape) -> str:
        return "".join(escape(text) if safe else text for text, safe in self._pieces(raw))

    def document(self, raw: str) -> str:
        return "".join(" " if piece is _BREAK else piece[0] for piece in self._pieces(raw, quoted=True))

    def _braces(self, raw: str) -> list[str]:
        match = _BRACES.search(raw) if "{" in raw and not any(quote in raw for quote in "\"'(`") else None
        if not match:
            return [raw]
        first, dots, last = match[1].partition("..")
        if dots and first.isdigit() and last.isdigit():
            options = [str(number) for number in range(int(first), int(last) + 1)[: limits.LOOP_TURNS + 1]]
        else:
            options = match[1].split(",")
        tails = self._braces(raw[match.end() :])
        if len(options) * len(tails) * len(raw) > limits.VALUE_CHARACTERS:
            raise limits.OverLimit(limits.VALUE_CHARACTERS, "characters in one value", self.place)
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
            if size > limits.VALUE_CHARACTERS:
                raise limits.OverLimit(limits.VALUE_CHARACTERS, "characters in one value", self.place)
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
            return self._values([self.substitute(raw[index + 1 : end].replace("\\`", "`"))], quoted), end + 1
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
            return self._values([self.substitute(inner)], quoted), end + 1
        if following == "{":
            end = closing(raw, index + 1)
            return self._values(self._parameters().expand(raw[index + 2 : end]), quoted), end + 1
        if following == "'" and not quoted:
            end = closing(raw, index + 1)
            return [(raw[index + 2 : end].replace("\\n", "\n").replace("\\t", "\t"), True)], end + 1
        if name := NAME.match(raw, index + 1):
            short = name[0][0] if name[0].isdigit() else name[0]
            return self._values(self._parameters().expand(short), quoted), index + 1 + len(short)
        return [("$", True)], index + 1

    def number(self, expression: str) -> str:
        text = self.document(expression)
        named = (self.state.get(name) or "" for name in re.findall(r"\w+", text))
        unknown = markers_in(text, *named) + self.journal.choices.marker(self.place)
        value = calculate(text, self.state, unknown) if is_known(text) else None
        return unknown if value is None else str(value)

    def _as_file(self, content: str) -> str:
        path = f"/dev/fd/{self.workspace.moment}"
        self.workspace.put(path, Text(content + "\n", self.place, exact=False))
        return path

    def _parameters(self) -> Parameters:
        return Parameters(self.state, self.journal, self.place, self.text, self.pattern, self.number)

    @staticmethod
    def _values(values: list[str], quoted: bool) -> list[Piece]:
        pieces = [piece for value in values if value or quoted for piece in (_BREAK, (value, quoted))]
        return pieces[1:]
