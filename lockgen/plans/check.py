"""The verdict on an install plan."""

import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lockgen.formats.names import PYPROJECT_FILE, UV_LOCK_FILE, adopted_project
from lockgen.model.fixes import Advice, Fix, Patch
from lockgen.model.problem import Code, Problem
from lockgen.model.report import Report
from lockgen.model.stack import Stack
from lockgen.plans.plan import Plan, PlanOptions
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.verdict.editing import diff
from lockgen.plans.verdict.faults import Fault, Key
from lockgen.plans.verdict.fixing import Install, PlanDraft, best_draft
from lockgen.plans.verdict.timeline import excerpt, lineage, timeline
from lockgen.plans.words import Place
from lockgen.rules.allow import as_allowed
from lockgen.session import Session


def check(session: Session, path: Path, options: PlanOptions) -> Report:
    """Replay a plan, running none of it, and audit what it leaves.

    `Report.data` has `steps`, the number of installs, and `patch` where a change to the files fixes every problem.
    """
    if path.name not in (UV_LOCK_FILE, PYPROJECT_FILE) or not adopted_project(str(path.parent)):
        return _check(session, path, options)
    from lockgen.plans.own_table import with_own_table

    options, allow, assumptions = with_own_table(session, path.parent, options)
    report = _check(session, path, options)
    problems = tuple(as_allowed(each, allow) for each in report.problems)
    return replace(report, problems=problems, assumptions=(*assumptions, *report.assumptions))


def _check(session: Session, path: Path, options: PlanOptions) -> Report:
    plan = Plan(session, path, options)
    with session.progress.task(f"Replaying {path}"):
        replays = plan.first_replays()
    draft = PlanDraft(replays)
    checked = draft.faults.items()
    broken = [replay for replay, faults in checked if any(fault.is_error for fault in faults)]
    doubts = _doubts(replays, broken)
    undecided = bool(doubts) and not all(_fails_for_certain(replay, faults) for replay, faults in checked)
    fixes = _fixes(plan, draft) if broken else {}
    if any(fault.synced for fault in draft.errors):
        from lockgen.plans.verdict.project_fixes import project_fixes

        fixes = project_fixes(plan, draft) | fixes
    patches = (fix for fix in fixes.values() if isinstance(fix, Patch))
    patch = next((fix.diff for fix in patches if fix.complete and not fix.masked and not fix.then), None)
    problems = [_problem(plan, fault, fixes.get(fault.key)) for _, faults in checked for fault in faults]
    others = [*doubts, *(warning for replay in replays for warning in replay.log.warnings)]
    for each in others:
        problems.append(replace(each, detail=tuple(excerpt(plan.disk, Place(each.file or "", each.line or 0)))))
    steps = max(replay.log.installs for replay in replays)
    if not steps and not doubts:
        message = "no step installs a Python package"
        problems.append(Problem.plain(Code.NOTHING_INSTALLED, message, "warning", file=str(path)))
    assumptions = [*plan.assumptions, *(text for replay in replays for text in replay.log.assumptions)]
    if len(replays) > 1:
        places = ", ".join(dict.fromkeys(str(choice.place) for replay in replays for choice in replay.log.path))
        assumptions.append(f"The condition at {places} cannot be evaluated, so all {len(replays)} paths were replayed.")
    environment = draft.errors[0].environment if draft.errors else replays[0].main_environment
    return Report(
        _once_each(problems),
        environment.stack if environment else Stack(),
        tuple(dict.fromkeys(assumptions)),
        undecided,
        {"steps": steps, "patch": patch},
        "plan",
    )


def _doubts(replays: list[SimulatedMachine], broken: list[SimulatedMachine]) -> list[Problem]:
    doubts = [problem for replay in replays for problem in replay.log.unread]
    if stop := replays[0].log.stop:
        fix = "give its arguments after --, and its variables with --build-arg NAME=VALUE"
        doubts.append(Unreadable("the plan exits with an error here, before its last install", stop, fix).problem)
    passing = [replay for replay in replays if replay not in broken]
    if broken and passing:
        path = broken[0].log.path
        choice = next((each for each in path if each not in passing[0].log.path), path[0])
        message = f"this cannot be decided without running the plan, which breaks if {choice.labels[choice.taken]}"
        doubts.append(Unreadable(message, choice.place).problem)
    return doubts


def _fails_for_certain(replay: SimulatedMachine, faults: list[Fault]) -> bool:
    """An install that fails before anything unreadable cannot be fixed by it."""
    first = replay.log.first_unread
    return any(fault.failed and (first is None or (fault.step and fault.step.number < first)) for fault in faults)


def _fixes(plan: Plan, draft: PlanDraft) -> dict[Key, Fix]:
    """One patch may fix several problems, and is shown under the first."""
    with plan.setting.session.progress.task("Replaying fixes"):
        best = best_draft(plan, draft)
    fixed = [key for key in dict.fromkeys(fault.key for fault in draft.errors) if key not in best.keys]
    if not fixed or best.keys - draft.keys:
        return {}
    text, applies = diff(plan.disk, best.disk.edits)
    patch = Patch(text, complete=not best.errors and not best.unread, masked=not applies, then=best.then)
    return dict.fromkeys(fixed, Advice("the change above fixes this too")) | {fixed[0]: patch}


def _problem(plan: Plan, fault: Fault, verified: Fix | None) -> Problem:
    problem, word, synced = fault.problem, fault.word, fault.synced
    if synced:
        from lockgen.plans.verdict.project_fixes import untried_fixes

        problem = replace(
            problem, fixes=(verified,) if verified else untried_fixes(fault, synced, plan.setting.session.catalogue)
        )
        place = synced.places.get(problem.package or "")
        if plan.kind == "project":
            place = place or Place(str(plan.disk.plan), 1)
            return replace(problem, file=place.file, line=place.line, detail=(*problem.detail, *lineage(fault)))
    elif fault.is_error and (verified or problem.fixes):
        # An install that was replayed to no avail is not offered.
        untried = tuple(fix for fix in problem.fixes if not isinstance(fix, Install))
        solve = Advice(f"let the solver choose: lockgen import {shlex.quote(str(plan.disk.plan))} NAME")
        problem = replace(problem, fixes=(verified,) if verified else untried or (solve,))
    if word is None:
        return replace(problem, file=str(plan.disk.plan))
    detail = (
        *excerpt(plan.disk, word.place, word.raw),
        *(lineage(fault, synced) if synced else timeline(plan.setting.session, fault)),
    )
    return replace(problem, file=word.place.file, line=word.place.line, detail=detail)


def _once_each(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    unique = {(each.code, each.package, repr(each.cause), each.file, each.line): each for each in problems}
    ordered = sorted(unique.values(), key=lambda problem: problem.severity != "error")
    # One step often breaks several packages, and its timeline is shown once.
    first = {(each.code, each.file, each.line): each for each in reversed(ordered)}.values()
    return tuple(each if each in first else replace(each, detail=()) for each in ordered)
