"""From a cause to its words, and the phrases that messages share."""

from collections.abc import Iterable
from importlib import import_module
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from lockgen.model.problem import Cause, Message


class Wording(NamedTuple):
    message: str
    advice: str | None = None
    """Shown where the problem has no fix."""
    detail: tuple[str, ...] = ()


def wording_of(cause: Cause) -> Wording:
    if isinstance(cause, Message):
        return Wording(cause.text)
    # Imported on demand, so that a command loads only the wording that it needs.
    wording: Wording = import_module(cause.__module__.replace(".model.", ".report.")).word(cause)
    return wording


def listed(parts: Iterable[object], word: str = "and") -> str:
    *others, last = [*map(str, parts)] or [""]
    return f"{', '.join(others)} {word} {last}" if others else last


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def version_range(specifiers: SpecifierSet) -> str:
    """With the lower limit first, as people write it."""
    return ",".join(sorted(map(str, specifiers), key=lambda clause: (not clause.startswith(">"), clause)))
