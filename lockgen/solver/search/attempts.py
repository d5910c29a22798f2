"""The solver's loop: resolvelib chooses the coupled builds, uv completes them, and `audit` checks the whole."""

from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from lockgen.model.causes.solver import GaveUp, NotConsidered
from lockgen.model.completion import UvConflict, UvResult
from lockgen.model.errors import Refusal, Undecided, Unreachable
from lockgen.model.origin import Url
from lockgen.model.problem import Cause, Code, Problem, errors_in
from lockgen.model.stack import Stack
from lockgen.rules.allow import as_allowed
from lockgen.rules.audit import audit
from lockgen.scan.imports.stack import ImportCheck
from lockgen.solver.hashes import lacks_hash, with_hash
from lockgen.solver.search.candidate import required
from lockgen.solver.search.completion import Completion
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.head_start import head_start
from lockgen.solver.search.libraries import is_old_fault, library_dead_end, with_libraries
from lockgen.solver.search.preferences import choose
from lockgen.solver.search.resolve import Choice, Conflict, DeadEnd, Query, shortest_paths

MAX_ATTEMPTS = 40
"""How many choices uv is asked to complete before the solver gives up."""


@dataclass(frozen=True)
class Solved:
    choice: Choice
    result: UvResult
    stack: Stack
    warnings: list[Problem]


class NoVersionHelps(Refusal):
    """The stack does not import, and other versions of its packages would not change that."""


class Attempts:
    """Each failed attempt teaches the next one something."""

    def __init__(self, finder: CandidateFinder) -> None:
        self._finder = finder
        limits = (replace(required(each), optional=True) for each in finder.limits.constraints)
        self.query = Query((*map(finder.requested, finder.roots.requirements), *limits))
        self.conflicts: list[UvConflict] = []
        self.passed_over: list[Problem] = []
        self.notes: list[Problem] = []
        self._tied: set[str] = set()
        """Packages that link no torch but are pinned too, because a rule or a bound concerns their version."""
        self._waived: set[str] = set()
        """Packages for which a bound that is only preferred could not be kept."""
        self._last_failure: Cause | None = None

    def run(self) -> Solved | None:
        """None where no choice is left. Raises UvConflict where no other choice would help."""
        with head_start(self._finder):
            return self._until_solved()

    def _until_solved(self) -> Solved | None:
        finder = self._finder
        for _ in range(MAX_ATTEMPTS):
            choice, self.notes = choose(finder, self.query)
            if isinstance(choice, Conflict):
                return None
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
            elif unweighed := completion.unweighed_bounds(result):
                finder.followed |= unweighed
            elif sacrificed := completion.sacrificed(result):
                self._tied |= sacrificed
            elif errors := errors_in(problems := self._audit(stack := completion.stack(result), result)):
                self._learn_from_errors(errors, result, choice)
            elif not finder.options.import_check:
                return Solved(choice, result, stack, problems)
            elif not self._learn_from_imports(stack := self._read_imports(stack, result), result, choice):
                if errors := errors_in(problems := self._audit(stack, result)):
                    raise NoVersionHelps(*map(finder.limits.as_left_out, errors))
                return Solved(choice, result, stack, problems)
        raise Undecided(Problem(Code.GAVE_UP, GaveUp(MAX_ATTEMPTS, self._last_failure)))

    def _can_hash(self, choice: Choice) -> bool:
        finder = self._finder
        for build in filter(lacks_hash, choice.stack(finder).values()):
            try:
                with_hash(finder.session, finder.spec, finder.options, build)
            except Unreachable as error:
                if not isinstance(build.origin, Url):
                    raise
                note = Problem.of(Code.OUT_OF_REACH, NotConsidered(build, error.problems[0].cause), build)
                self.passed_over.append(replace(note, severity="warning", fixes=error.problems[0].fixes))
                finder.hashed_only = True
                return False
        return True

    def _learn_from_conflict(self, completion: Completion, conflict: UvConflict) -> None:
        preferred = {bound.dependency for bound in completion.bounds if bound.severity != "error"}
        if blocking := set(filter(conflict.mentions, preferred)):
            self._waived |= blocking
            return
        if not (blamed := completion.blamed(conflict)):
            raise conflict
        self.conflicts.append(conflict)
        self._last_failure = conflict.problems[0].cause
        # Following the packages of the proof lets resolvelib step over all that would fail in the same way.
        self._finder.followed |= {*conflict.proof.names}
        self.query = self.query.avoiding(DeadEnd(blamed))

    def _take_over(self, names: list[str], result: UvResult, choice: Choice) -> None:
        finder = self._finder
        dependencies = {name: package.dependencies for name, package in result.packages.items()}
        roots = [*finder.roots.names, *finder.options.bystanders]
        paths = shortest_paths(roots, lambda name: dependencies.get(name, ()))
        for name in names:
            path = [result.packages[each] for each in (name, *reversed(paths.get(name, ())))]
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
                    self.query = self.query.also(required(Requirement(name)))

    def _read_imports(self, stack: Stack, result: UvResult) -> Stack:
        finder, spec = self._finder, self._finder.spec
        dependencies = {name: package.dependencies for name, package in result.packages.items()}
        if finder.options.read_imports:
            return finder.options.read_imports(stack, dependencies)
        check = ImportCheck(finder.session, spec.target, spec.as_of, spec.folder, is_whole=not spec.conda)
        return check.read(stack, finder.roots.names, dependencies)

    def _learn_from_imports(self, stack: Stack, result: UvResult, choice: Choice) -> bool:
        finder = self._finder
        # What the spec leaves out is not brought back, nor is a release from before it was needed looked for.
        needs = ((name, need) for name in stack for need in stack[name].imports)
        new = [each for each in needs if each[1].provider not in finder.limits.excluded and finder.learnt.learn(*each)]
        importers = sorted({name for name, _ in new})
        self._take_over([name for name in importers if name not in self._tied], result, choice)
        self._tied.update(importers)
        finder.followed.update(need.provider for _, need in new if need.provider and need.has_range)
        return bool(new)

    def _audit(self, stack: Stack, result: UvResult) -> list[Problem]:
        """With what else the image holds, since replacing a package can break its neighbours."""
        finder = self._finder
        others = finder.options.present if finder.target.base else Stack()
        before = audit(others, finder.target, finder.catalogue) if others else []
        whole = with_libraries(finder, others.with_builds(*stack.values()), result)
        whole = finder.limits.with_left_out(whole, finder.catalogue)
        problems = [each for each in audit(whole, finder.target, finder.catalogue) if not is_old_fault(finder, each)]
        asked = [each for each in problems if each.package in stack or each.package is None]
        new = [replace(each, severity="warning") for each in problems if each not in asked and each not in before]
        return [as_allowed(each, finder.spec.allow) for each in asked] + new

    def _learn_from_errors(self, errors: list[Problem], result: UvResult, choice: Choice) -> None:
        """Take over what breaks, then what plays a part. If the error stays, rule out those versions together."""
        error, free = errors[0], result.packages.keys() - self._tied
        involved = result.packages.keys() & {error.package, *(build.name for build in error.related)}
        self._last_failure = error.cause
        if dead_end := library_dead_end(self._finder, error, result):
            self._take_over(sorted(dead_end.versions), result, choice)
            self.query = self.query.avoiding(dead_end)
        elif names := sorted(free & {each.package for each in errors} or free & involved):
            self._take_over(names, result, choice)
            self._tied.update(names)
        elif not involved:
            raise Refusal(*errors)
        elif unchosen := sorted(involved - choice.candidates.keys()):
            self._take_over(unchosen, result, choice)
        else:
            versions = {name: choice.candidates[name].version for name in sorted(involved)}
            self.query = self.query.avoiding(DeadEnd(versions, error))
