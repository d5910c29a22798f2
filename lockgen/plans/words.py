"""Words of a plan, and where they stand.

What cannot be known stays in a string as a marker: one private-use character for each place that it came from.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

UNSET = "\U00100000"
"""A variable that the plan expects from its caller: empty in a condition, unknown in a requirement."""
FIRST_MARKER = ord(UNSET) + 1
LAST_MARKER = 0x10FFFD
_MARKER = re.compile(f"[{UNSET}-{chr(LAST_MARKER)}]")


def markers_in(*texts: str) -> str:
    return "".join(dict.fromkeys(marker for text in texts for marker in _MARKER.findall(text)))


def is_known(*texts: str) -> bool:
    return not any(_MARKER.search(text) for text in texts)


def shown(text: str) -> str:
    return _MARKER.sub("?", text)


@dataclass(frozen=True, order=True)
class Place:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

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


def texts_of(words: Iterable[Word]) -> list[str]:
    return [word.text for word in words]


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
        return texts_of(self.words[1:])

    def with_words(self, words: Iterable[Word]) -> "Command":
        return replace(self, words=tuple(words))

    def __str__(self) -> str:
        return " ".join((self.source or shown(" ".join(texts_of(self.words)))).replace("\\\n", " ").split())


@dataclass(frozen=True)
class Outcome:
    """What a command gives. None is unknown."""

    status: int | None = 0
    output: str | None = ""


DONE = Outcome()
FAILED = Outcome(1)
UNKNOWN = Outcome(None, None)


def outcome_of(truth: bool | None) -> Outcome:
    return Outcome(None if truth is None else int(not truth))
