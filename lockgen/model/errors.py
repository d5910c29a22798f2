"""The three ways in which a command stops early, one for each exit status."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from lockgen.model.finding import Finding


class LockgenError(Exception):
    status: int
    assumptions: tuple[str, ...] = ()
    """What was taken for granted on the way to it."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__("\n".join(finding.message for finding in findings))
        self.findings = findings


class Refusal(LockgenError):
    """The request is understood and would give a broken result."""

    status = 1


class BadInput(LockgenError):
    """Bad usage or a malformed file."""

    status = 2

    def __init__(
        self,
        message: str,
        *,
        fix: str | None = None,
        file: Path | str | None = None,
        line: int | None = None,
        package: str | None = None,
    ) -> None:
        name = None if file is None else str(file)
        super().__init__(Finding("bad-input", message, package=package, fix=fix, file=name, line=line))


class Undecided(LockgenError):
    """lockgen could not decide or finish."""

    status = 3


class Unreachable(Undecided):
    """A source did not answer, or may not be contacted."""

    def __init__(self, message: str, *, fix: str | None = None, package: str | None = None) -> None:
        super().__init__(Finding("unreachable", message, fix=fix, package=package))


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold(), by_folded, n=1)
    return f"did you mean {by_folded[matches[0]]}?" if matches else None
