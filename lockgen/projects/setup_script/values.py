"""What an expression can stand for besides plain data, and the limits on working it out."""

import ast
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

MAX_STEPS = 200_000
MAX_CHARACTERS = 50_000_000
MAX_SECONDS = 10
_ITEM_COST = 25


@dataclass(frozen=True)
class Unknown:
    """Known only by running the script."""

    line: int
    maybe: str | None = None
    """An item that is in its list or not, by a condition that is unknown."""


@dataclass(frozen=True)
class Imported:
    """A module, or something in one, by its dotted name."""

    name: str


@dataclass
class Scope:
    names: dict[str, Any] = field(default_factory=dict)
    parent: "Scope | None" = None
    shared: set[str] = field(default_factory=set)
    """Names declared global or nonlocal."""

    def holder(self, name: str) -> "Scope | None":
        return self if name in self.names else self.parent and self.parent.holder(name)


@dataclass(eq=False)
class Closure:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope


@dataclass(eq=False)
class Primitive:
    """One of lockgen's own substitutes for a library function."""

    run: Callable[..., Any]
    takes_unknowns: bool = False


@dataclass(eq=False)
class Record:
    """An object with nothing but these attributes."""

    attributes: dict[str, Any]


class TooLarge(Exception):
    """The script goes past a limit."""


class Unsupported(Exception):
    """The result is unknown."""


class Budget:
    def __init__(self) -> None:
        self._steps, self._characters = MAX_STEPS, MAX_CHARACTERS
        self._deadline = time.monotonic() + MAX_SECONDS

    def step(self) -> None:
        self._steps -= 1
        if self._steps < 0 or time.monotonic() > self._deadline:
            raise TooLarge

    def spend(self, characters: int) -> None:
        self._characters -= max(characters, 0)
        if self._characters < 0:
            raise TooLarge

    def weigh(self, value: object) -> tuple[int, bool]:
        """Pay for going through a value. Gives its size, and whether all of it is plain data."""
        before, plain, pending = self._characters, True, [value]
        while pending:
            item = pending.pop()
            if isinstance(item, list | tuple | set | dict):
                self.spend(_ITEM_COST * (len(item) + 1))
                pending += item.items() if isinstance(item, dict) else item
            elif isinstance(item, str | PurePosixPath):
                self.spend(len(str(item)))
            elif item is not None and not isinstance(item, int | float | slice):
                plain = False
        return before - self._characters, plain
