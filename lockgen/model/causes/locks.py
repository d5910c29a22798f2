"""What is said about a lock, and about installing it."""

from dataclasses import dataclass

from lockgen.model.problem import Cause


@dataclass(frozen=True)
class InTarget(Cause):
    """A problem of a resolution other than the default one."""

    target: str
    cause: Cause
