"""From a spec to a stack: resolvelib chooses the coupled builds, uv completes them, and `audit` judges."""

from contextlib import closing
from dataclasses import replace

from packaging.requirements import Requirement

from lockgen.model.build import TORCH
from lockgen.model.completion import UvConflict, UvResult
from lockgen.model.errors import LockgenError, Refusal, Undecided, Unreachable
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack
from lockgen.rules.audit import audit
from lockgen.session import Session
from lockgen.solver.explain.held_back import held_back
from lockgen.solver.explain.missing import unknown_extras
from lockgen.solver.explain.refusal import refusal, uv_refusal
from lockgen.solver.hashes import lacks_hash, with_hash, with_hashes
from lockgen.solver.options import Options, Solution
from lockgen.solver.search.candidate import required
from lockgen.solver.search.completion import Completion, path_to
from lockgen.solver.search.direct import read_roots
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.images import on_base_image
from lockgen.solver.search.resolve import Choice, Conflict, Query, search
from lockgen.solver.search.variants import choose

MAX_ATTEMPTS = 40
"""How many choices uv is asked to complete before the solver gives up."""


def solve(session: Session, spec: Spec, options: Options | None = None) -> Solution:
    """Raises Refusal where no stack exists, and Undecided where that cannot be told."""
    options, assumptions = on_base_image(session, spec, options or Options())
    roots = read_roots(session, spec, options)
    assumptions += roots.assumptions
    with closing(CandidateFinder(session, spec, options, roots)) as finder, session.progress.task("Solving"):
        try:
            solution = _Solver(finder).run()
        except LockgenError as error:
            error.assumptions += tuple(assumptions)
            raise
    return replace(solution, assumptions=(*assumptions, *solution.assumptions))


class _Solver:
    def __init__(self, finder: CandidateFinder) -> None:
        self._finder = finder
        self._query = Query(tuple(map(finder.requested, finder.roots.requirements)))
        self._tied: set[str] = set()
        """Packages that link no torch but are pinned too, because a bound holds for their version."""
        self._waived: set[str] = set()
        """Packages for which a bound that is only preferred could not be kept."""
        self._conflicts: list[UvConflict] = []
        self._passed_over: list[Problem] = []

    def run(self) -> Solution:
        finder = self._finder
        finder.warm_up(finder.roots.requirements)
        for _ in range(MAX_ATTEMPTS):
            choice, notes = choose(finder, self._query)
            if isinstance(choice, Conflict):
                raise self._refusal(notes)
            if finder.options.for_lock and not self._can_hash(choice):
                continue
            completion = Completion(finder, choice, self._tied, self._waived)
            try:
                result = completion.resolve()
            except UvConflict as conflict:
                self._learn_from_conflict(completion, conflict)
                continue
            if surprises := completion.surprises(result):
                self._take_over(surprises, result, choice)
                continue
            if unweighed := completion.unweighed_bounds(result):
                finder.followed |= unweighed
                continue
            if sacrificed := completion.sacrificed(result):
                self._tied |= sacrificed
                continue
            stack = completion.stack(result)
            problems = self._audit(stack)
            if errors := errors_in(problems):
                self._learn_from_errors(errors, stack, result, choice)
                continue
            notes += [*unknown_extras(finder, choice), *held_back(finder, choice, stack, result)]
            return self._solution(stack, result, [*problems, *notes])
        message = f"gave up after {MAX_ATTEMPTS} choices of builds, none of which could be completed"
        detail = tuple(conflict.proof.explanation for conflict in self._conflicts[-1:])
        raise Undecided(
            Problem.plain(Code.GAVE_UP, message, fix="pin torch, or the package that matters most", detail=detail)
        )

    def _can_hash(self, choice: Choice) -> bool:
        finder = self._finder
        for build in filter(lacks_hash, choice.stack(finder).values()):
            try:
                with_hash(finder.session, finder.spec, finder.options, build)
            except Unreachable as error:
                if not (build.artifact and build.artifact.source == "url"):
                    raise
                message = f"{build.filename} was passed over: its hash is not known, and it is out of reach ({error})."
                fix = error.problems[0].fix or "lock again where it can be downloaded"
                self._passed_over.append(Problem.plain(Code.OUT_OF_REACH, message, "warning", build.name, fix))
                finder.hashed_only = True
                return False
        return True

    def _learn_from_conflict(self, completion: Completion, conflict: UvConflict) -> None:
        preferred = {bound.dependency for bound in completion.bounds if bound.severity != "error"}
        if blocking := set(filter(conflict.mentions, preferred)):
            self._waived |= blocking
            return
        self._conflicts.append(conflict)
        blamed = completion.blamed(conflict)
        if not blamed:
            raise uv_refusal(self._finder, conflict)
        # Following the packages of the proof lets resolvelib step over all that would fail in the same way.
        self._finder.followed |= {*conflict.proof.names}
        self._query = replace(self._query, dead_ends=(*self._query.dead_ends, blamed))

    def _take_over(self, names: list[str], result: UvResult, choice: Choice) -> None:
        finder = self._finder
        for name in names:
            path = list(path_to(name, [*finder.roots.names, *finder.options.bystanders], result.packages))
            known = all(
                finder.follows(each.name) and {*each.extras} <= finder.extras.get(each.name, set()) for each in path
            )
            for package in path:
                finder.followed.add(package.name)
                finder.extras.setdefault(package.name, set()).update(package.extras)
            if known or path[-1].name not in finder.roots.names:
                # uv departed from the choice somewhere along the path, so leave it no room there.
                self._tied |= {package.name for package in path}
                if name not in choice.candidates and not any(package.name in choice.candidates for package in path[1:]):
                    self._query = self._query.also(required(Requirement(name)))

    def _audit(self, stack: Stack) -> list[Problem]:
        """With what else the image holds, since replacing a package can break its neighbours."""
        finder = self._finder
        others = finder.options.present if finder.target.base else Stack()
        before = audit(others, finder.target, finder.catalogue) if others else []
        problems = audit(others.with_builds(*stack.values()), finder.target, finder.catalogue)
        asked = [each for each in problems if each.package in stack or each.package is None]
        new = [replace(each, severity="warning") for each in problems if each not in asked and each not in before]
        return asked + new

    def _learn_from_errors(self, errors: list[Problem], stack: Stack, result: UvResult, choice: Choice) -> None:
        broken = {error.package for error in errors if error.package in stack and error.package not in self._tied}
        if not broken:
            raise Refusal(*errors)
        names = sorted(filter(None, broken))
        self._take_over(names, result, choice)
        self._tied.update(names)

    def _refusal(self, notes: list[Problem]) -> LockgenError:
        finder = self._finder
        without_dead_ends = replace(self._query, dead_ends=())
        if self._conflicts and isinstance(search(finder, without_dead_ends), Choice):
            return uv_refusal(finder, self._conflicts[0])
        if self._passed_over:
            return Undecided(*(replace(each, severity="error") for each in self._passed_over))
        error = refusal(finder, without_dead_ends)
        error.problems += tuple(notes)
        return error

    def _solution(self, stack: Stack, result: UvResult, problems: list[Problem]) -> Solution:
        finder = self._finder
        if finder.options.for_lock:
            stack = with_hashes(finder.session, finder.spec, finder.options, stack)
        for build in stack.values():
            if build.artifact and build.artifact.source == "url" and lacks_hash(build):
                message = f"The hash of {build.filename} is not known; `lockgen lock` downloads it to learn it."
                problems.append(Problem.plain(Code.UNKNOWN_HASH, message, "warning", build.name))
        dependencies = {
            name: tuple(sorted({*package.dependencies, *([TORCH] if stack[name].built_for and stack.torch else [])}))
            for name, package in result.packages.items()
        }
        return Solution(
            stack, tuple(finder.roots.names), dependencies, (*self._passed_over, *problems), result.assumptions
        )
