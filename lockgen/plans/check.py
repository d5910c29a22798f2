"""The verdict on an install plan."""

import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lockgen.model.problem import Code, Problem
from lockgen.model.report import Report
from lockgen.model.stack import Stack
from lockgen.plans.plan import Plan, PlanOptions, Replay
from lockgen.plans.verdict.editing import diff
from lockgen.plans.verdict.faults import Fault, faults_of
from lockgen.plans.verdict.fixing import draft_of, mend
from lockgen.plans.verdict.story import excerpt, timeline
from lockgen.plans.words import Place, shown
from lockgen.session import Session

__all__ = ["PlanOptions", "check"]

_ADVICE = {
    "no-solution": "loosen one of the requirements that contradict each other",
    "wrong-wheel": "use the wheel for this Python and platform",
    "toolkit-mismatch": "build in a -devel image whose CUDA major is that of torch",
}


def check(session: Session, path: Path, options: PlanOptions | None = None) -> Report:
    """Replay a plan, running none of it, and audit what it leaves.

    `Report.data` has `steps`, the number of installs, and `patch` where a change to the files was found sound.
    """
    plan = Plan(session, path, options or PlanOptions())
    with session.progress.task(f"Replaying {path}"):
        replays = plan.first_replays()
    judged = [(replay, faults_of(replay.world)) for replay in replays]
    broken = [replay for replay, faults in judged if any(fault.is_error for fault in faults)]
    doubts = _doubts(replays, broken)
    undecided = bool(doubts) and not all(_fails_for_certain(replay, faults) for replay, faults in judged)
    fixes, patch = _fixes(plan, replays) if broken else ({}, None)
    problems = [_problem(plan, fault, fixes) for _, faults in judged for fault in faults]
    others = [*doubts, *(warning for replay in replays for warning in replay.journal.warnings)]
    problems += [_with_line(plan, problem) for problem in others]
    steps = max(replay.journal.installs for replay in replays)
    if not steps and not doubts:
        problems.append(
            Problem.plain(Code.NOTHING_INSTALLED, "no step installs a Python package", "warning", file=str(path))
        )
    assumptions = [*plan.assumptions, *(text for replay in replays for text in replay.journal.assumptions)]
    if len(replays) > 1:
        places = ", ".join(dict.fromkeys(str(choice.place) for replay in replays for choice in replay.choices))
        assumptions.append(f"What {places} asks cannot be decided, so each of {len(replays)} ways was replayed.")
    at_fault = (fault.environment for _, faults in judged for fault in faults if fault.is_error)
    environment = next(at_fault, replays[0].world.main_environment)
    return Report(
        _once_each(problems),
        environment.stack if environment else Stack(),
        tuple(dict.fromkeys(map(shown, assumptions))),
        undecided,
        {"steps": steps, "patch": patch},
    )


def _doubts(replays: list[Replay], broken: list[Replay]) -> list[Problem]:
    doubts = [problem for replay in replays for problem in replay.journal.unread]
    if stop := replays[0].journal.stop:
        fix = "give its arguments after --, and its variables with --build-arg NAME=VALUE"
        doubts.append(_unreadable("the plan gives up here, before it is done", stop, fix))
    sound = [replay for replay in replays if replay not in broken]
    if broken and sound:
        choice = next((each for each in broken[0].choices if each not in sound[0].choices), broken[0].choices[0])
        message = f"this cannot be decided without running the plan, which breaks if {choice.labels[choice.taken]}"
        doubts.append(_unreadable(message, choice.place))
    return doubts


def _unreadable(message: str, place: Place, fix: str | None = None) -> Problem:
    return Problem.plain(Code.UNREADABLE_STEP, message, fix=fix, file=place.file, line=place.line)


def _fails_for_certain(replay: Replay, faults: list[Fault]) -> bool:
    """An install that fails before anything unreadable cannot be mended by it."""
    first = replay.journal.first_unread
    return any(fault.failure and (first is None or fault.failure.step.number < first) for fault in faults)


def _fixes(plan: Plan, replays: list[Replay]) -> tuple[dict[object, str], str | None]:
    """By the key of the fault. One change may mend several, and stands under the first."""
    draft = draft_of(replays)
    with plan.setting.session.progress.task("Replaying fixes"):
        best = mend(plan, draft)
    mended = [key for key in dict.fromkeys(fault.key for _, fault in draft.errors) if key not in best.keys]
    if not mended or best.keys - draft.keys:
        return {}, None
    patch, applies = diff(plan.disk, best.contents)
    is_sound = not best.errors and not best.unread
    lines = [
        f"# replayed, and {'found sound' if is_sound else 'mends this, though not the whole plan'}",
        patch.rstrip(),
    ]
    if not applies:
        lines.append("# edit by hand: **** stands for what may be a secret")
    if best.then:
        lines += ["# then run:", best.then]
    fixes: dict[object, str] = dict.fromkeys(mended, "the change above mends this too")
    fixes[mended[0]] = "\n".join(filter(None, lines))
    return fixes, patch if is_sound and applies and not best.then else None


def _problem(plan: Plan, fault: Fault, fixes: dict[object, str]) -> Problem:
    problem, word = fault.problem, fault.word
    if fault.is_error:
        # A rule's command that was replayed to no avail is not offered.
        advice = problem.fix if "pip install" not in (problem.fix or "") else None
        fallback = f"let the solver choose: lockgen import {shlex.quote(str(plan.disk.plan))} NAME"
        problem = problem.reworded(fix=fixes.get(fault.key) or advice or _ADVICE.get(problem.code, fallback))
    if word is None:
        return replace(problem, file=str(plan.disk.plan))
    detail = (*excerpt(plan.disk, word.place, word.raw), *timeline(plan.setting.session, fault))
    return replace(problem, file=word.place.file, line=word.place.line, detail=detail)


def _with_line(plan: Plan, problem: Problem) -> Problem:
    return replace(problem, detail=tuple(excerpt(plan.disk, Place(problem.file or "", problem.line or 0))))


def _once_each(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    unique = {(each.code, each.message, each.file, each.line): each for each in problems}
    ordered = sorted(unique.values(), key=lambda problem: problem.severity != "error")
    # One step often breaks several packages, and its story is told once.
    first = {(each.code, each.file, each.line): each for each in reversed(ordered)}.values()
    return tuple(each.reworded(message=shown(each.message), detail=each.detail * (each in first)) for each in ordered)
