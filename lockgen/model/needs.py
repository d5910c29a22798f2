"""What binaries ask of the loader."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol


class Exports(Protocol):
    """The symbols of one torch build."""

    def missing(self, symbols: Iterable[str]) -> list[str]: ...


@dataclass(frozen=True)
class Needs:
    """What the ELF files of one distribution need."""
