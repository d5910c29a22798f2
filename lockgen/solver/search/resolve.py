"""One run of resolvelib: any set of candidates that meets some constraints, or the proof that there is none."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from packaging.version import Version
from resolvelib import AbstractProvider, BaseReporter, ResolutionImpossible, ResolutionTooDeep
from resolvelib.resolvers import Resolution

from lockgen.model.build import TORCH, Build
from lockgen.model.causes.solver import GaveUp
from lockgen.model.errors import Undecided
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.solver.search.candidate import Candidate, Constraint, absent, bounded, exactly, required
from lockgen.solver.search.finder import CandidateFinder, Codes
from lockgen.solver.search.learnt import code_of

MAX_ROUNDS = 100_000
NO_BUILD = "no-build"
"""Stands among the ignored codes for lifting --no-build."""

# Pseudo-packages, with names that no real one can have.
_NOTHING = Constraint("<nothing>", lambda _: False)
_DEAD_END = "<dead end {}>"


@dataclass(frozen=True)
class DeadEnd:
    """Versions that cannot all be used."""

    versions: Mapping[str, Version]
    problem: Problem | None = None
    """What `audit` found in the whole stack. None where uv could not complete them."""
    alike: Mapping[str, Callable[[Candidate], bool]] = field(default_factory=dict)
    """For a package, the other candidates that would fail in the same way."""

    def includes(self, candidate: Candidate) -> bool:
        name = candidate.name
        return candidate.version == self.versions[name] or (name in self.alike and self.alike[name](candidate))

    def holds_for(self, chosen: Mapping[str, Candidate]) -> bool:
        return all(name in chosen and self.includes(chosen[name]) for name in self.versions)


@dataclass(frozen=True)
class Query:
    constraints: tuple[Constraint, ...]
    dead_ends: tuple[DeadEnd, ...] = ()
    variant: str | None = None
    presuming: frozenset[str] = frozenset()
    """Extensions that must get the torch that they were presumably built for."""
    tidy: bool = False
    """Keep to the bounds that are only preferred, too."""
    ignored: Codes = frozenset()
    """Rules to leave out, to learn which one causes a refusal."""

    def also(self, *constraints: Constraint) -> "Query":
        return replace(self, constraints=(*self.constraints, *constraints))

    def without(self, constraint: Constraint) -> "Query":
        return replace(self, constraints=tuple(each for each in self.constraints if each is not constraint))

    def avoiding(self, dead_end: DeadEnd) -> "Query":
        return replace(self, dead_ends=(*self.dead_ends, dead_end))


@dataclass(frozen=True)
class Choice:
    query: Query
    candidates: Mapping[str, Candidate]

    def build(self, finder: CandidateFinder, name: str) -> Build:
        candidate = self.candidates[name]
        if name != TORCH and finder.links_torch(candidate):
            fitting = finder.fit(candidate, self.candidates[TORCH], self.query.ignored)
            assert fitting
            return fitting
        return finder.builds(candidate)[0]

    def stack(self, finder: CandidateFinder) -> Stack:
        return finder.learnt.attached(Stack(self.build(finder, name) for name in self.candidates))


@dataclass(frozen=True)
class Conflict:
    causes: tuple[tuple[Constraint, Candidate | None], ...]
    """The constraints that collided last, each with the candidate that made it."""


class _Search(Resolution[Constraint, Candidate, str]):
    """resolvelib checks every pin three times in every round. Most have not changed, and neither have their terms."""

    def __init__(self, provider: "_Provider") -> None:
        super().__init__(provider, provider.conflicts)
        self._checked: dict[str, tuple[Any, Candidate, bool]] = {}

    def _is_current_pin_satisfying(self, name: str, criterion: Any) -> bool:
        pin, last = self._states[-1].mapping.get(name), self._checked.get(name)
        if pin is None:
            return False
        if last is None or last[0] is not criterion or last[1] is not pin:
            last = self._checked[name] = criterion, pin, super()._is_current_pin_satisfying(name, criterion)
        return last[2]


def search(finder: CandidateFinder, query: Query) -> Choice | Conflict:
    provider = _Provider(finder, query)
    resolution = _Search(provider)
    # Optimistic backjumping can skip the only solution. Without it the search is exhaustive.
    resolution._optimistic_backjumping_ratio = 0.0
    try:
        pinned = resolution.resolve([*query.constraints, *provider.dead_end_constraints], MAX_ROUNDS).mapping
    except ResolutionImpossible as impossible:
        return Conflict(tuple((cause.requirement, cause.parent) for cause in impossible.causes))
    except ResolutionTooDeep:
        raise Undecided(Problem(Code.GAVE_UP, GaveUp(MAX_ROUNDS))) from None
    needed = shortest_paths(
        (each.name for each in query.constraints if not each.optional),
        lambda name: (each.name for each in constraints_of(finder, query, pinned[name]) if not each.optional),
    )
    return Choice(query, {name: pinned[name] for name in needed})


def constraints_of(finder: CandidateFinder, query: Query, candidate: Candidate) -> Iterator[Constraint]:
    """Cheapest first, since resolvelib stops at the first that it cannot meet: binaries are read last."""
    for bound in finder.bounds(candidate):
        binds = bound.severity == "error" or (query.tidy and bound.prefer)
        if binds and code_of(bound) not in query.ignored and finder.follows(bound.dependency):
            yield bounded(bound)
    if candidate.labels and candidate.labels.torch and candidate.name != TORCH:
        yield Constraint(TORCH, lambda torch: finder.may_fit(candidate, torch, query.ignored))
    requirements = finder.requirements(candidate)
    yield from map(required, requirements)
    if candidate.name in query.presuming and (presumed := finder.presumed_torch(candidate)):
        yield Constraint(TORCH, lambda torch: torch.version.release[:2] == presumed.release[:2])
    if finder.obstacle(candidate, query.ignored):
        yield _NOTHING
    if finder.is_compiled(candidate):
        forbidden = finder.options.no_build and NO_BUILD not in query.ignored
        if forbidden or finder.metadata(candidate) is None:
            yield _NOTHING
    if candidate.name != TORCH and finder.links_torch(candidate):
        yield Constraint(
            TORCH,
            lambda torch: finder.fit(candidate, torch, query.ignored) is not None,
            defers=lambda torch: finder.is_long_shot(candidate, torch),
        )


def offered(finder: CandidateFinder, query: Query, name: str, constraints: Sequence[Constraint]) -> Iterator[Candidate]:
    """The candidates whose versions these constraints allow. Pre-releases and yanked files count only on request."""
    wants_yanked = any(constraint.is_exact for constraint in constraints)
    wants_early = any(
        constraint.requirement and constraint.requirement.specifier.prereleases for constraint in constraints
    )
    stated = [constraint for constraint in constraints if constraint.requirement]

    def has_final() -> bool:
        finals = (each for each in finder.candidates(name, query.variant) if not each.version.is_prerelease)
        return any(not (each.file and each.file.yanked) for each in finals)

    for candidate in finder.candidates(name, query.variant):
        if not all(constraint.is_met_by(candidate) for constraint in stated):
            continue
        if candidate.route == "present" or name in finder.roots.direct:
            yield candidate
        elif candidate.file and candidate.file.yanked and not wants_yanked:
            continue
        elif wants_early or not candidate.version.is_prerelease or not has_final():
            yield candidate


class _Conflicts(BaseReporter[Constraint, Candidate, str]):
    """When each package, or one that it brings in, last had no candidate left."""

    def __init__(self) -> None:
        self.latest: dict[str, int] = {}
        self._rejected = ""
        self._count = 0
        self._brought_by: dict[str, str | None] = {}
        """None for what is requested."""

    def adding_requirement(self, requirement: Constraint, parent: Candidate | None) -> None:
        if not requirement.optional and not (parent and parent.name == requirement.name):
            self._brought_by.setdefault(requirement.name, parent.name if parent else None)

    def rejecting_candidate(self, criterion: Any, candidate: Candidate) -> None:
        self._rejected = candidate.name

    def resolving_conflicts(self, causes: Any) -> None:
        self._count += 1
        # A package can be tried early only once those that bring it in are pinned.
        name: str | None = self._rejected
        while name is not None and self.latest.get(name) != self._count:
            self.latest[name] = self._count
            name = self._brought_by.get(name)


class _Provider(AbstractProvider[Constraint, Candidate, str]):
    def __init__(self, finder: CandidateFinder, query: Query) -> None:
        self._finder, self._query = finder, query
        self._absent: dict[str, Candidate] = {}
        self._order = {name: rank for rank, name in enumerate(dict.fromkeys(each.name for each in query.constraints))}
        self.conflicts = _Conflicts()
        # A dead end is a pseudo-package with one candidate for each way out: that one of its versions is not used.
        self._ways_out: dict[str, dict[Candidate, Constraint]] = {
            (name := _DEAD_END.format(number)): {
                Candidate(name, version, "present"): _other_than(member, dead_end)
                for member, version in dead_end.versions.items()
            }
            for number, dead_end in enumerate(query.dead_ends)
            if not (dead_end.problem and dead_end.problem.code in query.ignored)
        }
        self.dead_end_constraints = [Constraint(name, lambda _: True) for name in self._ways_out]

    def identify(self, requirement_or_candidate: Constraint | Candidate) -> str:
        return requirement_or_candidate.name

    def get_preference(
        self, identifier: str, resolutions: Any, candidates: Any, information: Any, backtrack_causes: Any
    ) -> Any:
        """What has no choice goes first. Then what failed last: that unwinds unrelated pins without trying them all."""
        constraints = [each.requirement for each in information[identifier]]
        return (
            all(constraint.optional for constraint in constraints),
            not any(constraint.only or constraint.is_exact for constraint in constraints),
            -self.conflicts.latest.get(identifier, 0),
            self._order.get(identifier, len(self._order)),
            identifier == TORCH,
            identifier,
        )

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Constraint]],
        incompatibilities: Mapping[str, Iterator[Candidate]],
    ) -> Callable[[], Iterable[Candidate]]:
        if (steps := self._finder.options.steps) and next(steps, None) is None:
            raise ResolutionTooDeep(MAX_ROUNDS)
        constraints, barred = list(requirements[identifier]), set(incompatibilities[identifier])

        def matches() -> Iterator[Candidate]:
            for candidate in _deferring(self._pool(identifier, constraints), constraints):
                if candidate not in barred and all(constraint.is_met_by(candidate) for constraint in constraints):
                    yield candidate

        return matches

    def is_satisfied_by(self, requirement: Constraint, candidate: Candidate) -> bool:
        return requirement.is_met_by(candidate)

    def get_dependencies(self, candidate: Candidate) -> Iterator[Constraint]:
        # Requiring itself turns a later clash into backtracking; else resolvelib re-pins it, and can miss solutions.
        yield exactly(candidate)
        if candidate.name in self._ways_out:
            yield self._ways_out[candidate.name][candidate]
        elif not candidate.is_absent:
            yield from constraints_of(self._finder, self._query, candidate)

    def _pool(self, name: str, constraints: Sequence[Constraint]) -> Iterable[Candidate]:
        if name == _NOTHING.name:
            return ()
        if name in self._ways_out:
            return self._ways_out[name]
        left_out = [self._absent.setdefault(name, absent(name))]
        if only := next((constraint.only for constraint in constraints if constraint.only), None):
            return [only] if only.is_absent else [*left_out, only]
        finder, ignored = self._finder, self._query.ignored
        listed = offered(finder, self._query, name, constraints)
        return chain(left_out, (each for each in listed if not finder.obstacle(each, ignored, at_a_glance=True)))


def _deferring(candidates: Iterable[Candidate], constraints: Sequence[Constraint]) -> Iterator[Candidate]:
    tests, last = [each.defers for each in constraints if each.defers], []
    for candidate in candidates:
        if any(defers(candidate) for defers in tests):
            last.append(candidate)
        else:
            yield candidate
    yield from last


def _other_than(name: str, dead_end: DeadEnd) -> Constraint:
    return Constraint(name, lambda candidate: not dead_end.includes(candidate), optional=True)


def shortest_paths(roots: Iterable[str], needs: Callable[[str], Iterable[str]]) -> dict[str, tuple[str, ...]]:
    """For the roots and all that they need: the packages through which they need it, a root first."""
    paths: dict[str, tuple[str, ...]] = dict.fromkeys(roots, ())
    waiting = list(paths)
    for parent in waiting:
        for child in needs(parent):
            if child not in paths:
                paths[child] = (*paths[parent], parent)
                waiting.append(child)
    return paths
