"""A problem as users and programs get it. It is public, and JSON has all its fields, so it gains none."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    """What breaks and why. Plain text, never markup."""
    severity: Severity = "error"
    package: str | None = None
    fix: str | None = None
    """Something to paste, where there is one."""
    file: str | None = None
    line: int | None = None
    detail: tuple[str, ...] = ()
    """Lines shown as they are under the message: a source line, a timeline, a log excerpt."""
