"""Conditions that cannot be decided.

Every branch is first tried for its effect on variables alone. Only if one touches the Python stack, or a value that
differs between them reaches an installer, is the plan replayed once for each path.
"""

from dataclasses import dataclass

from lockgen.plans.words import FIRST_MARKER, LAST_MARKER, Place, markers_in


class Matters(Exception):
    """A branch that is only being tried has reached the Python stack."""


class StartOver(Exception):
    """A condition that seemed not to matter does."""


@dataclass(frozen=True)
class Branch:
    condition: str
    place: Place
    taken: int
    labels: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.labels[self.taken]} ({self.place})"


class Choices:
    """Lives through all the replays of one plan."""

    def __init__(self) -> None:
        self.made: list[Branch] = []
        self.trying = 0
        self.touches = 0
        self._prefix: list[int] = []
        self._forks: set[str] = set()
        self._markers: dict[Place | str, str] = {}
        self._conditions: dict[str, str] = {}

    def begin(self, prefix: list[int]) -> None:
        self.made, self.trying, self._prefix = [], 0, prefix

    def next_prefix(self) -> list[int] | None:
        """The choices that lead to the next path, depth first."""
        for index in reversed(range(len(self.made))):
            if self.made[index].taken + 1 < len(self.made[index].labels):
                return [choice.taken for choice in self.made[:index]] + [self.made[index].taken + 1]
        return None

    def marker(self, origin: Place | str, *, condition: bool = False) -> str:
        """Stands for an unknown value: the output of a line, or what depends on a condition."""
        if origin not in self._markers:
            self._markers[origin] = chr(min(FIRST_MARKER + len(self._markers), LAST_MARKER))
            if condition and isinstance(origin, str):
                self._conditions[self._markers[origin]] = origin
        return self._markers[origin]

    def touch(self) -> None:
        """Call before anything that changes an environment or might."""
        if self.trying:
            raise Matters
        self.touches += 1

    def need(self, *values: str) -> None:
        """Call with the values that such a change depends on."""
        self.touch()
        conditions = {self._conditions[marker] for marker in markers_in(*values) if marker in self._conditions}
        if conditions - self._forks:
            self._forks |= conditions
            raise StartOver

    def forks(self, condition: str) -> bool:
        return condition in self._forks

    def pick(self, condition: str, place: Place, labels: tuple[str, ...]) -> int:
        self.need(condition)
        for choice in self.made:
            if choice.condition == condition and len(choice.labels) == len(labels):
                return choice.taken
        index = len(self.made)
        taken = self._prefix[index] if index < len(self._prefix) else 0
        self.made.append(Branch(condition, place, taken, labels))
        return taken
