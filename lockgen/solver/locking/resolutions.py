"""Solves the targets of a spec, each to a resolution: the Python side, the conda side and the recipes."""

from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

from lockgen.formats.consistency import audit_lock, once_each
from lockgen.formats.drift import inputs_of
from lockgen.formats.lock_format import without_edits
from lockgen.model.build import Build
from lockgen.model.errors import Refusal, Undecided
from lockgen.model.imports import merged_needs
from lockgen.model.linking import evidence
from lockgen.model.lock import DEFAULT_TARGET, Lock, Resolution, with_compat
from lockgen.model.origin import Git
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.report import Report
from lockgen.model.spec import LocalRequirement, Spec
from lockgen.model.stack import Stack
from lockgen.model.urls import git_urls
from lockgen.session import Session
from lockgen.solver.locking.conda_sharing import Packages, solve_conda_sides
from lockgen.solver.locking.conda_side import provided_by
from lockgen.solver.locking.differences import not_shared, unused_without
from lockgen.solver.locking.in_target import failing_in
from lockgen.solver.locking.leaving_out import LeavingOut
from lockgen.solver.locking.recipes import add_recipes
from lockgen.solver.locking.sharing import Sharing, Versions, misses_wheel, preferring
from lockgen.solver.options import Options, Solution
from lockgen.solver.solve import solve


def new_lock(
    session: Session, spec: Spec, options: Options, old: Lock | None, floors: Lock | None, fixed: Collection[str]
) -> tuple[Lock, Report]:
    """The versions of `old` stay wherever they can, and its `fixed` targets whole. An upgrade starts from `floors`."""
    targets = _Targets(session, spec, replace(options, for_lock=True), old, floors, fixed)
    try:
        return targets.lock()
    except Refusal as error:
        error.problems = targets.leaving_out.advised(error)
        raise


class _Targets:
    def __init__(
        self,
        session: Session,
        spec: Spec,
        options: Options,
        old: Lock | None,
        floors: Lock | None,
        fixed: Collection[str],
    ) -> None:
        self._session, self._spec, self._options, self._old = session, spec, options, old
        self._inputs, self._every = inputs_of(spec), spec.every_target
        self._previous, self._floors = (
            {name: without_edits(lock, name) for name in self._every if name in lock.resolutions} if lock else {}
            for lock in (old, floors)
        )
        self._fixed = {name: self._previous[name] for name in fixed}
        self._specs = {name: spec.for_target(name) for name in self._every if name not in fixed}
        self._started_from: list[str] = []
        self._conda: Future[dict[str, Packages]]
        self.leaving_out = LeavingOut(self._every, self._specs, self._attempt)

    def lock(self) -> tuple[Lock, Report]:
        previous, upgrade = self._previous, self._options.upgrade
        targets = {name: named.target for name, named in self._every.items()}
        before = {name: resolution.stack.without(*upgrade) for name, resolution in previous.items()}
        changed = [name for name in self._specs if name in previous and previous[name].target != targets[name]]
        sharing = Sharing(self._solve, self._misses_wheel, targets, before, self._fixed, changed)
        kept = {
            name: [each for each in previous[name].conda if each.name not in upgrade] if name in previous else []
            for name in self._specs
        }
        with ThreadPoolExecutor(1) as worker:
            self._conda = worker.submit(solve_conda_sides, self._session, self._specs, kept, [*self._fixed.values()])
            solutions = sharing.run()
        resolutions, problems = dict(self._fixed), {}
        for name, solution in solutions.items():
            with failing_in(name):
                resolutions[name], problems[name] = self._resolution(name, self._specs[name], solution)
        lock = Lock(self._inputs, {name: resolutions[name] for name in self._every})
        problems |= {name: tuple(audit_lock(lock.alone(name), self._session.catalogue)) for name in self._fixed}
        said = (*once_each({name: problems[name] for name in self._every}), *sharing.notes(), *unused_without(lock))
        assumptions = tuple(
            dict.fromkeys(chain(self._started_from, *(solution.assumptions for solution in solutions.values())))
        )
        return lock, Report((*said, *not_shared(lock, self._fixed)), lock.pick().stack, assumptions)

    def _solve(self, name: str, shared: Versions, ceilings: Versions) -> Solution:
        with failing_in(name):
            return self._solution(name, self._specs[name], preferring(self._options_for(name), shared, ceilings))

    def _attempt(self, name: str, spec: Spec) -> None:
        self._resolution(name, spec, self._solution(name, spec, replace(self._options_for(name), explain=False)))

    def _solution(self, name: str, spec: Spec, options: Options) -> Solution:
        spec = self._with_conda(name, spec)
        if spec.conda:
            provided = provided_by(self._session, spec, self._conda.result()[name])
            options = replace(options, present=provided, fixed=frozenset(provided))
        return solve(self._session, spec, options)

    def _with_conda(self, name: str, spec: Spec) -> Spec:
        return replace(spec, target=with_compat(spec.target, self._conda.result()[name])) if spec.conda else spec

    def _options_for(self, name: str) -> Options:
        options, previous = self._options, self._previous.get(name)
        if name in self._floors:
            options = replace(options, floors=self._floors[name].stack)
        if self._old and previous:
            inputs, same_target = self._old.inputs, previous.target == self._specs[name].target
            lists = (inputs.requires, inputs.constraints, inputs.overrides, *inputs.groups.values())
            urls = git_urls(chain(*lists, *(build.requires for build in previous.stack.values())))
            options = replace(options, previous=previous.stack, previous_urls=urls, same_target=same_target)
        elif not (self._old or self._floors) and any(
            isinstance(each, LocalRequirement) for each in self._spec.all_requires
        ):
            from lockgen.formats.own_settings import uv_versions

            stack, urls, self._started_from = uv_versions(self._session, self._specs[name])
            options = replace(options, previous=options.previous.with_builds(*stack.values()), previous_urls=urls)
        elif self._old and (commits := self._git_builds()):
            # A new target takes the commits that the others have.
            urls = git_urls(map(str, self._spec.all_requires)) & git_urls(
                chain(self._old.inputs.requires, *self._old.inputs.groups.values())
            )
            options = replace(options, previous=commits, previous_urls=urls)
        # Only another real import would find these again.
        locked = options.floors or options.previous
        tested = {each.name: needs for each in locked.values() if (needs := tuple(n for n in each.imports if n.error))}
        return replace(options, imports=merged_needs(tested, options.imports))

    def _git_builds(self) -> Stack:
        builds = (build for resolution in self._previous.values() for build in resolution.stack.values())
        return Stack(build for build in builds if isinstance(build.origin, Git))

    def _misses_wheel(self, name: str, build: Build) -> bool:
        return misses_wheel(self._session, self._specs[name], self._options, build)

    def _resolution(self, name: str, spec: Spec, solution: Solution) -> tuple[Resolution, tuple[Problem, ...]]:
        spec, without = self._with_conda(name, spec), self._every[name].without
        stack, conda = _with_evidence(solution.stack), self._conda.result()[name]
        resolution = Resolution(spec.target, stack, solution.roots, solution.dependencies, conda)
        resolution = replace(resolution, only_in=solution.only_in, without=tuple(sorted(without)))
        # Another target may have the package that these settings are for.
        used = {package: each for package, each in spec.build.items() if name == DEFAULT_TARGET or package in stack}
        resolution, about_recipes = add_recipes(
            self._session, replace(spec, build=used), resolution, self._previous.get(name)
        )
        problems = (*solution.problems, *about_recipes)
        if errors := errors_in(problems):
            # No verdict can be given if the source build was only the second choice, after an unreachable wheel.
            failed = {error.package for error in errors}
            passed_over = [each for each in problems if each.code == Code.OUT_OF_REACH and each.package in failed]
            raise Undecided(*passed_over, *errors) if passed_over else Refusal(*errors)
        return resolution, problems


def _with_evidence(stack: Stack) -> Stack:
    torch = stack.torch
    linked = (
        replace(build, built_for=replace(build.built_for, linked_to=torch.version))
        for build in stack.values()
        if torch and build.built_for and evidence(build, torch) == "linked"
    )
    return stack.with_builds(*linked)
