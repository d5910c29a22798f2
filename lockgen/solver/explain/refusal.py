"""Why there is no solution: the requirements that collide, and the rule that they fall foul of."""

from dataclasses import replace

from lockgen.model.completion import UvConflict
from lockgen.model.errors import LockgenError, Refusal
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.rules.audit import audit
from lockgen.solver.explain.missing import missing_release, unknown_package, why_absent
from lockgen.solver.explain.suggestions import suggestions
from lockgen.solver.explain.wording import as_request, bound_clause, listed
from lockgen.solver.search.candidate import Candidate, Constraint
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.resolve import NO_BUILD, Choice, Conflict, Query, search

# Where lifting either of two rules would do, the later one is named: the target's limits say the most.
_RULES = (
    *("torch-mismatch", "cxx11-abi", "cuda-runtime", "known-conflict", "toolkit-mismatch", "unbuildable"),
    *("glibc", "driver", "gpu-arch", NO_BUILD),
)
_MOST_CLAUSES = 4


def refusal(finder: CandidateFinder, query: Query) -> LockgenError:
    for constraint in query.constraints:
        if missing := missing_release(finder, query, constraint):
            return missing
    colliding = _smallest_collision(finder, query)
    fix = "\n".join(suggestions(finder, query, colliding.constraints)) or None
    stated = listed([str(constraint.requirement) for constraint in colliding.constraints])
    lawless = search(finder, replace(colliding, ignored=frozenset(_RULES)))
    if isinstance(lawless, Conflict):
        verb = "cannot be installed together" if len(colliding.constraints) > 1 else "cannot be installed"
        message = f"{stated} {verb}: {_contradiction(finder, query, lawless)}"
        return Refusal(Problem.plain(Code.NO_SOLUTION, message, package=colliding.constraints[0].name, fix=fix))
    choice = _fewest_rules_broken(finder, lawless)
    errors = errors_in(map(finder.as_weighed, audit(choice.stack(finder), finder.target, finder.catalogue)))
    names = [constraint.name for constraint in colliding.constraints]
    error = max(errors, key=lambda each: sum(name in each.message for name in names), default=None)
    if error is None:
        compiled = [each for each in choice.candidates.values() if finder.is_compiled(each)]
        message = f"No prebuilt wheel of {listed([each.name for each in compiled])} fits, and --no-build is set."
        error = Problem.plain(Code.NO_SOLUTION, message, package=compiled[0].name if compiled else None)
    # A rule's own fix adds to the suggestions only where it names an address, which the solver does not try.
    own = error.fix if not fix or "https://" in (error.fix or "") else None
    fixes = "\nor ".join(filter(None, (fix, as_request(own)))) or None
    return Refusal(error.reworded(message=f"Nothing meets {stated} on this target. {error.message}", fix=fixes))


def uv_refusal(finder: CandidateFinder, conflict: UvConflict) -> LockgenError:
    if conflict.proof.unknown in finder.roots.names:
        return unknown_package(finder, conflict.proof.unknown)
    colliding = [each for each in finder.roots.requirements if conflict.mentions(each.name)]
    pinned = [str(each) for each in colliding if each.specifier]
    fix = f"loosen {listed(pinned, 'or')}" if pinned else f"leave out {listed([each.name for each in colliding], 'or')}"
    message = (
        f"{listed(list(map(str, colliding))) or 'The requirements'} cannot be installed. {conflict.proof.explanation}"
    )
    package = colliding[0].name if colliding else None
    return Refusal(Problem.plain(Code.NO_SOLUTION, message, package=package, fix=fix if colliding else None))


def _smallest_collision(finder: CandidateFinder, query: Query) -> Query:
    for constraint in reversed(query.constraints):
        fewer = replace(query, constraints=tuple(each for each in query.constraints if each is not constraint))
        if isinstance(search(finder, fewer), Conflict):
            query = fewer
    return query


def _fewest_rules_broken(finder: CandidateFinder, choice: Choice) -> Choice:
    for rule in _RULES:
        stricter = search(finder, replace(choice.query, ignored=choice.query.ignored - {rule}))
        if isinstance(stricter, Choice):
            choice = stricter
    return choice


def _contradiction(finder: CandidateFinder, query: Query, impasse: Conflict) -> str:
    """One clause for each package that makes a constraint; of many versions, the newest speaks for the rest."""
    by_maker: dict[tuple[str, str], list[tuple[Constraint, Candidate]]] = {}
    for constraint, parent in impasse.causes:
        if parent and (constraint.requirement or constraint.bound):
            by_maker.setdefault((parent.name, constraint.name), []).append((constraint, parent))
    clauses, absences = [], []
    for made in by_maker.values():
        constraint, parent = max(made, key=lambda pair: pair[1].version)
        if constraint.bound:
            clauses.append(bound_clause(str(parent), constraint.bound))
        elif constraint.requirement and (constraint.requirement.specifier or len(by_maker) == 1):
            others = " (and no other version does better)" if len({each.version for _, each in made}) > 1 else ""
            clauses.append(f"{parent} needs {constraint.name}{constraint.requirement.specifier}{others}")
            if absence := why_absent(finder, query, constraint):
                absences.append(absence)
    for name in dict.fromkeys(constraint.name for constraint, _ in impasse.causes):
        if name in finder.options.fixed:
            artifact = finder.options.present[name].artifact
            provider = finder.target.base or ("conda" if artifact and artifact.source == "conda" else "the environment")
            clauses.append(f"{provider} has {finder.options.present[name]}, which is never replaced")
        elif name in finder.roots.direct:
            clauses.append(f"the one that you named is {finder.roots.direct[name]}")
        elif not absences and finder.follows(name) and next(finder.candidates(name), None) is None:
            clauses.append(f"{name} has no release for this target")
    stated = listed(clauses[:_MOST_CLAUSES]) or "no release meets them all"
    return " ".join([f"{stated}.", *absences[:1]])
