"""Values that are made once, however many threads ask."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Once:
    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.RLock] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._made

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """A failure is not remembered."""
        if key not in self._made:
            with self._locks.setdefault(key, threading.RLock()):
                if key not in self._made:
                    self._made[key] = make()
        made: T = self._made[key]
        return made
