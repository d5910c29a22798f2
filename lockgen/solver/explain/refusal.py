"""Why there is no solution: the requirements that collide, and the rule that they fall foul of."""

from dataclasses import replace

from lockgen.model.completion import UvConflict
from lockgen.model.errors import LockgenError, Refusal
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.rules.audit import audit
from lockgen.solver.explain.missing import missing_release, unknown_package, why_absent
from lockgen.solver.explain.suggestions import suggestions
from lockgen.solver.explain.wording import as_request, bound_clause, listed
from lockgen.solver.search.candidate import Candidate, Demand
from lockgen.solver.search.finder import Universe
from lockgen.solver.search.resolve import NO_BUILD, Choice, Impasse, Query, search

# Where lifting either of two rules would do, the later one is named: the target's limits say the most.
_RULES = (
    *("torch-mismatch", "cxx11-abi", "cuda-runtime", "known-conflict", "toolkit-mismatch", "unbuildable"),
    *("glibc", "driver", "gpu-arch", NO_BUILD),
)
_MOST_CLAUSES = 4


def refusal(universe: Universe, query: Query) -> LockgenError:
    for demand in query.demands:
        if missing := missing_release(universe, query, demand):
            return missing
    colliding = _smallest_collision(universe, query)
    fix = "\n".join(suggestions(universe, query, colliding.demands)) or None
    stated = listed([str(demand.requirement) for demand in colliding.demands])
    lawless = search(universe, replace(colliding, ignored=frozenset(_RULES)))
    if isinstance(lawless, Impasse):
        verb = "cannot be installed together" if len(colliding.demands) > 1 else "cannot be installed"
        message = f"{stated} {verb}: {_contradiction(universe, query, lawless)}"
        return Refusal(Problem.plain(Code.NO_SOLUTION, message, package=colliding.demands[0].name, fix=fix))
    choice = _fewest_rules_broken(universe, lawless)
    errors = errors_in(map(universe.as_weighed, audit(choice.stack(universe), universe.target, universe.catalogue)))
    names = [demand.name for demand in colliding.demands]
    error = max(errors, key=lambda each: sum(name in each.message for name in names), default=None)
    if error is None:
        compiled = [each for each in choice.candidates.values() if universe.is_compiled(each)]
        message = f"No prebuilt wheel of {listed([each.name for each in compiled])} fits, and --no-build is set."
        error = Problem.plain(Code.NO_SOLUTION, message, package=compiled[0].name if compiled else None)
    # A rule's own fix adds to the suggestions only where it names an address, which the solver does not try.
    own = error.fix if not fix or "https://" in (error.fix or "") else None
    fixes = "\nor ".join(filter(None, (fix, as_request(own)))) or None
    return Refusal(error.reworded(message=f"Nothing meets {stated} on this target. {error.message}", fix=fixes))


def tail_refusal(universe: Universe, conflict: UvConflict) -> LockgenError:
    if conflict.proof.unknown in universe.roots.names:
        return unknown_package(universe, conflict.proof.unknown)
    colliding = [each for each in universe.roots.requirements if conflict.mentions(each.name)]
    pinned = [str(each) for each in colliding if each.specifier]
    fix = f"loosen {listed(pinned, 'or')}" if pinned else f"leave out {listed([each.name for each in colliding], 'or')}"
    message = (
        f"{listed(list(map(str, colliding))) or 'The requirements'} cannot be installed. {conflict.proof.explanation}"
    )
    package = colliding[0].name if colliding else None
    return Refusal(Problem.plain(Code.NO_SOLUTION, message, package=package, fix=fix if colliding else None))


def _smallest_collision(universe: Universe, query: Query) -> Query:
    for demand in reversed(query.demands):
        fewer = replace(query, demands=tuple(each for each in query.demands if each is not demand))
        if isinstance(search(universe, fewer), Impasse):
            query = fewer
    return query


def _fewest_rules_broken(universe: Universe, choice: Choice) -> Choice:
    for rule in _RULES:
        stricter = search(universe, replace(choice.query, ignored=choice.query.ignored - {rule}))
        if isinstance(stricter, Choice):
            choice = stricter
    return choice


def _contradiction(universe: Universe, query: Query, impasse: Impasse) -> str:
    """One clause for each package that makes a demand; of many versions, the newest speaks for the rest."""
    by_maker: dict[tuple[str, str], list[tuple[Demand, Candidate]]] = {}
    for demand, parent in impasse.causes:
        if parent and (demand.requirement or demand.bound):
            by_maker.setdefault((parent.name, demand.name), []).append((demand, parent))
    clauses, absences = [], []
    for made in by_maker.values():
        demand, parent = max(made, key=lambda pair: pair[1].version)
        if demand.bound:
            clauses.append(bound_clause(str(parent), demand.bound))
        elif demand.requirement and (demand.requirement.specifier or len(by_maker) == 1):
            others = " (and no other version does better)" if len({each.version for _, each in made}) > 1 else ""
            clauses.append(f"{parent} needs {demand.name}{demand.requirement.specifier}{others}")
            if absence := why_absent(universe, query, demand):
                absences.append(absence)
    for name in dict.fromkeys(demand.name for demand, _ in impasse.causes):
        if name in universe.options.fixed:
            artifact = universe.options.present[name].artifact
            provider = universe.target.base or (
                "conda" if artifact and artifact.source == "conda" else "the environment"
            )
            clauses.append(f"{provider} has {universe.options.present[name]}, which is never replaced")
        elif name in universe.roots.direct:
            clauses.append(f"the one that you named is {universe.roots.direct[name]}")
        elif not absences and universe.follows(name) and next(universe.candidates(name), None) is None:
            clauses.append(f"{name} has no release for this target")
    stated = listed(clauses[:_MOST_CLAUSES]) or "no release meets them all"
    return " ".join([f"{stated}.", *absences[:1]])
