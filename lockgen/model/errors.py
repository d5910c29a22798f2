"""The three ways in which a command stops early, one for each exit status."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from lockgen.model.finding import Finding
from lockgen.model.fixes import Advice
from lockgen.model.problem import Code, Problem


class LockgenError(Exception):
    status: int
    assumptions: tuple[str, ...] = ()
    """What was taken for granted on the way to it."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(str(problem.cause) for problem in problems))
        self.problems = problems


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
        super().__init__(Problem.plain(Code.BAD_INPUT, message, package=package, fix=fix, file=name, line=line))

    @property
    def findings(self) -> tuple[Finding, ...]:
        """For callers of `lockgen.api`. Bad input is always told in plain text."""
        return tuple(
            Finding(each.code.value, str(each.cause), each.severity, each.package, _advice(each), each.file, each.line)
            for each in self.problems
        )


class Undecided(LockgenError):
    """lockgen could not decide or finish."""

    status = 3


class Unreachable(Undecided):
    """A source did not answer, or may not be contacted."""

    def __init__(self, message: str, *, fix: str | None = None, package: str | None = None) -> None:
        super().__init__(Problem.plain(Code.UNREACHABLE, message, fix=fix, package=package))


def _advice(problem: Problem) -> str | None:
    return next((fix.text for fix in problem.fixes if isinstance(fix, Advice)), None)


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold(), by_folded, n=1)
    return f"did you mean {by_folded[matches[0]]}?" if matches else None
