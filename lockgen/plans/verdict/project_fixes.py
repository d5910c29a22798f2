"""Fixes for what a project's own lock gets wrong: tried by locking again, and put in the terms of its tool."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.lockfiles.contents import LOCK_NAMES, Stated
from lockgen.model.build import TORCH
from lockgen.model.causes.plans import BuiltInIsolation, NoTorchAtBuild
from lockgen.model.errors import LockgenError
from lockgen.model.fixes import Advice, ChangeProject, Fix, KeepOne, ProjectAddition, Rebuild, Remove, Require, UseWheel
from lockgen.model.origin import PYTORCH_INDEX_URL, Conda
from lockgen.model.problem import Code
from lockgen.model.versions import version_or_none
from lockgen.plans.managed import Amendments, Synced
from lockgen.plans.plan import Plan
from lockgen.plans.verdict.faults import Fault, Key
from lockgen.plans.verdict.fixing import Install, PlanDraft
from lockgen.report.wording import listed, version_range
from lockgen.rules.fixes import extension_fix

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


def untried_fixes(fault: Fault, synced: Synced, catalogue: Catalogue) -> tuple[Fix, ...]:
    """pip's commands do not suit a project. For an error, a change that has not been seen to work is not offered."""
    fixes = fault.problem.fixes
    if (kept := tuple(fix for fix in fixes if not isinstance(fix, Install | Remove))) or not fixes:
        return kept
    if not fault.is_error and (first := next(_candidates(fault, synced, Amendments(), catalogue), None)):
        return (_change(synced, first, complete=None),)
    names, tool = listed(dict.fromkeys(each.name for each in fault.problem.related), "or"), synced.request.project.tool
    if spec := _conda_bounds(fault):
        how = f'run `pixi add "{spec}"`' if tool == "pixi" else f'add "{spec}" to the source of the lock'
        return (Advice(f"{how}; this was not tried, since conda's channels are not read"),)
    how = f"with `{tool} add`" if tool in LOCK_NAMES else "in the source of the lock"
    start = "no change that lockgen could try ends this; " if fault.is_error else ""
    return (Advice(f"{start}choose another build of {names} {how}"),)


def _conda_bounds(fault: Fault) -> str | None:
    """The range that one of conda's packages must keep to, under conda's name for it."""
    for fix in fault.problem.fixes if fault.problem.code in _OF_VERSIONS else ():
        if isinstance(fix, Require) and len(fix.requirements) == 1:
            wanted, build = fix.requirements[0], fault.environment.stack.get(fix.requirements[0].name)
            if build and build.filename and isinstance(build.origin, Conda) and wanted.specifier:
                return build.filename.rsplit("-", 2)[0] + version_range(wanted.specifier)
    return None


@dataclass
class _Search:
    plan: Plan
    best: PlanDraft
    amendments: dict[str, Amendments]
    trials: int = 0

    def improve(self, fault: Fault, synced: Synced) -> None:
        path = synced.request.project.path
        for amendments in _candidates(
            fault, synced, self.amendments.get(path, Amendments()), self.plan.setting.session.catalogue
        ):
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


def _candidates(fault: Fault, synced: Synced, before: Amendments, catalogue: Catalogue) -> Iterator[Amendments]:
    """Best first."""
    problem, tool = fault.problem, synced.request.project.tool
    if isinstance(problem.cause, NoTorchAtBuild | BuiltInIsolation) and problem.package and tool in ("uv", "pixi"):
        built = replace(before, unisolated=(*before.unisolated, problem.package))
        yield built
        yield _adding(built, synced, [Requirement(TORCH)])
    stated = {each.requirement.name for each in synced.stated}
    for fix in (*problem.fixes, *_beside_conda(fault, catalogue)):
        match fix:
            case UseWheel(package, url):
                yield _adding(before, synced, [Requirement(f"{package} @ {url}")])
            case Rebuild(wanted) if wanted.name in _tied(synced) and tool == "uv":
                untied = replace(_removing(before, [wanted.name]), unisolated=(*before.unisolated, wanted.name))
                yield _adding(untied, synced, [wanted])
            case Remove(names) if {*names} <= stated:
                yield _removing(before, names)
            case KeepOne(_, name) if name in stated:
                yield _removing(before, [name])
            case Require():
                yield from _requiring(fix, fault, synced, before, catalogue)


def _beside_conda(fault: Fault, catalogue: Catalogue) -> Iterator[Fix]:
    """The wheel for that release of torch may suit conda's build of it too, which a trial tells."""
    stack, target = fault.environment.stack, fault.environment.target
    extension = stack.get(fault.problem.package or "")
    if extension and extension.built_for and stack.torch and isinstance(stack.torch.origin, Conda):
        release = catalogue.describe(TORCH, stack.torch.version, platform=target.platform)
        yield from filter(None, [extension_fix(extension, release, target, catalogue)])


def _requiring(
    fix: Require, fault: Fault, synced: Synced, before: Amendments, catalogue: Catalogue
) -> Iterator[Amendments]:
    stack, wanted, names = fault.environment.stack, list(fix.requirements), {each.name for each in fix.requirements}
    if wanted[0].name in stack and isinstance(stack[wanted[0].name].origin, Conda):
        return
    index = f"{PYTORCH_INDEX_URL}/{fix.index.variant}" if fix.index.variant else None
    before = _removing(before, {fix.replacing.name} - names if fix.replacing else ())

    def is_met(each: Requirement) -> bool:
        return each.name in stack and not each.extras and each.specifier.contains(stack[each.name].version, True)

    if unmet := [each for each in wanted if not is_met(each)]:
        yield _adding(before, synced, unmet, index)
    # What is released along with torch has to move with it.
    pins = (
        clause.version for each in wanted if each.name == TORCH for clause in each.specifier if clause.operator == "=="
    )
    version = version_or_none(next(pins, "").replace("*", "0"))
    row = version and catalogue.torches.default(Version(version.public), fault.environment.target.platform)
    if row and wanted[0].name == TORCH:
        label = f"+{fix.index.variant}" if index else ""
        others = [Requirement(f"{n}=={v}{label}") for n, v in row.companions.items() if n in stack and n not in names]
        wanted += others
        yield from [_adding(before, synced, wanted, index)] if others else ()
    if not index and (tied := _tied(synced) & {each.name for each in wanted}):
        yield _adding(_removing(before, tied), synced, wanted)


def _tied(synced: Synced) -> set[str]:
    """To a source other than the default index."""
    return {each.requirement.name for each in synced.stated if each.index or each.requirement.url}


def _removing(before: Amendments, names: Iterable[str]) -> Amendments:
    return replace(before, removed=before.removed | {*names})


def _adding(
    before: Amendments, synced: Synced, requirements: list[Requirement], index: str | None = None
) -> Amendments:
    """Each goes where the project states that package, with the extras and the marker that it has there."""
    added = {each.requirement.name: each for each in before.added}
    restated = {each.name: each for each in before.restated}
    for wanted in requirements:
        if wanted.name in synced.limited:
            restated[wanted.name] = wanted
            if all(each.requirement.name != wanted.name for each in synced.stated):
                continue
        old = next((each for each in synced.stated if each.requirement.name == wanted.name), Stated(wanted))
        requirement = Requirement(str(wanted))
        requirement.extras, requirement.marker = wanted.extras | old.requirement.extras, old.requirement.marker
        if (earlier := added.get(wanted.name)) and not (requirement.url or earlier.requirement.url):
            requirement.specifier &= earlier.requirement.specifier
        added[wanted.name] = replace(old, requirement=requirement, index=index)
    return replace(before, added=tuple(added.values()), restated=tuple(restated.values()))


def _change(synced: Synced, amendments: Amendments, *, complete: bool | None) -> ChangeProject:
    project = synced.request.project

    def told(stated: Stated) -> ProjectAddition:
        name = project.manifest.index_name(project.tool, stated.index) if project.manifest and stated.index else None
        return ProjectAddition(stated.requirement, stated.extra, stated.group, stated.member, stated.index, name)

    removed = (each for each in synced.stated if each.requirement.name in amendments.removed)
    return ChangeProject(
        synced.request.project.tool,
        tuple(map(told, amendments.added)),
        tuple(map(told, removed)),
        tuple((synced.limited[each.name], each) for each in amendments.restated),
        amendments.unisolated,
        complete,
    )
