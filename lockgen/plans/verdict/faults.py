"""The audit of what a replay leaves, with each problem traced to the requirement that caused it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.build import TORCH, Build
from lockgen.model.causes import plans as causes
from lockgen.model.causes.imports import MissingName, OnlyRaises
from lockgen.model.causes.libraries import SharedFiles
from lockgen.model.causes.rules import BrokenBound
from lockgen.model.fixes import Remove, Require
from lockgen.model.origin import FROM_DEFAULT_INDEX, Local
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.stack import Stack
from lockgen.plans.replay.environment import Installed, Move, PlanEnvironment, Root, Step, StepFailure
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay.resolving import limits_on
from lockgen.plans.verdict.imports import PlanImports
from lockgen.plans.verdict.libraries import with_plan_libraries
from lockgen.plans.words import Word
from lockgen.rules.audit import audit, audit_pair
from lockgen.rules.rocm import is_rocm
from lockgen.scan.binary.inspect import (
    has_unconfirmed_label,
    is_from_further_index,
    with_exports,
    with_wheel_needs,
    worth_reading,
)
from lockgen.scan.binary.picks import with_wheel_picks
from lockgen.session import Session

if TYPE_CHECKING:
    from lockgen.plans.managed import Synced

OF_A_PAIR = (Code.TORCH_MISMATCH, Code.CXX11_ABI, Code.CUDA_RUNTIME)


Key = tuple[str, str | None, Code, str | None]


@dataclass(frozen=True)
class Fault:
    problem: Problem
    environment: PlanEnvironment
    word: Word | None = None
    """None for what the image brings."""
    step: Step | None = None
    move: Move | None = None
    """The change of torch that broke it."""
    failed: bool = False
    """The step itself fails."""

    @property
    def is_error(self) -> bool:
        return self.problem.severity == "error"

    @property
    def synced(self) -> "Synced | None":
        """Of the step, if all that it involves came from a project, which is then the thing to change."""
        packages = self.environment.packages
        steps = (packages[build.name].step for build in self.problem.related if build.name in packages)
        is_its_own = all(step and step.synced for step in steps) and not self.move
        return self.step.synced if self.step and is_its_own else None

    @property
    def key(self) -> Key:
        """The same before and after an edit of the plan."""
        return self.environment.name, self.problem.package, self.problem.code, self.provider

    @property
    def provider(self) -> str | None:
        """The package that lacks a name."""
        cause = self.problem.cause
        return cause.needs[0].provider if isinstance(cause, MissingName) else None


def faults_of(world: SimulatedMachine) -> list[Fault]:
    faults: list[Fault] = []
    for environment in world.environments.values():
        if environment.is_used or environment.target.base:
            failures = (each for each in environment.failures if not _made_up(environment, each))
            faults += [Fault(each.problem, environment, each.word, each.step, failed=True) for each in failures]
            faults += _merged(list(_Tracer(world, environment).faults()))
    return sorted(faults, key=_rank)


def _rank(fault: Fault) -> tuple[bool, int, bool]:
    """Errors in the order of the plan and, of those of one step, source builds first."""
    installed = fault.environment.packages.get(fault.problem.package or "")
    return not fault.is_error, fault.step.number if fault.step else 0, not (installed and installed.made_for)


def _made_up(environment: PlanEnvironment, failure: StepFailure) -> bool:
    """`pip install a || pip install a --no-build-isolation`."""
    if failure.problem.code == Code.INSTALL_FAILED and failure.step.command.tested:
        return any(change.step.number > failure.step.number for change in environment.changes)
    later = environment.packages.get(failure.problem.package or "")
    return bool(failure.step.command.tested and later and later.step and later.step.number > failure.step.number)


def _merged(faults: list[Fault]) -> list[Fault]:
    """An image holds much that the plan never asks for. One warning covers all of that which a new torch breaks."""
    unused = [fault for fault in faults if fault.move and not fault.is_error]
    if not unused:
        return faults
    names = tuple(dict.fromkeys(str(fault.problem.package) for fault in unused))
    problem = Problem(Code.IMAGE_TORCH_REPLACED, causes.ImageTorchReplaced(names), "warning", TORCH, (Remove(names),))
    return [*(fault for fault in faults if not fault.move or fault.is_error), replace(unused[0], problem=problem)]


@dataclass
class _Tracer:
    world: SimulatedMachine
    environment: PlanEnvironment

    @cached_property
    def imports(self) -> PlanImports:
        return PlanImports(self.world, self.environment)

    def faults(self) -> Iterator[Fault]:
        environment, reported = self.environment, set()
        self._read_binaries()
        stack = Stack(map(self._with_exports, environment.stack.values()))
        stack = with_plan_libraries(self.world, environment, stack)
        for problem in audit(self.imports.read(stack), environment.target, self.world.session.catalogue):
            installed = environment.packages.get(problem.package or "")
            if installed is None:
                yield Fault(problem, environment)
            elif (
                problem.code in OF_A_PAIR and environment.torch and self._is_incompatible(installed, environment.torch)
            ):
                if problem.package not in reported:
                    reported.add(problem.package)
                    yield self._of_pair(problem, installed, environment.torch)
            elif isinstance(problem.cause, SharedFiles):
                names = {problem.cause.owner.name, problem.cause.other.name}
                if last := next((move for move in reversed(environment.changes) if move.name in names), None):
                    yield self._at(problem, last.name, last.step)
            elif isinstance(problem.cause, BrokenBound):
                yield self._of_bound(problem, problem.cause)
            elif isinstance(problem.cause, MissingName):
                yield self._of_name(problem, problem.cause)
            elif isinstance(problem.cause, OnlyRaises) and installed.step and installed.step.has_unread_index:
                yield self._at(_doubted(problem, "other-index"), installed.build.name, installed.step)
            elif problem.code == Code.TORCH_MISSING and (environment.unknown_contents or environment.unseen):
                continue
            elif problem.code == Code.TORCH_MISSING and installed.step and (removal := self._removal_of_torch()):
                error = replace(problem, severity="error")
                yield Fault(error, environment, removal.command.words[0], removal)
            elif installed.step or (problem.severity == "error" and problem.package == TORCH):
                yield self._at(problem, installed.build.name, installed.step)

    def _read_binaries(self) -> None:
        """Of the wheels whose torch neither a pin nor the catalogue gives, and of those that pick a library."""
        packages, session = self.environment.packages, self.world.session
        for name, installed in list(packages.items()) if TORCH in packages else ():
            build = installed.build
            is_own, on_rocm = is_from_further_index(build), is_rocm(packages[TORCH].build)
            is_at_hand = is_own or build.origin == FROM_DEFAULT_INDEX or isinstance(build.origin, Local)
            if is_at_hand and (
                has_unconfirmed_label(build, session.catalogue)
                or worth_reading(build, session.catalogue, requested=is_own, on_rocm=on_rocm)
            ):
                build = with_wheel_needs(session, build)
            if is_at_hand and not self._overrides_pick(build):
                build = with_wheel_picks(session, build)
            if build is not installed.build:
                packages[name] = replace(installed, build=build)

    def _overrides_pick(self, build: Build) -> bool:
        row = self.world.session.catalogue.package(build.name, build.version)
        variable = row and row.picks and row.picks.variable
        return any(variable in text for text in self.world.workspace.disk.texts.values()) if variable else False

    def _with_exports(self, build: Build) -> Build:
        """From the shipped index alone: a check does not wait for a whole torch wheel."""
        bare = replace(build, artifact=None)
        return replace(
            build, torch=with_exports(self.world.session, bare, platform=self.environment.target.platform).torch
        )

    def _removal_of_torch(self) -> Step | None:
        return next((change.step for change in reversed(self.environment.changes) if change.name == TORCH), None)

    def _is_incompatible(self, installed: Installed, torch: Build) -> bool:
        target, catalogue = self.environment.target, self.world.session.catalogue
        return bool(errors_in(audit_pair(installed.build, self._with_exports(torch), target, catalogue)))

    def _at(self, problem: Problem, name: str, step: Step | None) -> Fault:
        return Fault(problem, self.environment, step.root_of(name).word if step else None, step)

    def _of_pair(self, problem: Problem, installed: Installed, torch: Build) -> Fault:
        extension, move = installed.build, self._breaking_move(installed)
        if move is None or move.new is None or move.old is None:
            if installed.cached_by and installed.step and installed.made_for:
                stale = causes.StaleCachedWheel(extension, installed.made_for, torch, installed.step.tool)
                problem = replace(problem, code=Code.STALE_BUILD, cause=stale)
            elif installed.isolated and installed.made_for:
                problem = replace(problem, cause=causes.BuiltInIsolation(problem.cause, installed.made_for))
            return self._at(problem, extension.name, installed.step)
        root, mover = cause_of(self.world.session, self.environment, move)
        cause = causes.StepMovesTorch(extension, move.old.build.version, move.new.build.version, mover, problem)
        in_use = extension.name in self.environment.wanted or self.world.facts.project(extension.name).imported_unasked
        matters = installed.step is not None or in_use
        problem = replace(problem, code=Code.TORCH_CHANGED, cause=cause, severity="error" if matters else "warning")
        return Fault(problem, self.environment, root.word, move.step, move)

    def _breaking_move(self, installed: Installed) -> Move | None:
        """The last change from a torch that it fitted, unless that was before its time."""
        changes = self.environment.changes
        arrival = max((at for at, change in enumerate(changes) if change.name == installed.build.name), default=-1)
        # A source is built before the torch of the same step arrives.
        built_early = installed.made_for is not None and not installed.isolated and not installed.cached_by
        before, found = None, None
        for at, change in enumerate(changes):
            if change.name == TORCH:
                before = change.old or before
                is_later = built_early if change.step is installed.step else at > arrival
                was_its_own = before and (
                    before.build == installed.made_for or not self._is_incompatible(installed, before.build)
                )
                if is_later and was_its_own and change.new and change.new.build != installed.made_for:
                    found = replace(change, old=before)
        return found

    def _of_bound(self, problem: Problem, bound: BrokenBound) -> Fault:
        """Whichever of the two came last is the cause."""
        names = {bound.build.name, bound.dependency.name}
        if problem.severity == "error" and self.imports.is_patched(bound.build.name):
            problem = _doubted(problem, "patched")
        return self._of_two(problem, names, names)

    def _of_name(self, problem: Problem, missing: MissingName) -> Fault:
        """The wrong release is the one that the plan left free, the provider first; of two pins, the later."""
        importer, need, packages = missing.importer.name, missing.needs[0], self.environment.packages
        names = [name for name in (need.provider, importer) if name and name in packages and packages[name].step]
        if packages[importer].resolved_with is None:
            problem = replace(problem, cause=replace(missing, may_be_declared=True))
        if problem.severity == "error" and (doubt := self.imports.doubt(importer, need)):
            problem = _doubted(problem, doubt)
        free = [name for name in names if not self.imports.pins(name)]
        fixes = sorted(
            problem.fixes, key=lambda fix: not (isinstance(fix, Require) and fix.requirements[0].name in free)
        )
        return self._of_two(replace(problem, fixes=tuple(fixes)), {*names}, {*(free[:1] or names)})

    def _of_two(self, problem: Problem, names: set[str], suspects: set[str]) -> Fault:
        change = next((change for change in reversed(self.environment.changes) if change.name in suspects), None)
        if change is None:
            return Fault(replace(problem, severity="warning"), self.environment)
        blamed = {*names, change.step.root_of(change.name).requirement.name}
        steps = [installed.step for name in names if (installed := self.environment.packages.get(name))]
        if any(step and blamed & step.guessed for step in steps):
            problem = replace(problem, severity="warning", cause=causes.CheckedOnSubstitute(problem.cause))
        return self._at(problem, change.name, change.step)


def _doubted(problem: Problem, doubt: causes.Doubt) -> Problem:
    return replace(problem, severity="warning", cause=causes.MayWork(problem.cause, doubt))


def cause_of(session: Session, environment: PlanEnvironment, change: Move) -> tuple[Root, Build | None]:
    """The requirement, and the package whose own requirement ruled out the version that was there."""
    step, name = change.step, change.name
    if change.old is None:
        return step.root_of(name), None
    old = change.old.build.version
    for root in step.roots:
        if root.requirement.name == name and _excludes(root.requirement, old):
            return root, None
    named = [root.requirement.name for root in step.roots]
    dependents = [each for each in step.resolved.values() if name in each.dependencies]
    # vllm comes before the torchvision that it brings.
    names = {each.name for each in dependents}
    for dependent in sorted(dependents, key=lambda each: (each.name not in named, -len(names & {*each.dependencies}))):
        if any(_excludes(each, old) for each in limits_on(name, dependent, session, environment)):
            return step.root_of(dependent.name), Build(dependent.name, dependent.version)
    return step.root_of(name), None


def _excludes(requirement: Requirement, version: Version) -> bool:
    return not requirement.specifier.contains(version, prereleases=True)
