"""How long work tells whoever is watching, without knowing about terminals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[float], None]


class Progress:
    """Silent; the command line overrides it. Safe to use from threads."""

    def say(self, text: str) -> None:
        """A line that stays."""

    def debug(self, text: str) -> None:
        """A line for `-v`."""

    @contextmanager
    def task(self, text: str, total: float | None = None, *, in_bytes: bool = False) -> Iterator[Advance]:
        """A bar or, with no total, a spinner. Yields a function that adds to the amount done."""
        yield lambda amount: None
