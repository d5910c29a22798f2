"""What stands between a stack and another version of one of its packages. `why` shows all, `held-back` the first."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.catalogue.catalogue import Bound
from lockgen.indexes.releases import releases_for
from lockgen.model.build import TORCH, Build
from lockgen.model.causes import solver as causes
from lockgen.model.causes.imports import NeedsName
from lockgen.model.causes.rules import OtherAbi
from lockgen.model.fixes import Fix, Require
from lockgen.model.linking import could_be_for_any_torch
from lockgen.model.markers import python_allows
from lockgen.model.origin import Conda
from lockgen.model.problem import Cause
from lockgen.model.source import PackageSource
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.bounds import unaffected_by
from lockgen.rules.fixes import candidate_fixes
from lockgen.solver.search.candidate import Candidate, exactly
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.learnt import ImportBound
from lockgen.solver.search.resolve import Choice, Conflict, Query, search

_PYTHONS = [Version(f"3.{minor}") for minor in range(7, 20)]


class Blocker(NamedTuple):
    cause: Cause
    fixes: tuple[Fix, ...] = ()


def newer_versions(source: PackageSource, build: Build, as_of: datetime | None = None) -> list[Version]:
    """Releases for any machine, oldest first. Pre-releases count only where there is nothing else."""
    files = (each for each in source.files(build.name) if not (as_of and (each.uploaded or as_of) > as_of))
    every = {Version(each.version.public) if each.version.local else each.version for each in files if not each.yanked}
    versions = {each for each in every if not each.is_prerelease} or every
    return sorted(each for each in versions if each > Version(build.version.public))


def why_no_wheel(finder: CandidateFinder, requirement: Requirement) -> Cause:
    target, as_of = finder.target, finder.spec.as_of
    listed, row = finder.index.files(requirement.name), finder.catalogue.package(requirement.name)
    files = [file for file in listed if requirement.specifier.contains(file.version, prereleases=True)]

    def has_wheel(other: Target) -> bool:
        return any(release.wheel for release in releases_for(files, other, as_of))

    if not files:
        return causes.NoRelease(requirement, "no-version")
    if requirement.name in finder.options.build:
        return causes.NoRelease(requirement, "no-source")
    if as_of and (first := min(file.uploaded or as_of for file in files)) > as_of:
        return causes.UploadedLater(requirement, first, as_of)
    if all(file.yanked for file in files):
        return causes.NoRelease(requirement, "yanked", row.elsewhere if row else None)
    files = [file for file in files if not file.yanked]
    if (usable := releases_for(files, target, as_of)) and not requirement.specifier.prereleases:
        if all(release.version.is_prerelease for release in usable):
            return causes.OnlyPrereleases(requirement, usable[0].version)
        files = [file for file in files if not file.version.is_prerelease]
    if target.glibc and not has_wheel(target) and has_wheel(replace(target, glibc=None)):
        glibcs = (Version(f"2.{minor}") for minor in range(target.glibc.minor + 1, 60))
        oldest = next(each for each in glibcs if has_wheel(replace(target, glibc=each)))
        return causes.NoWheel(requirement, target, oldest)
    pythons = tuple(each for each in _PYTHONS if has_wheel(replace(target, python=each)))
    return causes.NoWheel(requirement, target, pythons=pythons)


def nearest_miss(finder: CandidateFinder, extensions: Iterable[Candidate], torch: Candidate) -> Cause | None:
    """Why a build that is not plainly for another torch fails on this one. A label that lies is said first."""
    misses = []
    for extension in extensions:
        for build, error in finder.trials(extension, torch, frozenset()):
            labelled = build.built_for and build.built_for.torch
            is_near = extension.route == "present" or not labelled or labelled.release[:2] == torch.version.release[:2]
            misses += [error.cause] if error and is_near else []
    return max(misses, key=lambda cause: isinstance(cause, OtherAbi) and cause.mislabelled, default=None)


def fails_without(build: Build, bound: Bound) -> Cause:
    if isinstance(bound, ImportBound):
        return NeedsName(build, bound.need)
    effect = "fails" if bound.severity == "error" else bound.effect
    return causes.FailsWithout(build, Requirement(f"{bound.dependency}{bound.requires}"), bound.error, effect)


@dataclass(frozen=True)
class Surroundings:
    finder: CandidateFinder
    stack: Stack
    chosen: Mapping[str, Candidate]
    """At least torch and its extensions."""
    needs_of: Callable[[str], Iterable[causes.Requires]]
    """What the stack's packages require of one of them."""
    query: Query | None = None
    """What was solved to get this stack. A lock has none."""

    def next_release(self, name: str, newer: Sequence[Version]) -> Version:
        """What stops it is the limit that binds. A release with no file for the target stops no later one."""
        usable = {each.rank for each in self.finder.candidates(name)}
        return next((version for version in newer if version in usable), newer[0])

    def blockers(self, name: str, version: Version) -> Iterator[Blocker]:
        """The most telling first, and each only on demand."""
        finder, build, pin = self.finder, self.stack[name], Requirement(f"{name}=={version}")
        newer = next((each for each in finder.candidates(name) if each.rank == version), None)
        if unmet := self._excluding(name, [version]):
            yield from self._obstacle(newer, at_a_glance=True)
            yield from map(Blocker, unmet)
        for other, bound in self.bounds(preferred=True):
            if bound.dependency == name and bound.allows(build.version) and not bound.allows(version):
                # The package's other releases may have bounds of their own against that version.
                rows = (each for each in finder.catalogue.bounds if each.package == other.name)
                alike = [each for each in rows if each.dependency == name and not each.allows(version)]
                escape = None if other.is_from_image and other.torch else unaffected_by([bound, *alike])
                yield Blocker(fails_without(other, bound), (Require.of(f"{other.name}{escape}"),) if escape else ())
        if isinstance(build.origin, Conda) or (build.is_from_image and build.torch):
            yield Blocker(causes.Given(build, finder.target.base))
        elif newer is None or (newer.compiles and not finder.is_compiled(newer)):
            files = [each for each in finder.index.files(name) if each.version == version]
            if files and not any(python_allows(each.requires_python, finder.target) for each in files):
                yield Blocker(causes.NeedsOtherPython(f"{name} {version}", files[0].requires_python, finder.target))
            else:
                yield Blocker(why_no_wheel(finder, pin), (Require((pin,), compiling=name),) if newer else ())
        else:
            yield from self._obstacle(newer)
            for root in finder.roots.requirements:
                if root.name == name and not finder.requested(root).is_met_by(newer):
                    extras = tuple(sorted(finder.lacking(newer, root)))
                    yield Blocker(causes.NoSuchExtra(newer.release, extras), (Require.of(name),))
            yield from self._its_libraries(newer)
            yield from self._its_needs(newer)
            if all(each.name != TORCH for each in self._unmet(newer)):
                yield from self._its_fit(newer, newer, self.chosen)

    def bounds(self, *, preferred: bool = False) -> Iterator[tuple[Build, Bound]]:
        for build in self.stack.values():
            for bound in self.finder.bounds(build):
                if bound.severity == "error" or isinstance(bound, ImportBound) or (preferred and bound.prefer):
                    yield build, bound

    def _excluding(self, name: str, versions: Collection[Version]) -> list[causes.Requires]:
        asked = (causes.Requires("the request", each) for each in self.finder.roots.requirements if each.name == name)
        limits = self.finder.limits
        needs = (*limits.on(name), *(() if name in limits.overridden else (*asked, *self.needs_of(name))))
        return [need for need in needs if not any(need.requirement.specifier.filter(versions, prereleases=True))]

    def _obstacle(self, candidate: Candidate | None, *, at_a_glance: bool = False) -> Iterator[Blocker]:
        finder = self.finder
        if candidate and (problem := finder.obstacle(candidate, frozenset(), at_a_glance=at_a_glance)):
            yield Blocker(problem.cause, candidate_fixes(problem, Stack(), finder.target, finder.catalogue))

    def _its_libraries(self, newer: Candidate) -> Iterator[Blocker]:
        """What the solver learnt of CUDA libraries, where without it this version could join the others."""
        query, finder = self.query, self.finder
        if query is None or not (learnt := [each for each in query.dead_ends if each.alike]):
            return
        others = (
            exactly(self.chosen[name]) for name in finder.roots.names if name != newer.name and name in self.chosen
        )
        kept = query.also(exactly(newer), *others)
        free = search(finder, replace(kept, dead_ends=tuple(each for each in query.dead_ends if not each.alike)))
        if isinstance(free, Choice) and isinstance(search(finder, kept), Conflict):
            for dead_end in learnt:
                if dead_end.problem and dead_end.holds_for(free.candidates):
                    # A fix that leaves this package as new as it can be.
                    fixes = (each for each in dead_end.problem.fixes if not _names(each, newer.name))
                    yield Blocker(dead_end.problem.cause, tuple(fixes))

    def _unmet(self, newer: Candidate) -> list[Requirement]:
        stack = self.stack
        present = (each for each in self.finder.every_requirement(newer) if each.name in stack)
        unmet = (each for each in present if not each.specifier.contains(stack[each.name].version, prereleases=True))
        return sorted(unmet, key=lambda each: (each.name != TORCH, not stack[each.name].built_for))

    def _its_needs(self, newer: Candidate) -> Iterator[Blocker]:
        finder, stack = self.finder, self.stack
        for requirement in self._unmet(newer):
            if against := self._against_need(requirement, newer):
                yield Blocker(causes.Requires(newer.release, requirement, against.cause), against.fixes)
        for bound in finder.bounds(newer):
            held = newer if bound.dependency == newer.name else stack.get(bound.dependency)
            if (bound.severity == "error" or bound.prefer) and held and not bound.allows(held.version):
                yield Blocker(fails_without(newer.release, bound), (at_least(newer.release),))

    def _against_need(self, requirement: Requirement, asker: Candidate) -> Blocker | None:
        """None where it takes a whole solve to tell."""
        finder, name = self.finder, requirement.name
        needed = [each for each in finder.candidates(name) if each.version in requirement.specifier]
        if needed and self.query:
            if blocker := next(self._obstacle(needed[0], at_a_glance=True), None):
                return blocker
            if blocker := next(self._its_fit(needed[0], asker, {*finder.roots.names} - {asker.name}), None):
                return Blocker(blocker.cause, blocker.fixes or (Require((asker.pin,)),))
        rivals = self._excluding(name, [each.version for each in needed]) if needed else []
        if rivals := [each for each in rivals if not _is_made_by(each, asker.name)]:
            return Blocker(causes.AllRequire(tuple(rivals)), (at_least(asker.release),))
        is_coupled = self.stack[name].torch or self.stack[name].built_for
        return Blocker(causes.Given(self.stack[name], locked=True)) if is_coupled and self.query is None else None

    def _its_fit(self, newer: Candidate, wanted: Candidate, extensions: Collection[str]) -> Iterator[Blocker]:
        """An extension beside the stack's torch, or a torch beside `extensions`. Requiring `wanted` brings it in."""
        finder = self.finder
        if newer.name != TORCH:
            if TORCH in self.chosen and finder.links_torch(newer):
                yield from self._incompatibility(newer, self.chosen[TORCH], wanted)
            return
        for extension in (each for name, each in self.chosen.items() if name in extensions and name != TORCH):
            # One that pins torch has a version for each torch, and would simply move along.
            on_torch = (each for each in finder.requirements(extension) if each.name == TORCH)
            if all(newer.version in each.specifier for each in on_torch) and finder.links_torch(extension):
                yield from self._incompatibility(extension, newer, wanted)

    def _incompatibility(self, extension: Candidate, torch: Candidate, wanted: Candidate) -> Iterator[Blocker]:
        finder, minor = self.finder, torch.version.release[:2]
        if (fitting := finder.fit(extension, torch)) and not finder.is_compiled(extension):
            if wanted is extension and (idle := finder.idleness(extension, torch)):
                yield Blocker(idle.cause)
            presumed = finder.presumed_torch(extension) if could_be_for_any_torch(fitting) else None
            if presumed and presumed.release[:2] != minor:
                both = Require((wanted.pin if wanted is not torch else extension.pin, torch.pin))
                yield Blocker(causes.PresumedForTorch(extension.release, presumed), (both,))
            return
        sources = (each for each in finder.candidates(extension.name) if each.route == "source")
        buildable = any(each.version == extension.version and finder.fit(each, torch) for each in sources)
        cause = nearest_miss(finder, [extension], torch) or causes.NoWheelForTorch((extension.release,), torch.release)
        yield Blocker(cause, (Require((wanted.pin,), compiling=extension.name),) if buildable else ())


def at_least(release: Build) -> Require:
    return Require.of(f"{release.name}>={release.version.public}")


def _is_made_by(need: causes.Requires, name: str) -> bool:
    return isinstance(need.by, Build) and need.by.name == name


def _names(fix: Fix, name: str) -> bool:
    return isinstance(fix, Require) and any(each.name == name for each in fix.requirements)
