"""The `held-back` notes, and the cause of a hold that shows only when the newer release is solved for."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import cache, partial

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.build import TORCH, Build
from lockgen.model.causes import solver as causes
from lockgen.model.completion import UvPackage
from lockgen.model.errors import LockgenError
from lockgen.model.markers import requirements_with
from lockgen.model.problem import Cause, Code, Problem
from lockgen.model.stack import Stack
from lockgen.solver.explain.blockers import Blocker, Surroundings, at_least, newer_versions
from lockgen.solver.explain.refusal import reasons
from lockgen.solver.explain.trials import Trials, quick_options
from lockgen.solver.search.attempts import Attempts, Solved
from lockgen.solver.search.direct import Roots
from lockgen.solver.search.finder import CandidateFinder


def held_back(finder: CandidateFinder, solved: Solved, trials: Trials) -> Iterator[Problem]:
    """Always for what the user asked for or upgrades; for torch; and for what a bound limits. No others."""
    options, stack = finder.options, solved.stack
    needs_of = cache(partial(_needs_of, finder, solved))
    around = Surroundings(finder, stack, solved.choice.candidates, needs_of, solved.choice.query)
    asked = [*finder.roots.names, *sorted(options.upgrade)]
    bounded = [*(bound.dependency for _, bound in around.bounds()), *finder.learnt.importers]
    for name in dict.fromkeys([*asked, TORCH, *bounded]):
        before = options.previous.get(name) or options.present.get(name)
        if name not in stack or name in finder.roots.direct:
            continue
        if before and before.version == stack[name].version and name not in options.upgrade:
            continue
        if options.shared.get(name) == Version(stack[name].version.public):
            continue
        wanted = [each.specifier for each in finder.roots.requirements if each.name == name]
        wanted += [each.requirement.specifier for each in finder.limits.on(name)]
        later = newer_versions(finder.index, stack[name], finder.spec.as_of)
        if not (newer := [each for each in later if all(one.contains(each, prereleases=True) for one in wanted)]):
            continue
        versions = list(dict.fromkeys([around.next_release(name, newer), newer[-1]]))
        if name not in asked:
            versions = [each for each in versions if all(each in need.requirement.specifier for need in needs_of(name))]
        first = next((each for version in versions for each in around.blockers(name, version)), None)
        if first is None and name in asked:
            first = Blocker(by_solving(finder, stack, name, versions[0]), (at_least(Build(name, versions[0])),))
        if first:
            cause = causes.HeldBack(stack[name], newer[-1], first.cause)
            yield Problem(
                Code.HELD_BACK, cause, "note", name, trials.freeing(name, first.fixes), related=(stack[name],)
            )


def by_solving(finder: CandidateFinder, stack: Stack, name: str, version: Version) -> Cause:
    """Solves for that release or a later one, with nothing else that was asked for going back."""
    floors = {each: stack[each] for each in finder.roots.names if each in stack} | {name: Build(name, version)}
    wanted = [] if name in finder.roots.names else [*at_least(floors[name]).requirements]
    for root in map(copy, finder.roots.requirements):
        if root.name in floors and root.name not in finder.roots.direct and "==" not in str(root.specifier):
            root.specifier &= f">={floors[root.name].version.public}"
        wanted.append(root)
    options = replace(quick_options(finder), upgrade=finder.options.upgrade | {name})
    with closing(CandidateFinder(finder.session, finder.spec, options, Roots(wanted, finder.roots.direct))) as other:
        attempts = Attempts(other)
        try:
            if (solved := attempts.run()) is None:
                return reasons(other, attempts)
        except LockgenError as error:
            return error.problems[0].cause
    then, was_compiled = solved.stack.values(), {each.name for each in stack.values() if each.compiled}
    compiled = (each for each in then if each.compiled and each.name not in was_compiled)
    lowered = (each for each in then if each.name in stack and each.version < stack[each.name].version)
    return causes.PassedOver(solved.stack[name], tuple(compiled), tuple(lowered))


def _needs_of(finder: CandidateFinder, solved: Solved, name: str) -> list[causes.Requires]:
    """Those of the packages that resolvelib chose come first. The rest cost a look at each dependent's metadata."""
    if name in finder.limits.overridden:
        return []
    chosen, packages = solved.choice.candidates, solved.result.packages
    kept = [each for each in chosen.values() if each.name in packages and packages[each.name].version == each.version]
    stated = [(each.release, finder.every_requirement(each)) for each in kept]
    others = [each for each in packages.values() if name in each.dependencies and chosen.get(each.name) not in kept]

    def read(package: UvPackage) -> tuple[Build, list[Requirement]]:
        metadata = finder.index.metadata(package.file) if package.file and package.file.is_wheel else None
        return Build(package.name, package.version), requirements_with(
            metadata, finder.target, frozenset(package.extras)
        )

    with ThreadPoolExecutor(8) as workers:
        stated += workers.map(read, others)
    return [causes.Requires(by, each) for by, needs in stated for each in needs if each.name == name]
