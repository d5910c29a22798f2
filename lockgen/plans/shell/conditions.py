"""`test`, `[` and `[[`, with a third answer: None, for what cannot be known."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from lockgen.plans.shell.patterns import regex
from lockgen.plans.shell.state import ShellState
from lockgen.plans.words import UNSET, is_known, markers_in
from lockgen.plans.workspace import PlanWorkspace, absolute

_NUMERIC: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_BINARY = {"=", "==", "!=", "=~", "<", ">", "-nt", "-ot", "-ef", *_NUMERIC}
Truth = bool | None


@dataclass
class Condition:
    words: list[str]
    state: ShellState
    workspace: PlanWorkspace
    extended: bool = False
    """As in [[, where the right of == is a pattern."""

    def truth(self) -> Truth:
        self.words = [word.replace(UNSET, "") for word in self.words]
        answer = self._joined(("-o", "||"), True) if self.words else False
        return None if self.words else answer

    def _joined(self, joiners: tuple[str, str], decisive: bool) -> Truth:
        answers = []
        while True:
            answers.append(self._joined(("-a", "&&"), False) if decisive else self._term())
            if not self.words or self.words[0] not in joiners:
                return decisive if decisive in answers else None if None in answers else not decisive
            self.words.pop(0)

    def _take(self, count: int) -> list[str]:
        taken, self.words = self.words[:count], self.words[count:]
        return taken

    def _term(self) -> Truth:
        words = self.words
        if len(words) >= 3 and words[1] in _BINARY:
            return self._binary(*self._take(3))
        if len(words) == 2 and words[0] in _BINARY:
            # An empty variable without quotes: test reports an error.
            self._take(2)
            return False
        if len(words) >= 2 and words[0] == "!":
            self._take(1)
            answer = self._term()
            return None if answer is None else not answer
        if len(words) >= 3 and words[0] == "(":
            self._take(1)
            answer = self._joined(("-o", "||"), True)
            return answer if self._take(1) == [")"] else None
        if len(words) >= 2 and len(words[0]) == 2 and words[0].startswith("-"):
            return self._unary(*self._take(2))
        return self._unary("-n", "".join(self._take(1)))

    def _unary(self, flag: str, operand: str) -> Truth:
        if flag in ("-n", "-z"):
            return None if operand and set(operand) == set(markers_in(operand)) else bool(operand) == (flag == "-n")
        if flag == "-v":
            return operand in self.state.variables
        if flag not in ("-e", "-f", "-d", "-r", "-s", "-x"):
            return None
        path = absolute(self.state.cwd, operand)
        exists = self.workspace.exists(path) if operand else False
        return self.workspace.is_folder(path) == (flag == "-d") if exists and flag in ("-d", "-f") else exists

    def _binary(self, left: str, sign: str, right: str) -> Truth:
        if not is_known(left, right):
            return None
        if sign in ("=", "==", "!="):
            return (fnmatchcase(left, right) if self.extended else left == right) == (sign != "!=")
        if sign in ("<", ">"):
            return left < right if sign == "<" else left > right
        if sign == "=~":
            pattern = regex(right, left, extended=True)
            if match := pattern and pattern.search(left):
                groups = [match[0], *match.groups("")]
                self.state.variables["BASH_REMATCH"] = {str(index): group for index, group in enumerate(groups)}
            return None if pattern is None else bool(match)
        try:
            numbers = (int(side or "0") if self.extended else int(side) for side in (left, right))
            return _NUMERIC[sign](*numbers) if sign in _NUMERIC else None
        except ValueError:
            return None if self.extended else False
