"""Why there is no solution: the requirements that conflict, and the rule that they break."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import chain

from packaging.requirements import Requirement

from lockgen.model.build import TORCH
from lockgen.model.causes.solver import Given, NoRelease, NoWheel, NoWheelForTorch, Requires, Unsatisfiable
from lockgen.model.completion import UvConflict
from lockgen.model.errors import BadInput, LockgenError, Refusal, Undecided, did_you_mean
from lockgen.model.fixes import Require
from lockgen.model.problem import Cause, Code, Problem, errors_in
from lockgen.model.stack import Stack
from lockgen.rules.audit import audit
from lockgen.rules.fixes import candidate_fixes
from lockgen.rules.rocm_fixes import overrides
from lockgen.solver.explain.blockers import fails_without, nearest_miss, why_no_wheel
from lockgen.solver.explain.suggestions import from_the_index, verified
from lockgen.solver.search.attempts import Attempts
from lockgen.solver.search.candidate import Candidate, Constraint
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.preferences import named_variant
from lockgen.solver.search.resolve import NO_BUILD, Choice, Conflict, Query, offered, search
from lockgen.solver.search.rocm import to_explain

# Where lifting either of two rules would do, the one enforced last is named: the target's limits say the most.
_LAST = (Code.GLIBC, Code.DRIVER, Code.GPU_ARCH)
_EVERY_RULE = (*(code for code in Code if code not in _LAST), *_LAST, NO_BUILD)
_MOST_CLAUSES = 4

_Fault = tuple[Problem, tuple[Constraint, ...]]
"""With the requested constraints that it rests on."""


def refusal(finder: CandidateFinder, attempts: Attempts) -> LockgenError:
    query = _without_uvs_dead_ends(finder, attempts)
    if attempts.conflicts and isinstance(search(finder, query), Choice):
        return uv_refusal(finder, attempts.conflicts[0])
    if attempts.passed_over:
        return Undecided(*(replace(each, severity="error") for each in attempts.passed_over))
    error, conflicting = _missing(finder, query) or _conflict(finder, query)
    if isinstance(error.cause, NoRelease) and error.cause.reason == "unknown-package":
        return _unknown_package(finder, conflicting[0].name)
    proposed = error.fixes or candidate_fixes(error, Stack(), finder.target, finder.catalogue)
    stated = error.cause.requirements if isinstance(error.cause, Unsatisfiable) else ()
    fixes = verified(finder, chain(proposed, from_the_index(finder, query, conflicting)), stated)
    if not fixes and (error.code, error.package) == (Code.GPU_ARCH, TORCH):
        fixes = tuple(overrides(finder.target, finder.catalogue))
    return Refusal(replace(error, fixes=fixes), *attempts.notes)


def reasons(finder: CandidateFinder, attempts: Attempts) -> Cause:
    """The cause of that refusal, without the cost of finding fixes."""
    query = _without_uvs_dead_ends(finder, attempts)
    if attempts.conflicts and isinstance(search(finder, query), Choice):
        return attempts.conflicts[0].problems[0].cause
    return (_missing(finder, query) or _conflict(finder, query))[0].cause


def _without_uvs_dead_ends(finder: CandidateFinder, attempts: Attempts) -> Query:
    query = replace(attempts.query, dead_ends=tuple(each for each in attempts.query.dead_ends if each.problem))
    if named := named_variant(finder):
        return replace(query, variant=named)
    return to_explain(finder, query, frozenset(_EVERY_RULE))


def uv_refusal(finder: CandidateFinder, conflict: UvConflict) -> LockgenError:
    if conflict.proof.unknown in finder.roots.names:
        return _unknown_package(finder, conflict.proof.unknown)
    stated = tuple(each for each in finder.roots.requirements if conflict.mentions(each.name))
    loosened = (Require.of(each.name) for each in stated if each.specifier)
    limits = (each for name in conflict.proof.names for each in finder.limits.on(name))
    cause = Unsatisfiable(stated, (conflict.problems[0].cause, *limits))
    package = stated[0].name if stated else None
    return Refusal(Problem(Code.NO_SOLUTION, cause, package=package, fixes=verified(finder, loosened, stated)))


def _missing(finder: CandidateFinder, query: Query) -> _Fault | None:
    """A requirement that no file meets, whatever else is installed."""
    for constraint in query.constraints:
        if not constraint.optional and (cause := _missing_release(finder, query, constraint)):
            code = Code.GLIBC if isinstance(cause, NoWheel) and cause.glibc else Code.NO_SOLUTION
            return Problem(code, cause, package=constraint.name), (constraint,)
    return None


def _conflict(finder: CandidateFinder, query: Query) -> _Fault:
    smallest = query
    for constraint in reversed(query.constraints):
        if isinstance(search(finder, smallest.without(constraint)), Conflict):
            smallest = smallest.without(constraint)
    stated = tuple(each.requirement for each in smallest.constraints if each.requirement and not each.optional)
    binding = [each.requirement for each in smallest.constraints if each.optional]
    lawless = search(finder, replace(smallest, ignored=frozenset(_EVERY_RULE)))
    if isinstance(lawless, Conflict):
        clashing = {constraint.name for constraint, _ in lawless.causes}
        because = (*_contradiction(finder, query, lawless), *_limits(finder, binding, clashing))
        return Problem(Code.NO_SOLUTION, Unsatisfiable(stated, because), package=stated[0].name), smallest.constraints
    error = _broken_rule(finder, lawless, stated)
    because = (error.cause, *_limits(finder, binding, {build.name for build in error.related}))
    return replace(error, cause=Unsatisfiable(stated, because)), smallest.constraints


def _limits(finder: CandidateFinder, binding: Collection[Requirement | None], names: Iterable[str]) -> list[Cause]:
    """The constraints that take part, and the overrides of these packages."""
    limits = finder.limits
    named = {*(each.name for each in binding if each), *(name for name in names if name in limits.overridden)}
    return [each for name in sorted(named) for each in limits.on(name)]


def _broken_rule(finder: CandidateFinder, choice: Choice, stated: tuple[Requirement, ...]) -> Problem:
    """Enforce each rule again that can be. The choice that is left breaks only the others."""
    errors = _errors(finder, choice)
    for rule in _EVERY_RULE:
        stricter = replace(choice.query, ignored=choice.query.ignored - {rule})
        if rule not in (NO_BUILD, *(error.code for error in errors)):
            choice = replace(choice, query=stricter)
        elif isinstance(found := search(finder, stricter), Choice):
            choice, errors = found, _errors(finder, found)
    names = {requirement.name for requirement in stated}
    if unavoidable := [error for error in errors if error.code in choice.query.ignored]:
        return max(unavoidable, key=lambda error: sum(build.name in names for build in error.related))
    stack = choice.stack(finder)
    compiled = tuple(stack[name] for name, each in choice.candidates.items() if finder.is_compiled(each))
    misses = (nearest_miss(finder, _wheels(finder, choice, each.name), choice.candidates[TORCH]) for each in compiled)
    cause = NoWheelForTorch(compiled, stack.torch, no_build=True, nearest=next(filter(None, misses), None))
    return Problem(Code.NO_SOLUTION, cause, package=compiled[0].name if compiled else None)


def _wheels(finder: CandidateFinder, choice: Choice, name: str) -> list[Candidate]:
    version = choice.candidates[name].version
    return [each for each in finder.candidates(name) if each.route == "wheel" and each.version == version]


def _errors(finder: CandidateFinder, choice: Choice) -> list[Problem]:
    learned = [each.problem for each in choice.query.dead_ends if each.problem and each.holds_for(choice.candidates)]
    return learned + errors_in(map(finder.as_weighed, audit(choice.stack(finder), finder.target, finder.catalogue)))


def _contradiction(finder: CandidateFinder, query: Query, conflict: Conflict) -> list[Cause]:
    """One cause for each package that makes a constraint; of many versions, the newest speaks for the rest."""
    by_maker: dict[tuple[str, str], list[tuple[Constraint, Candidate]]] = {}
    for constraint, parent in conflict.causes:
        if parent and (
            constraint.bound or (constraint.requirement and constraint.name not in finder.limits.overridden)
        ):
            by_maker.setdefault((parent.name, constraint.name), []).append((constraint, parent))
    causes: list[Cause] = []
    absence = None
    for made in by_maker.values():
        constraint, parent = max(made, key=lambda pair: pair[1].version)
        absence = absence or _missing_release(finder, query, constraint)
        if constraint.bound:
            causes.append(fails_without(parent.release, constraint.bound))
        elif constraint.requirement and (constraint.requirement.specifier or len(by_maker) == 1):
            several = len({each.version for _, each in made}) > 1
            causes.append(Requires(parent.release, constraint.requirement, in_every_version=several))
    for name in dict.fromkeys(constraint.name for constraint, _ in conflict.causes):
        if name in finder.options.fixed:
            causes.append(Given(finder.options.present[name], finder.target.base))
        elif name in finder.roots.direct:
            causes.append(Given(finder.roots.direct[name].builds[0]))
    return [*causes[:_MOST_CLAUSES], *filter(None, [absence])]


def _missing_release(finder: CandidateFinder, query: Query, constraint: Constraint) -> Cause | None:
    requirement, name = constraint.requirement, constraint.name
    given = name in finder.roots.direct or name in finder.options.fixed
    if requirement is None or given or any(offered(finder, query, name, [constraint])):
        return None
    if not finder.index.files(name) and not any(finder.candidates(name)):
        return NoRelease(requirement, "unknown-package")
    return why_no_wheel(finder, requirement)


def _unknown_package(finder: CandidateFinder, name: str) -> BadInput:
    catalogue = finder.catalogue
    known = {*catalogue.package_names, *finder.options.previous, *finder.options.present}
    known |= {each for bound in catalogue.bounds for each in (bound.package, bound.dependency)}
    fix = "give it as the target's python" if name == "python" else did_you_mean(name, known - {name})
    return BadInput(f"the index has no package named {name}", fix=fix or "check its spelling", package=name)
