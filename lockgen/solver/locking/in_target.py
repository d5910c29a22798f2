"""Says which target a problem is of."""

from collections.abc import Iterator
from contextlib import contextmanager

from lockgen.formats.consistency import in_target
from lockgen.model.errors import LockgenError


@contextmanager
def failing_in(target: str) -> Iterator[None]:
    try:
        yield
    except LockgenError as error:
        error.problems = tuple(in_target(target, problem) for problem in error.problems)
        raise
