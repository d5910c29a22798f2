"""Finds, by real imports, the least that must be held back for a lock to import."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from itertools import islice
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.install.imports.probe import Failure, failures
from lockgen.install.imports.suspects import Suspect, Suspects
from lockgen.install.imports.verdict import Verdict, import_requested
from lockgen.install.selection import Selection
from lockgen.model.errors import Refusal
from lockgen.model.fixes import RunCommand
from lockgen.model.imports import NeededName
from lockgen.model.lock import Lock
from lockgen.model.problem import Code, Problem
from lockgen.session import Session
from lockgen.solver.locking.lock import Draft

MOST_REPAIRS = 8
MOST_SUSPECTS = 12
"""For one failure."""
_BY_HAND = "choose other versions in env.toml; `lockgen create --no-import-test` installs a lock as it is"


class _Result(IntEnum):
    SAME = 0
    IMPOSSIBLE = 1
    """No stack has that release."""
    OTHER = 2
    """It fails in another way, and no later than before."""
    BETTER = 3
    """It imports, or gets past the line that failed."""


@dataclass(frozen=True)
class _Trial:
    result: _Result
    version: Version | None = None


@dataclass(frozen=True)
class Repair:
    session: Session
    prefix: Path
    install: Callable[[Lock], Selection]
    """Brings the prefix to a lock."""

    def run(self, draft: Draft, known: Verdict | None = None) -> tuple[Draft, list[Problem]]:
        """A draft that imports, and is installed; and its notes. `known` is the verdict on `draft`, if that is in."""
        first = verdict = known or self._test(draft)
        held: list[str] = []
        while verdict.broken:
            failure = verdict.broken[0]
            self.session.progress.say(f"`{failure.entry}` fails ({failure.error}); trying earlier releases")
            session = self.session.using(draft.spec.indexes, draft.spec.folder)
            suspects = Suspects(session, draft.spec.for_target(draft.lock.focus), draft.lock.pick(), self.prefix)
            hopeless = len(held) == MOST_REPAIRS or failure.hangs
            tried = [] if hopeless else list(islice(suspects.of(failure), MOST_SUSPECTS))
            if not (found := self._search(draft, failure, suspects, tried)):
                raise Refusal(*map(_without_command, first.problems), _no_repair(failure, tried, held))
            suspect, need = found
            held.append(f"{need.provider}{need.provided_by}")
            draft = _with_need(draft, suspect, need)
            verdict = self._test(draft)
        return draft, verdict.problems

    def _test(self, draft: Draft) -> Verdict:
        return import_requested(self.session, self.install(draft.lock), self.prefix)

    def _search(
        self, draft: Draft, failure: Failure, suspects: Suspects, tried: list[Suspect]
    ) -> tuple[Suspect, NeededName] | None:
        """A release that only changes the failure is the last resort: it may need a second package held back."""
        second_best = None
        for suspect in tried:
            place, trial = self._bisect(draft, failure, suspects, suspect)
            found = suspect, replace(_need(draft, failure, suspect, place), nearest=trial.version)
            if trial.result is _Result.BETTER:
                return found
            if trial.result is _Result.OTHER:
                second_best = second_best or found
        return second_best

    def _bisect(self, draft: Draft, failure: Failure, suspects: Suspects, suspect: Suspect) -> tuple[int, _Trial]:
        """The newest of its versions with which the failure is gone."""

        @cache
        def trial(place: int) -> _Trial:
            self.session.progress.say(f"Trying {suspect.provider} {suspect.versions[place]}")
            return self._try(draft, failure, suspects, suspect, _need(draft, failure, suspect, place))

        places = range(len(suspect.versions))
        last = place = places[-1]
        if trial(last).result is not _Result.SAME:
            place = bisect_left(places, True, hi=last, key=lambda each: trial(each).result is not _Result.SAME)
        if trial(place).result < trial(last).result is _Result.BETTER:
            place = bisect_left(places, True, place, last, key=lambda each: trial(each).result is _Result.BETTER)
        return place, trial(place)

    def _try(self, draft: Draft, failure: Failure, suspects: Suspects, suspect: Suspect, need: NeededName) -> _Trial:
        importer, before = suspect.importer, draft.lock.pick()
        try:
            lock = draft.trial(importer.name, need)
            after = lock.pick()
            compiles = any(each.compiled and each != before.stack.get(each.name) for each in after.stack.extensions)
            stays = importer.name in after.stack and after.stack[importer.name].version == importer.version
            if compiles or not stays or suspect.provider not in after.stack:
                return _Trial(_Result.IMPOSSIBLE)
            self.install(lock)
        except Refusal:
            return _Trial(_Result.IMPOSSIBLE)
        now = next(failures(self.session, self.prefix, [failure.entry]), None)
        moved = {name for name, build in before.stack.items() if after.stack.get(name, build).version != build.version}
        result = _compare(failure, now, lambda module: suspects.owner(module) not in {*moved, None})
        return _Trial(result, after.stack[suspect.provider].version)


def _compare(before: Failure, now: Failure | None, is_unchanged: Callable[[str], bool]) -> _Result:
    """By where each stopped, in the packages whose lines are the same in both."""
    if now is None or now.needs_driver:
        return _Result.BETTER
    old, new = ([frame for frame in each.frames if is_unchanged(frame[0])] for each in (before, now))
    if old == new:
        return _Result.SAME if before.kind == now.kind else _Result.OTHER
    parting = next(((one, other) for one, other in zip(old, new, strict=False) if one != other), None)
    is_further = parting and parting[0][0] == parting[1][0] and parting[0][1] < parting[1][1]
    return _Result.BETTER if is_further else _Result.OTHER


def _need(draft: Draft, failure: Failure, suspect: Suspect, place: int) -> NeededName:
    """That the provider be no newer than its version at `place`."""
    present = draft.lock.pick().stack.get(suspect.provider)
    edge = suspect.versions[place - 1] if place else present and present.version
    versions = SpecifierSet(f"<{edge.public}" if edge else "")
    return NeededName(suspect.module, provider=suspect.provider, provided_by=versions, error=failure.error)


def _with_need(draft: Draft, suspect: Suspect, need: NeededName) -> Draft:
    """Only this release of the importer was tried, but an earlier one is no way round the need."""
    name, version = suspect.importer.name, suspect.importer.version
    result = draft.needing(name, replace(need, needed_by=SpecifierSet(f"=={version.public}")))
    if result.lock.pick().stack.get(name, suspect.importer).version < version:
        return draft.needing(name, replace(need, needed_by=SpecifierSet(f"<={version.public}")))
    return result


def _without_command(problem: Problem) -> Problem:
    """The command that it offers is what has just been tried."""
    return replace(problem, fixes=tuple(fix for fix in problem.fixes if not isinstance(fix, RunCommand)))


def _no_repair(failure: Failure, tried: list[Suspect], held: list[str]) -> Problem:
    names = ", ".join(dict.fromkeys(suspect.provider for suspect in tried))
    message = f"No earlier release of {names} repairs it." if tried else "Nothing that it points to can be held back."
    if held:
        message = f"With {' and '.join(held)}, `{failure.entry}` fails in another way. {message}"
    detail = failure.lines if held else ()
    return Problem.plain(Code.NO_REPAIR, message, package=failure.entry.package, fix=_BY_HAND, detail=detail)
