"""Saying why a package is older than the newest that the user's requirement allows."""

from collections.abc import Iterator

from lockgen.model.build import TORCH
from lockgen.model.causes.solver import HeldBack, Requires
from lockgen.model.markers import requirements_with
from lockgen.model.problem import Code, Problem
from lockgen.solver.explain.blockers import Surroundings, newer_versions
from lockgen.solver.search.attempts import Solved
from lockgen.solver.search.finder import CandidateFinder


def held_back(finder: CandidateFinder, solved: Solved) -> Iterator[Problem]:
    """For what the user asked for or upgrades, torch, and what a bound limits. Other limits go unsaid."""
    options, stack = finder.options, solved.stack
    around = Surroundings(finder, stack, solved.choice.candidates, solved.choice.query)
    asked = [*finder.roots.names, *sorted(options.upgrade)]
    for name in dict.fromkeys([*asked, TORCH, *(bound.dependency for _, bound in around.bounds())]):
        before = options.previous.get(name) or options.present.get(name)
        if name not in stack or name in finder.roots.direct:
            continue
        if before and before.version == stack[name].version and name not in options.upgrade:
            continue
        wanted = [each.specifier for each in finder.roots.requirements if each.name == name]
        later = newer_versions(finder.index, stack[name], finder.spec.as_of)
        newer = [version for version in later if all(version in specifier for specifier in wanted)]
        needs = list(_needs_of(finder, solved, name)) if newer else []
        # What stops the very next release is the limit that binds; later ones may have further faults.
        versions = dict.fromkeys([*newer[:1], *newer[-1:]])
        telling = (v for v in versions if name in asked or all(v in need.requirement.specifier for need in needs))
        if first := next((each for version in telling for each in around.blockers(name, version, needs)), None):
            cause = HeldBack(stack[name], newer[-1], first.cause)
            yield Problem(Code.HELD_BACK, cause, "note", name, first.fixes, related=(stack[name],))


def _needs_of(finder: CandidateFinder, solved: Solved, name: str) -> Iterator[Requires]:
    """For a package that is being upgraded, also what the remaining dependencies require of it."""
    stated = [(each, finder.requirements(each)) for each in solved.choice.candidates.values()]
    for package in solved.result.packages.values() if name in finder.options.upgrade else ():
        file = package.file if name in package.dependencies else None
        if other := file and finder.find(package.name, package.version, wheel=file.is_wheel):
            stated.append((other, requirements_with(finder.metadata(other), finder.target, frozenset(package.extras))))
    return (Requires(other.release, each) for other, needs in stated for each in needs if each.name == name)
