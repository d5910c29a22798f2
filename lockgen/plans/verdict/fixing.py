"""The edits that might fix a problem, best first, and the replays that verify them."""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from packaging.requirements import Requirement

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import TORCH
from lockgen.model.causes.plans import MissingAtBuild, NoTorchAtBuild
from lockgen.model.errors import LockgenError
from lockgen.model.fixes import Fix, KeepOne, Rebuild, Reinstall, Require, UseWheel
from lockgen.model.markers import parse_requirement
from lockgen.model.origin import FROM_DEFAULT_INDEX
from lockgen.model.problem import Code
from lockgen.plans.plan import Plan
from lockgen.plans.replay.environment import Installed, Root, Step
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.verdict.editing import CannotEdit, Editor
from lockgen.plans.verdict.faults import Fault, Key, faults_of
from lockgen.plans.words import Word
from lockgen.report.findings import word_fix

_MOST_TRIALS = 16
_OF_VERSIONS = (Code.MISSING_NAME, Code.KNOWN_CONFLICT)


class PlanDraft:
    """A plan, as it is or with changes on trial, and what is wrong in each of its replays."""

    def __init__(self, replays: list[SimulatedMachine], then: str = "") -> None:
        self.faults, self.then = {replay: faults_of(replay) for replay in replays}, then
        self.disk, self.environments = replays[0].workspace.disk, replays[0].environments
        self.errors = [fault for faults in self.faults.values() for fault in faults if fault.is_error]
        self.keys = {fault.key for fault in self.errors}
        self.unread = max(len(replay.log.unread) for replay in replays)


def best_draft(plan: Plan, draft: PlanDraft) -> PlanDraft:
    """Tries the edits for each error in turn, and keeps those that help."""
    trials, seen = count(), set()
    while fault := next((fault for fault in draft.errors if fault.key not in seen), None):
        seen.add(fault.key)
        siblings = {other.key for other in draft.errors if other.step is fault.step}
        best = draft
        for edit in Edits(fault, plan.setting.session.catalogue):
            if (not siblings & best.keys and not _new_names(best, draft)) or next(trials) >= _MOST_TRIALS:
                break
            with suppress(CannotEdit, LockgenError):
                editor = Editor(draft.disk)
                then = "\n".join(filter(None, (draft.then, edit(editor))))
                tried = PlanDraft(plan.replays(editor.contents(), then), then)
                if _is_better(tried, draft, fault) and (best is draft or len(tried.keys) < len(best.keys)):
                    best = tried
        draft = best
    return draft


def _new_names(new: PlanDraft, old: PlanDraft) -> set[Key]:
    """An older release often needs an older neighbour in turn, as torch does NumPy. That is the next thing to fix."""
    return {key for key in new.keys - old.keys if key[2] in _OF_VERSIONS}


def _is_better(new: PlanDraft, old: PlanDraft, fault: Fault) -> bool:
    """Once a build goes through, later steps may break it, and that is the next thing to fix."""
    added = {key for key in new.keys - old.keys if not (fault.failed and key[2] == Code.TORCH_CHANGED)}
    added -= _new_names(new, old) if fault.problem.code in _OF_VERSIONS else set()
    return fault.key not in new.keys and not added and new.unread <= old.unread and _keeps_requests(new, old, fault)


def _keeps_requests(new: PlanDraft, old: PlanDraft, fault: Fault) -> bool:
    """What the author asked for and got stays, but for the version at fault and what a fix replaces."""
    fixes = fault.problem.fixes
    replaced = {fix.removed for fix in fixes if isinstance(fix, KeepOne)}
    replaced |= {fix.replacing.name for fix in fixes if isinstance(fix, Require) and fix.replacing}
    for key, before in old.environments.items():
        after = new.environments[key].packages if key in new.environments else {}
        for asked in (each for each in before.requested if each.name in before.packages):
            if asked.name not in after and asked.name in replaced:
                continue
            if asked.name not in after:
                return False
            if isinstance(asked.wanted, Requirement) and asked.name not in (fault.problem.package, fault.provider):
                versions = (packages[asked.name].build.version for packages in (before.packages, after))
                held, holds = (asked.wanted.specifier.contains(version, prereleases=True) for version in versions)
                if held and not holds:
                    return False
    return True


Edit = Callable[[Editor], str | None]
"""Makes its edits. Gives what to run afterwards, where the plan has no place for a command."""

Install = Require | UseWheel | Rebuild | Reinstall | KeepOne
"""The fixes that become edits."""


@dataclass
class Edits:
    fault: Fault
    catalogue: Catalogue

    def __iter__(self) -> Iterator[Edit]:
        fault, step = self.fault, self.fault.step
        if step is None or fault.word is None or fault.synced:
            return
        name = fault.problem.package or ""
        installed = fault.environment.packages.get(name)
        if isinstance(fault.problem.cause, NoTorchAtBuild):
            yield from self._give_it_torch(fault.problem.cause, step)
        elif isinstance(fault.problem.cause, MissingAtBuild):
            yield from self._build_it_here(fault.problem.cause, step)
        elif installed and fault.move and fault.move.old:
            yield from self._follow_torch(installed, step, fault.word, fault.move.old)
        elif installed and (installed.cached_by or installed.isolated):
            flag = "--no-cache-dir" if installed.cached_by else "--no-build-isolation"
            yield lambda editor: editor.add_argument(step.command, flag)
        for fix in fault.problem.fixes:
            if isinstance(fix, Install):
                yield from self._apply(fix, step, fault.word)

    def _follow_torch(self, installed: Installed, mover: Step, word: Word, old: Installed) -> Iterator[Edit]:
        build, origin, last = installed.build, installed.step, self._last_step(TORCH)
        if mover.synced and mover.command.args[:1] == ["run"]:
            yield lambda editor: editor.add_option(mover.command, "run", "--no-sync")
        if installed.made_for and origin:
            if origin is not last and {root.requirement.name for root in origin.roots} == {build.name}:
                yield partial(_move, origin, last)
            if build.origin == FROM_DEFAULT_INDEX:
                yield partial(_after, last, _command(Rebuild(Requirement(f"{build.name}=={build.version}")), last))
            elif torch := self.fault.environment.torch:
                yield partial(_before, origin, f"{_installer(origin)} {TORCH}=={torch.version.public}")
        if old.build.torch and old.build.torch.kind != "vendor":
            yield partial(_require, mover, word, f"{TORCH}=={old.build.version.public}")
        if not installed.made_for:
            yield partial(_require, mover, word, build.name)
        if origin is None:
            removal = _installer(mover).replace(" install", " uninstall")
            yield partial(_before, mover, f"{removal} {'-y ' * (mover.tool != 'uv')}{build.name}")

    def _give_it_torch(self, cause: NoTorchAtBuild, step: Step) -> Iterator[Edit]:
        root, row = step.root_of(cause.build.name), self.catalogue.package(cause.build.name, cause.build.version)
        tools = " ".join(map(shlex.quote, row.build.requires if row and row.build else ("setuptools", "wheel")))
        torch = step.resolved.get(TORCH)
        first = f"{TORCH}=={torch.version.public} " if torch else f"{TORCH} "
        prepare = f"{_installer(step)} {'' if cause.torch_is_installed else first}{tools}"

        def in_place(editor: Editor) -> None:
            editor.insert(step.command, prepare, before=True)
            if "--no-build-isolation" not in step.command.args:
                editor.add_argument(step.command, "--no-build-isolation")

        def afterwards(editor: Editor) -> str | None:
            if root.word in step.command.words or not editor.is_listed(root.word):
                raise CannotEdit
            editor.unlist(root.word)
            install = f"{_installer(step)} {shlex.quote(root.word.text)} --no-build-isolation"
            return _after(step, f"{prepare} && {install}", editor)

        yield in_place
        yield afterwards

    def _build_it_here(self, cause: MissingAtBuild, step: Step) -> Iterator[Edit]:
        """By itself where it can be, so that the step's other sources stay isolated."""
        build, install = cause.build, _installer(step)
        prepare = f"{install} {' '.join(map(shlex.quote, cause.requires))}"

        def in_place(editor: Editor) -> None:
            editor.insert(step.command, prepare, before=True)
            if cause.isolated:
                editor.add_argument(step.command, "--no-build-isolation")

        def beforehand(editor: Editor) -> str | None:
            alone = f"{install} --no-build-isolation --no-deps {shlex.quote(f'{build.name}=={build.version}')}"
            editor.insert(step.command, f"{prepare} && {alone}", before=True)
            return None

        if cause.requires and cause.isolated and build.origin == FROM_DEFAULT_INDEX:
            yield beforehand
        if cause.requires:
            yield in_place
        root = step.root_of(build.name)
        if root.requirement.name == build.name and build.origin == FROM_DEFAULT_INDEX:
            yield partial(_restate, step, root, Requirement(f"{build.name}>{build.version}"))

    def _apply(self, fix: Fix, step: Step, word: Word) -> Iterator[Edit]:
        """A rule's own fix, in the place of the requirement if it is one, and else as a last step."""
        package = self.fault.problem.package
        if isinstance(fix, UseWheel) and step.root_of(fix.package).word is word:
            url = shlex.quote(fix.url) if word in step.command.words else fix.url
            yield lambda editor: editor.replace_word(word, url)
        if isinstance(fix, KeepOne):
            yield from _in_place_of(fix.removed, fix.kept, step)
        if isinstance(fix, Require) and fix.replacing:
            yield from _in_place_of(fix.replacing.name, fix.requirements[0], step)
        if isinstance(fix, Require):
            first, *others = fix.requirements
            if step.tool != "conda" and not others and not fix.index.variant:
                yield from self._in_its_place(first)
                yield partial(_require, step, word, str(first))
            if first.name == TORCH != package and first.specifier:
                # What follows torch has to move with it.
                rows = filter(None, map(self.catalogue.package, self.fault.environment.packages))
                together = (*fix.requirements, *(Requirement(row.name) for row in rows if row.follows_torch))
                yield partial(_before, step, _command(replace(fix, requirements=together), step))
        last = self._last_step()
        yield partial(_after, last, _command(fix, last))

    def _in_its_place(self, requirement: Requirement) -> Iterator[Edit]:
        installed = self.fault.environment.packages.get(requirement.name)
        if self.fault.problem.code in _OF_VERSIONS and installed and (step := installed.step) and step.tool != "conda":
            root = step.root_of(requirement.name)
            if root.requirement.name == requirement.name:
                yield partial(_restate, step, root, requirement)

    def _last_step(self, name: str | None = None) -> Step:
        return next(change.step for change in reversed(self.fault.environment.changes) if name in (None, change.name))


def _command(fix: Fix, step: Step) -> str:
    return word_fix(fix, "plan", _installer(step))


def _installer(step: Step) -> str:
    """As the plan spells it, so that the same environment is meant."""
    if step.synced:
        tool = step.synced.request.project.tool
        return "uv pip install" if tool == "uv" else f"{tool} run pip install"
    spelt = re.search(
        r"((?:conda|poetry|pdm|pixi|uv) run .*?)?(\S*python\S* -m |uv )?\S*pip[\d.]* install", str(step.command)
    )
    return (spelt[0] if spelt else "pip install") + " --system" * ("--system" in step.command.args)


def _in_place_of(name: str, new: Requirement, step: Step) -> Iterator[Edit]:
    for root in (root for root in step.roots if root.requirement.name == name):
        text = shlex.quote(str(new)) if root.word in step.command.words else str(new)
        yield partial(Editor.replace_word, word=root.word, new=text)


def _move(step: Step, anchor: Step, editor: Editor) -> None:
    editor.insert(anchor.command, editor.written(step.command))
    editor.remove(step.command)


def _before(step: Step, command: str, editor: Editor) -> None:
    editor.insert(step.command, command, before=True)


def _after(step: Step, command: str, editor: Editor) -> str | None:
    if not step.command.source:
        return command
    editor.insert(step.command, command)
    return None


def _restate(step: Step, root: Root, requirement: Requirement, editor: Editor) -> None:
    """Gives a requirement of the plan other versions."""
    stated = parse_requirement(root.word.text)
    if stated is None or stated.url or stated.name != requirement.name:
        raise CannotEdit
    restated = Requirement(root.word.text)
    restated.specifier = requirement.specifier
    is_listed = root.word not in step.command.words and editor.is_listed(root.word)
    editor.replace_word(root.word, str(restated) if is_listed else shlex.quote(str(restated)))


def _require(step: Step, beside: Word, requirement: str, editor: Editor) -> None:
    if step.synced:
        raise CannotEdit
    if beside not in step.command.words and editor.is_listed(beside):
        editor.list_beside(beside, requirement)
    else:
        editor.add_argument(step.command, shlex.quote(requirement))
