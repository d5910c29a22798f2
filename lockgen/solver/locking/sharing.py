"""Brings the targets of one lock to the same versions, wherever each can take them at no cost.

Each target is solved on its own, and prefers what the others have. One that cannot take a version says so by
choosing another, which the rest are then offered.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from packaging.version import Version

from lockgen.indexes.releases import releases_for
from lockgen.model.build import TORCH, Build
from lockgen.model.causes.targets import TakenToShare
from lockgen.model.markers import active_requirements
from lockgen.model.origin import FROM_DEFAULT_INDEX
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.session import Session
from lockgen.solver.options import Options, Solution

_MOST_ROUNDS = 4
Versions = Mapping[str, Version]


@dataclass
class Sharing:
    solve: Callable[[str, Versions, Versions], Solution]
    """For a target, with the versions to prefer, strongest first, and those to prefer not to exceed."""
    misses_wheel: Callable[[str, Build], bool]
    """Whether the target builds this from source, though a later release has a wheel for it."""
    targets: Mapping[str, Target]
    before: Mapping[str, Stack]
    """What the lock had, less what is to be upgraded."""
    fixed: Collection[str]
    """Targets that stay as they were locked."""
    changed: Collection[str]
    """Targets whose machine is not the one that was locked for."""
    solutions: dict[str, Solution] = field(default_factory=dict)
    _highest: dict[tuple[str, str], Version] = field(default_factory=dict)
    _refused: set[tuple[str, str, Version]] = field(default_factory=set)
    _ceilings: dict[str, Version] = field(default_factory=dict)
    _chosen_by: dict[tuple[str, Version], str] = field(default_factory=dict)

    def run(self) -> dict[str, Solution]:
        free = [name for name in self.targets if name not in self.fixed]
        for target in free:
            self._accept(target, self._towards(target))
        for _ in range(_MOST_ROUNDS):
            if not sum(map(self._move, free)):
                break
        for package in self._main_packages():
            self._meet_lower_down(package)
        return self.solutions

    @property
    def _stacks(self) -> dict[str, Stack]:
        known = {**self.before, **{name: solution.stack for name, solution in self.solutions.items()}}
        return {name: known[name] for name in self.targets if name in known}

    def _accept(self, target: str, solution: Solution) -> None:
        self.solutions[target] = solution
        for package, build in solution.stack.items():
            version, was = public(build), self.before.get(target, Stack()).get(package)
            self._chosen_by.setdefault((package, version), target)
            self._highest[target, package] = max(version, self._highest.get((target, package), version))
            if was and public(was) != version:
                self._refused.add((target, package, public(was)))

    def _move(self, target: str) -> bool:
        """Whether it had anything to try."""
        if not (asked := self._asked_of(target, self._common())):
            return False
        solution = self._towards(target)
        if any(package in solution.stack and public(solution.stack[package]) == asked[package] for package in asked):
            self._accept(target, solution)
        else:
            self._refused.update((target, *each) for each in asked.items())
        return True

    def _towards(self, target: str, ceilings: Versions | None = None) -> Solution:
        before, ceilings = self.before.get(target, Stack()), {**self._ceilings, **(ceilings or {})}
        while True:
            wanted = {name: each for name, each in self._offered(target).items() if name not in ceilings}
            solution = self.solve(target, wanted, ceilings)
            got = {package: solution.stack[package] for package in wanted if package in solution.stack}
            missed = {package for package, build in got.items() if public(build) != wanted[package]}
            costly = {package for package in got.keys() - missed if self._is_costly(target, got[package])}
            self._refused.update((target, package, wanted[package]) for package in missed | costly)
            # What was let go of for a version that could not be had is put back.
            strayed = {
                each for each in missed & before.keys() if public(before[each]) not in (wanted[each], public(got[each]))
            }
            if not costly and not strayed:
                return solution

    def _is_costly(self, target: str, build: Build) -> bool:
        was = self.before.get(target, Stack()).get(build.name)
        return not (was and was.artifact == build.artifact) and self.misses_wheel(target, build)

    def _offered(self, target: str) -> dict[str, Version]:
        """Not what it chose by itself: that must be free to move, and its own notes explain it."""
        common = self._common()
        asked = self._asked_of(target, common)
        packages = sorted(common, key=lambda package: (package not in asked, package != TORCH, package))
        return {
            package: common[package]
            for package in packages
            if (target, package, common[package]) not in self._refused
            and (package in asked or self._chosen_by.get((package, common[package])) != target)
        }

    def _asked_of(self, target: str, common: Versions) -> dict[str, Version]:
        """The versions that it does not have and might take."""
        stack = self._stacks.get(target, Stack())
        asked = {
            package: version
            for package, version in common.items()
            if package in stack and public(stack[package]) != version and not self._refuses(target, package, version)
        }
        # A pin by a package that stays, as torch's of its CUDA libraries, spares a solve.
        for build in (each for each in stack.values() if each.name not in asked) if asked else ():
            for need in active_requirements(build.requires, self.targets[target]):
                if need.name in asked and not need.specifier.contains(asked[need.name], prereleases=True):
                    del asked[need.name]
        return asked

    def _refuses(self, target: str, package: str, version: Version) -> bool:
        build = self._stacks[target][package]
        is_fixed = target in self.fixed or bool(build.artifact and build.artifact.is_provided)
        return public(build) != version and (is_fixed or (target, package, version) in self._refused)

    def _common(self) -> dict[str, Version]:
        """For each package, the version that most targets might take; then the one that was locked; then the oldest."""
        common = {}
        for package, held in holders(self._stacks).items():
            versions = set(held.values())
            if len(versions) == 1:
                common[package] = versions.pop()
            elif not self._is_as_locked(package, held):
                locked = {held[target] for target in held if self._is_as_locked(package, {target: held[target]})}
                refusals = {each: sum(self._refuses(target, package, each) for target in held) for each in versions}
                common[package] = min((refusals[each], each not in locked, each) for each in versions)[2]
        return common

    def _is_as_locked(self, package: str, held: Mapping[str, Version]) -> bool:
        was = {target: self.before.get(target, Stack()).get(package) for target in held if target not in self.changed}
        return held == {target: build and public(build) for target, build in was.items()}

    def _meet_lower_down(self, package: str) -> None:
        """Where no target can take another's choice, all may still take some older release."""
        held = holders(self._stacks).get(package, {})
        if self._is_as_locked(package, held) or any(target in self.fixed for target in held):
            return
        trials: dict[str, Solution] = {}
        for _ in range(_MOST_ROUNDS):
            ceiling = min(held.values(), default=None)
            if ceiling is None or not (above := [target for target in held if held[target] > ceiling]):
                break
            for target in above:
                trials[target] = self._towards(target, {package: ceiling})
                build = trials[target].stack.get(package)
                if build is None or public(build) > ceiling or self._is_costly(target, build):
                    return
                held[target] = public(build)
        if trials and len(set(held.values())) == 1:
            self._ceilings[package] = min(held.values())
            for target, solution in trials.items():
                self._accept(target, solution)

    def _main_packages(self) -> list[str]:
        return list(dict.fromkeys([*(root for each in self.solutions.values() for root in each.roots), TORCH]))

    def notes(self) -> Iterator[Problem]:
        """On each requested package that went back for the sake of another target."""
        everywhere = holders(self._stacks)
        for package in self._main_packages():
            held = everywhere.get(package, {})
            for version in sorted(set(held.values())):
                same = [target for target in held if held[target] == version]
                lowered = tuple(each for each in same if self._highest.get((each, package), version) > version)
                if lowered and len(same) > 1:
                    highest = max(self._highest[target, package] for target in lowered)
                    others = tuple(each for each in same if each not in lowered)
                    cause = TakenToShare(Build(package, version), highest, lowered, others)
                    yield Problem(Code.HELD_BACK, cause, "note", package)


def preferring(options: Options, shared: Versions, ceilings: Versions) -> Options:
    """What the lock had yields to these."""
    yielding = [
        name
        for name, build in options.previous.items()
        if name not in options.upgrade and (shared.get(name, public(build)) != public(build) or name in ceilings)
    ]
    return replace(options, previous=options.previous.without(*yielding), shared=shared, ceilings=ceilings)


def misses_wheel(session: Session, spec: Spec, options: Options, build: Build) -> bool:
    if (
        not build.artifact
        or build.artifact.is_wheel
        or build.origin != FROM_DEFAULT_INDEX
        or build.name in options.build
    ):
        return False
    releases = releases_for(session.source().files(build.name), spec.target, spec.as_of)
    return any(each.wheel and each.version > build.version and not each.version.is_prerelease for each in releases)


def public(build: Build) -> Version:
    """2.9.1+cpu and 2.9.1+cu126 are one release."""
    return Version(build.version.public) if build.version.local else build.version


def holders(stacks: Mapping[str, Stack]) -> dict[str, dict[str, Version]]:
    """For each package, its version on each target that has it."""
    found = defaultdict[str, dict[str, Version]](dict)
    for target, stack in stacks.items():
        for package, build in stack.items():
            found[package][target] = public(build)
    return found
