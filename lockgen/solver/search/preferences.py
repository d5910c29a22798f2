"""The best of all solutions: each preference, strongest first, is kept if a solution still exists."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from operator import attrgetter

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.build import TORCH, Build
from lockgen.model.causes.solver import NotConsidered
from lockgen.model.errors import Unreachable
from lockgen.model.linking import could_be_for_any_torch
from lockgen.model.origin import PYTORCH_INDEX_URL
from lockgen.model.problem import Code, Problem
from lockgen.rules.rocm import is_rocm
from lockgen.solver.search.candidate import Candidate, Constraint, exactly, required
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.labelled import closeness
from lockgen.solver.search.resolve import Choice, Conflict, Query, offered, search, shortest_paths
from lockgen.solver.search.rocm import is_unbeaten, rocm_variants

_CPU = "cpu"


def choose(finder: CandidateFinder, query: Query) -> tuple[Choice | Conflict, list[Problem]]:
    """A variant is used where it is named or locked, on a target with no GPU, or where the default index fails."""
    if finder.is_elsewhere(TORCH):
        return _best_choice(finder, query), []
    if named := named_variant(finder):
        return _best_choice(finder, replace(query, variant=named)), []
    notes: list[Problem] = []

    def attempt(variant: str) -> Choice | Conflict | None:
        try:
            return None if notes else _best_choice(finder, replace(query, variant=variant))
        except Unreachable as error:
            notes.append(Problem(Code.OUT_OF_REACH, NotConsidered(variant, error.problems[0].cause), "note", TORCH))
            return None

    if (favourite := _favourite(finder)) and isinstance(found := attempt(favourite), Choice):
        return found, notes
    # An installed ROCm torch can stay without the index.
    if (rocm := rocm_variants(finder)) and not (notes and finder.options.present.torch):
        return _on_rocm(finder, query, rocm), []
    default = _best_choice(finder, query)
    for variant in _variants_to_share(finder, default):
        found = attempt(variant)
        if not (isinstance(found, Choice) and _shares_torch(finder, found)):
            continue
        if isinstance(default, Conflict) or _avoidable_builds(finder, found) <= _avoidable_builds(finder, default):
            return found, notes
    if isinstance(default, Choice) and (not _avoidable_builds(finder, default) or _keeps_torch(finder, default)):
        return default, notes
    others = [found for variant in _other_variants(finder) if isinstance(found := attempt(variant), Choice)]
    best = max(others, key=lambda each: (-_avoidable_builds(finder, each), _versions(finder, each)), default=None)
    if best and (isinstance(default, Conflict) or _avoidable_builds(finder, best) < _avoidable_builds(finder, default)):
        return best, notes
    return default, notes


def _on_rocm(finder: CandidateFinder, query: Query, variants: list[str]) -> Choice | Conflict:
    """Not the default index first: with no torch there to use, it would offer releases so old that they need none."""
    results: list[Choice | Conflict] = []
    for variant in variants:
        results.append(found := _best_choice(finder, replace(query, variant=variant)))
        if isinstance(found, Choice) and is_unbeaten(finder, found):
            break
    choices = (each for each in results if isinstance(each, Choice))
    return max(choices, key=lambda each: _versions(finder, each), default=results[0])


def _best_choice(finder: CandidateFinder, query: Query) -> Choice | Conflict:
    first = search(finder, query)
    if isinstance(first, Conflict):
        return first
    options, improver = finder.options, _Improver(finder, first)
    improver.keep_floors()
    if options.upgrade:
        improver.guard_upgrade()
        improver.prefer_wheels(options.upgrade)
        improver.share(options.upgrade)
        improver.prefer_newest(options.upgrade)
    # What an image happens to hold yields to a preferred bound; what a user has locked or installed does not.
    if finder.target.base and not options.previous:
        improver.prefer_bounds()
    improver.keep()
    improver.prefer_bounds()
    improver.prefer_wheels()
    improver.prefer_presumed()
    improver.share()
    improver.prefer_newest()
    improver.prefer_loading()
    improver.prefer_closest()
    return replace(improver.choice, query=query)


class _Improver:
    def __init__(self, finder: CandidateFinder, choice: Choice) -> None:
        self._finder = finder
        self._query = choice.query
        self.choice = choice
        self._weighed_for_wheels: set[str] = set()

    def keep_floors(self) -> None:
        for name in self._finder.roots.names:
            if name in self._finder.options.floors:
                self._prefer(_no_older_than(self._finder.options.floors[name]))

    def guard_upgrade(self) -> None:
        """Start from the lock. Nothing requested may go back, and what brings an upgraded package in must still."""
        finder, options, free = self._finder, self._finder.options, self._query
        for name in self._names():
            if name in options.previous:
                self._prefer(_same_as(options.previous[name]))
        self._query, start = free, self.choice.candidates
        for name in self._names(options.upgrade | {*finder.roots.names}):
            if name in options.previous:
                self._prefer(_no_older_than(start[name]))
        for name in options.upgrade & {*options.previous} - {*finder.roots.names}:
            carriers = {each for each in start if self._needs(each, name)}
            for carrier in sorted(carriers - options.upgrade):
                self._prefer(self._needing_one_of(carrier, carriers - {carrier}))

    def _needing_one_of(self, name: str, others: set[str]) -> Constraint:
        requirements = self._finder.requirements
        return Constraint(
            name, lambda candidate: any(each.name in others for each in requirements(candidate)), optional=True
        )

    def keep(self) -> None:
        options = self._finder.options
        for name in self._names(torch_first=not options.torch_yields):
            if name in options.upgrade:
                continue
            if name in options.previous:
                self._prefer(_same_as(options.previous[name]))
            elif name in options.present:
                self._prefer(Constraint(name, lambda candidate: candidate.route == "present", optional=True))
        self._keep_compiled()

    def _keep_compiled(self) -> None:
        """A source build has settings, and may have been asked for. It yields to a wheel only when torch moves."""
        options, torch = self._finder.options, self.choice.candidates.get(TORCH)
        if options.same_target and torch and options.previous.torch and torch.version == options.previous.torch.version:
            for name, locked in options.previous.items():
                current = self.choice.candidates.get(name)
                if locked.compiled and name not in options.upgrade and current and current.version == locked.version:
                    self._prefer(Constraint(name, lambda candidate: candidate.route == "source", optional=True))

    def prefer_bounds(self) -> None:
        chosen, tidy = self.choice.candidates, replace(self._query, tidy=True)
        bounds = (bound for one in chosen.values() for bound in self._finder.bounds(one))
        if all(bound.allows(chosen[bound.dependency].version) for bound in bounds if bound.dependency in chosen):
            self._query = tidy
        else:
            self._try(tidy)

    def prefer_wheels(self, only: frozenset[str] | None = None) -> None:
        for name in self._names(only):
            self._prefer_wheel(name)

    def _prefer_wheel(self, name: str) -> None:
        """Weaker preferences ask for this first, since one of them may have brought the package in."""
        if name not in self._weighed_for_wheels:
            self._weighed_for_wheels.add(name)
            self._prefer(Constraint(name, self._is_prebuilt, optional=True), keeping=name)

    def _is_prebuilt(self, candidate: Candidate) -> bool:
        """If a package's wheels link torch, so will a release of it that has none."""
        if candidate.route == "wheel":
            return not self._predates_binary(candidate)
        if candidate.route != "source" or candidate.compiles:
            return not candidate.compiles
        wheel = next((each for each in self._finder.candidates(candidate.name) if each.route == "wheel"), None)
        return not (wheel and wheel.version > candidate.version and self._finder.links_torch(wheel))

    def _predates_binary(self, candidate: Candidate) -> bool:
        """A release from before an extension linked torch fits every torch, and is not what anyone means."""
        finder = self._finder
        if candidate.name == TORCH or not finder.is_coupled(candidate.name):
            return False
        needs = finder.builds(candidate)[0].needs
        is_bare = needs is not None and not (needs.torch_choices or needs.unreadable)
        return is_bare and candidate is not next(finder.candidates(candidate.name))

    def prefer_presumed(self) -> None:
        for name in self._names():
            if name != TORCH and could_be_for_any_torch(self.choice.build(self._finder, name)):
                # A guess about a helper must not hold back the package that brought it in.
                if name not in self._finder.roots.names:
                    self.prefer_newest(frozenset(root for root in self._finder.roots.names if self._needs(root, name)))
                self._try(replace(self._query, presuming=self._query.presuming | {name}), keeping=name)

    def share(self, only: frozenset[str] | None = None) -> None:
        options = self._finder.options
        for sign, versions in (("<=", options.ceilings), ("==", options.shared)):
            for name, version in versions.items():
                if name in self.choice.candidates and (only is None or name in only):
                    self._prefer_wheel(name)
                    constraint = required(Requirement(f"{name}{sign}{version}"))
                    self._prefer(Constraint(name, constraint.accepts, optional=True), keeping=name)

    def prefer_newest(self, only: frozenset[str] | None = None) -> None:
        for name in self._names(only):
            self._prefer_wheel(name)
            while (current := self.choice.candidates.get(name)) and self._has_newer(current):
                found = search(self._finder, self._query.also(_newer_than(current)))
                if isinstance(found, Conflict) or name not in found.candidates:
                    break
                self.choice = found
            if current:
                self._query = self._query.also(_same_release(current))

    def prefer_closest(self) -> None:
        """Of a release's labelled builds, the best that fits. torch's own is settled first."""
        finder, options = self._finder, self._finder.options
        for name in self._names(torch_first=True):
            chosen = self.choice.candidates
            if not chosen[name].labels:
                continue
            torch = finder.builds(chosen[TORCH])[0] if name != TORCH and TORCH in chosen else None
            locked = None if name in options.upgrade else options.previous.get(name)
            limits = [each for each in self._query.constraints if each.name == name]
            builds = (each for each in offered(finder, self._query, name, limits) if each.rank == chosen[name].rank)
            for build in sorted(
                filter(attrgetter("labels"), builds), key=partial(closeness, torch, locked), reverse=True
            ):
                self._prefer(exactly(build, optional=True), keeping=name)
                if self.choice.candidates.get(name) is build:
                    break

    def prefer_loading(self) -> None:
        """A package whose binary would sit idle goes back to a release that loads. Nothing else moves for that."""
        finder, torch = self._finder, self.choice.candidates.get(TORCH)
        for name in self._names() if torch else ():
            current = self.choice.candidates[name]
            if torch and name != TORCH and current.route == "wheel" and finder.idleness(current, torch):
                others = tuple(each for each in self._query.constraints if each.only is not current)
                self._try(replace(self._query, constraints=(*others, self._loading(name, torch))), keeping=name)
                self.prefer_newest(frozenset({name}))

    def _loading(self, name: str, torch: Candidate) -> Constraint:
        """A release that has no binary, or that is a guess for another torch, is no better."""
        finder = self._finder

        def loads(candidate: Candidate) -> bool:
            if candidate.route != "wheel" or not finder.links_torch(candidate) or finder.idleness(candidate, torch):
                return False
            build = finder.fit(candidate, torch)
            presumed = build and could_be_for_any_torch(build) and finder.presumed_torch(candidate)
            return build is not None and (not presumed or presumed.release[:2] == torch.version.release[:2])

        return Constraint(name, loads, optional=True)

    def _has_newer(self, current: Candidate) -> bool:
        limits = [constraint for constraint in self._query.constraints if constraint.name == current.name]
        if current.route == "present" and current.name not in self._finder.options.upgrade:
            return False
        listed = self._finder.candidates(current.name, self._query.variant)
        return any(each.rank > current.rank and all(limit.is_met_by(each) for limit in limits) for each in listed)

    def _names(self, only: frozenset[str] | None = None, *, torch_first: bool | None = None) -> Iterable[str]:
        """The user's in their order, then torch, then the rest; also those that a later choice brings in."""
        roots = {name: rank for rank, name in enumerate(self._finder.roots.names)}

        def order(name: str) -> tuple[bool, int, bool, str]:
            late = torch_first is not None and (name == TORCH) != torch_first
            return late, roots.get(name, len(roots)), name != TORCH, name

        done: set[str] = set()
        while waiting := [
            name for name in self.choice.candidates if name not in done and (only is None or name in only)
        ]:
            choice = self.choice
            for name in sorted(waiting, key=order):
                done.add(name)
                yield name
                if self.choice is not choice:
                    break

    def _needs(self, root: str, name: str) -> bool:
        requirements, chosen = self._finder.requirements, self.choice.candidates
        return name in shortest_paths([root], lambda each: (one.name for one in requirements(chosen[each])))

    def _prefer(self, constraint: Constraint, keeping: str | None = None) -> None:
        current = self.choice.candidates.get(constraint.name)
        if current is None or constraint.is_met_by(current):
            self._query = self._query.also(constraint)
        else:
            self._try(self._query.also(constraint), keeping)

    def _try(self, query: Query, keeping: str | None = None) -> None:
        """Going back to a release so old that it does without `keeping` is no way to get a better one."""
        found = search(self._finder, query)
        if isinstance(found, Choice) and keeping in (None, *found.candidates):
            self._query, self.choice = query, found


def _same_as(locked: Build) -> Constraint:
    """A wheel that would have to become a source build is not what the lock had."""
    was_wheel = bool(locked.artifact and (locked.artifact.is_wheel or locked.artifact.is_provided))
    release = Version(locked.version.public)

    def accepts(each: Candidate) -> bool:
        return (each.rank == release if each.labels else each.version == locked.version) and not (
            was_wheel and each.compiles
        )

    return Constraint(locked.name, accepts, optional=True)


def _same_release(current: Candidate) -> Constraint:
    """Which of its labelled builds is left open, since that follows from the torch."""
    if not current.labels:
        return exactly(current, optional=True)
    return Constraint(current.name, lambda each: bool(each.labels) and each.rank == current.rank, optional=True)


def _no_older_than(current: Candidate | Build) -> Constraint:
    floor = Version(current.version.public)
    return Constraint(current.name, lambda candidate: candidate.version >= floor, optional=True)


def _newer_than(current: Candidate) -> Constraint:
    return Constraint(current.name, lambda candidate: candidate.rank > current.rank, optional=True)


def named_variant(finder: CandidateFinder) -> str | None:
    """As in torch==2.5.1+cu118. A build that is there already needs no index."""
    for requirement in (*finder.roots.requirements, *finder.limits.overrides, *finder.limits.constraints):
        present = finder.options.present.get(requirement.name)
        if "+" in str(requirement.specifier) and (
            finder.is_elsewhere(requirement.name) or finder.sites.of(requirement.name)
        ):
            continue
        for specifier in requirement.specifier:
            label = specifier.version.partition("+")[2]
            if (label == _CPU or label.startswith(("cu", "rocm"))) and not (present and present.version in specifier):
                return label
    return None


def _favourite(finder: CandidateFinder) -> str | None:
    options = finder.options
    torch = options.present.torch or (None if TORCH in options.upgrade else options.previous.torch)
    if TORCH in options.fixed or (finder.target.gpus and finder.target.is_amd != is_rocm(torch)):
        return None
    if torch and torch.artifact and torch.artifact.variant:
        return torch.artifact.variant
    if torch and torch.torch and torch.torch.kind == "release" and torch.version.local:
        return torch.version.local
    return _CPU if finder.target.cpu_only and finder.target.platform.is_linux and torch is None else None


def _other_variants(finder: CandidateFinder) -> list[str]:
    if (
        TORCH in finder.options.fixed
        or finder.target.is_amd
        or not finder.session.http.permits(f"{PYTORCH_INDEX_URL}/")
    ):
        return []
    wanted = [each.specifier for each in finder.roots.requirements if each.name == TORCH]
    versions = [each.version for each in finder.candidates(TORCH) if all(each.version in one for one in wanted)]
    torches, platform = finder.catalogue.torches, finder.target.platform
    variants = {variant for version in versions for variant in torches.other_variants(version, platform)}
    variants |= finder.live.variants(versions)
    return sorted((each for each in variants if (each == _CPU) == finder.target.cpu_only), reverse=True)


def _variants_to_share(finder: CandidateFinder, default: Choice | Conflict) -> list[str]:
    """Another target's torch release may suit this one as built for another CUDA."""
    wanted = finder.options.shared.get(TORCH)
    if wanted is None or (isinstance(default, Choice) and _shares_torch(finder, default)):
        return []
    offered = finder.catalogue.torches.other_variants(wanted, finder.target.platform)
    return [variant for variant in _other_variants(finder) if variant in offered]


def _shares_torch(finder: CandidateFinder, choice: Choice) -> bool:
    torch = choice.candidates.get(TORCH)
    return torch is None or torch.is_absent or Version(torch.version.public) == finder.options.shared[TORCH]


def _avoidable_builds(finder: CandidateFinder, choice: Choice) -> int:
    compiled = [name for name, candidate in choice.candidates.items() if finder.is_compiled(candidate)]
    return sum(any(each.route == "wheel" for each in finder.candidates(name)) for name in compiled)


def _keeps_torch(finder: CandidateFinder, choice: Choice) -> bool:
    before = finder.options.present.torch or finder.options.previous.torch
    return bool(before and TORCH in choice.candidates and choice.candidates[TORCH].version == before.version)


def _versions(finder: CandidateFinder, choice: Choice) -> list[Version]:
    names = [*finder.roots.names, TORCH]
    return [Version(choice.candidates[name].version.public) for name in names if name in choice.candidates]
