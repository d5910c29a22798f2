"""Fixes for what a project's own lock gets wrong: tried by locking again, and put in the terms of its tool."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from lockgen.lockfiles.contents import Stated
from lockgen.model.build import TORCH
from lockgen.model.causes.plans import NoTorchAtBuild
from lockgen.model.errors import LockgenError
from lockgen.model.fixes import Advice, ChangeProject, Fix, ProjectAddition, Rebuild, Require, UseWheel
from lockgen.model.origin import PYTORCH_INDEX_URL, Conda
from lockgen.model.problem import Code
from lockgen.plans.managed import Amendments, Synced
from lockgen.plans.plan import Plan
from lockgen.plans.verdict.faults import Fault, Key
from lockgen.plans.verdict.fixing import PlanDraft

_MOST_TRIALS = 8
_OF_VERSIONS = (Code.MISSING_NAME, Code.KNOWN_CONFLICT)


def project_fixes(plan: Plan, draft: PlanDraft) -> dict[Key, Fix]:
    """One change may fix several problems, and is shown under the first."""
    search = _Search(plan, draft, {})
    seen: set[Key] = set()
    while fault := next((each for each in search.best.errors if each.key not in seen), None):
        seen.add(fault.key)
        if synced := fault.synced:
            search.improve(fault, synced)
    fixed = [fault for fault in draft.errors if fault.key not in search.best.keys]
    if not fixed or search.best.keys - draft.keys:
        return {}
    fixes: dict[Key, Fix] = dict.fromkeys((each.key for each in fixed), Advice("the change above fixes this too"))
    for path, amendments in search.amendments.items():
        for fault, synced in ((each, each.synced) for each in fixed):
            if synced and synced.request.project.path == path:
                fixes[fault.key] = _change(synced, amendments, complete=not search.best.errors)
                break
    return fixes


@dataclass
class _Search:
    plan: Plan
    best: PlanDraft
    amendments: dict[str, Amendments]
    trials: int = 0

    def improve(self, fault: Fault, synced: Synced) -> None:
        path = synced.request.project.path
        for amendments in _candidates(fault, synced, self.amendments.get(path, Amendments())):
            if self.trials == _MOST_TRIALS:
                return
            self.trials += 1
            with suppress(LockgenError):
                tried = PlanDraft(self.plan.replays_with(self.amendments | {path: amendments}))
                # An older release often needs an older neighbour in turn. That is the next thing to fix.
                added = {key for key in tried.keys - self.best.keys if key[2] not in _OF_VERSIONS}
                if fault.key not in tried.keys and not added and tried.unread <= self.best.unread:
                    self.best, self.amendments[path] = tried, amendments
                    return


def _candidates(fault: Fault, synced: Synced, before: Amendments) -> Iterator[Amendments]:
    """Best first."""
    problem, stack = fault.problem, fault.environment.stack
    if isinstance(problem.cause, NoTorchAtBuild) and synced.request.project.tool in ("uv", "pixi"):
        built = replace(before, unisolated=(*before.unisolated, problem.cause.build.name))
        yield built
        yield _adding(built, synced, [Requirement(TORCH)])
    tied = {each.requirement.name for each in synced.stated if each.index or each.requirement.url}
    for fix in problem.fixes:
        if isinstance(fix, UseWheel):
            yield _adding(before, synced, [Requirement(f"{fix.package} @ {fix.url}")])
        elif isinstance(fix, Rebuild) and fix.requirement.name in tied and synced.request.project.tool == "uv":
            name = fix.requirement.name
            untied = replace(before, removed=before.removed | {name}, unisolated=(*before.unisolated, name))
            yield _adding(untied, synced, [fix.requirement])
        if not isinstance(fix, Require):
            continue
        names = {each.name for each in fix.requirements}
        if any(
            isinstance(stack[name].origin, Conda)
            for name in names
            if name in stack and name == fix.requirements[0].name
        ):
            continue
        index = f"{PYTORCH_INDEX_URL}/{fix.index.variant}" if fix.index.variant else None
        replaced = {fix.replacing.name} - names if fix.replacing else set()
        start = replace(before, removed=before.removed | replaced)
        unmet = [
            each
            for each in fix.requirements
            if each.name not in stack
            or each.extras
            or not each.specifier.contains(stack[each.name].version, prereleases=True)
        ]
        if unmet:
            yield _adding(start, synced, unmet, index)
        if names & tied and not index:
            yield _adding(replace(start, removed=start.removed | (names & tied)), synced, list(fix.requirements))
        if TORCH in names:
            # What follows torch has to move with it, whatever the project says of it.
            stated = {each.requirement.name for each in synced.stated}
            followers = [each.name for each in stack.extensions if each.name in stated - names and not each.compiled]
            if followers:
                freed = replace(start, removed=start.removed | {*followers})
                yield _adding(freed, synced, [*fix.requirements, *map(Requirement, followers)], index)


def _adding(
    before: Amendments, synced: Synced, requirements: list[Requirement], index: str | None = None
) -> Amendments:
    """Each goes where the project states that package, with the extras and the marker that it has there."""
    added = {each.requirement.name: each for each in before.added}
    for wanted in requirements:
        old = next((each for each in synced.stated if each.requirement.name == wanted.name), Stated(wanted))
        requirement = Requirement(str(wanted))
        requirement.extras, requirement.marker = wanted.extras | old.requirement.extras, old.requirement.marker
        if (earlier := added.get(wanted.name)) and not (requirement.url or earlier.requirement.url):
            requirement.specifier &= earlier.requirement.specifier
        added[wanted.name] = replace(old, requirement=requirement, index=index)
    return replace(before, added=tuple(added.values()))


def _change(synced: Synced, amendments: Amendments, *, complete: bool) -> ChangeProject:
    def told(stated: Stated) -> ProjectAddition:
        return ProjectAddition(stated.requirement, stated.extra, stated.group, stated.member, stated.index)

    removed = (each for each in synced.stated if each.requirement.name in amendments.removed)
    return ChangeProject(
        synced.request.project.tool,
        tuple(map(told, amendments.added)),
        tuple(map(told, removed)),
        amendments.unisolated,
        complete,
    )
