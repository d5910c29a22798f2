"""Words of a plan, and where they stand.

What cannot be known stays in a string as a marker: one private-use character for each place that it came from.
"""

import re
import shlex
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TypeVar

from lockgen.model.errors import BadInput

UNSET = "\U00100000"
"""A variable that the plan expects from its caller: empty in a condition, unknown in a requirement."""
FIRST_MARKER = ord(UNSET) + 1
LAST_MARKER = 0x10FFFD
_MARKER = re.compile(f"[{UNSET}-{chr(LAST_MARKER)}]")
_T = TypeVar("_T")


def markers_in(*texts: str) -> str:
    return "".join(dict.fromkeys(marker for text in texts for marker in _MARKER.findall(text)))


def is_known(*texts: str) -> bool:
    return not any(_MARKER.search(text) for text in texts)


def shown(text: str) -> str:
    return _MARKER.sub("?", text)


def split_words(line: str, *, comments: bool = False) -> list[str]:
    try:
        return shlex.split(line, comments=comments)
    except ValueError:
        return line.split()


@dataclass(frozen=True, order=True)
class Place:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def bad_input(self, message: str) -> BadInput:
        return BadInput(message, file=self.file, line=self.line)

    def below(self, rows: int) -> "Place":
        return Place(self.file, self.line + rows)


@dataclass(frozen=True)
class Word:
    text: str
    place: Place
    raw: str = ""
    """As it stands in the file, before expansion."""

    def saying(self, text: str) -> "Word":
        return replace(self, text=text)


@dataclass(frozen=True)
class Text:
    """The content of a file, a pipe or a here-document."""

    content: str
    place: Place
    """Of its first line."""
    exact: bool = True
    """Its lines are that file's lines. If not, all of it counts as standing at `place`."""

    def place_of(self, row: int) -> Place:
        return self.place.below(row) if self.exact else self.place


@dataclass(frozen=True)
class Command:
    """A command after expansion."""

    words: tuple[Word, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = "/"
    stdin: Text | None = None
    source: str = ""
    """As it stands in the file. Empty for the steps that a requirements file or an environment.yml implies."""
    start: Place | None = None
    tested: bool = False
    """The plan looks at whether it fails, and has something else to do then."""
    fatal: bool = False
    """If it fails untested, the plan ends."""

    @property
    def place(self) -> Place:
        return self.start or self.words[0].place

    @property
    def name(self) -> str:
        return self.words[0].text.rpartition("/")[2]

    @property
    def args(self) -> list[str]:
        return [word.text for word in self.words[1:]]

    @property
    def letters(self) -> str:
        return "".join(arg[1:] for arg in self.args if arg.startswith("-") and not arg.startswith("--"))

    def operands(self, *with_values: str) -> list[str]:
        """The arguments that are neither options nor their values."""
        return [arg for before, arg in pairwise(["", *self.args]) if arg[:1] != "-" and before not in with_values]

    def option(self, *names: str) -> str | None:
        """Its value, as in `-d .`, `-d.`, `--delimiter .` and `--delimiter=.`."""
        for arg, following in pairwise([*self.args, ""]):
            if arg in names:
                return following
            name, value = arg.partition("=")[::2] if arg.startswith("--") else (arg[:2], arg[2:])
            if name in names:
                return value
        return None

    def with_words(self, words: Iterable[Word]) -> "Command":
        return replace(self, words=tuple(words))

    def __str__(self) -> str:
        return " ".join((self.source or shown(" ".join(word.text for word in self.words))).replace("\\\n", " ").split())


@dataclass(frozen=True)
class Reply:
    """What a command gives. None is unknown."""

    status: int | None = 0
    output: str | None = ""


DONE = Reply()
FAILED = Reply(1)
UNKNOWN = Reply(None, None)
UNKNOWN_OUTPUT = Reply(0, None)


def reply_of(truth: bool | None) -> Reply:
    return Reply(None if truth is None else int(not truth))


def copied(value: _T) -> _T:
    """A copy of a dataclass with lists, dicts and sets of its own."""
    other = copy(value)
    vars(other).update({name: copy(each) for name, each in vars(value).items() if isinstance(each, list | dict | set)})
    return other
