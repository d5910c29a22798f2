"""Saying why a package is older than the newest that the user's requirement allows."""

import shlex
from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.build import TORCH, Build
from lockgen.model.completion import UvResult
from lockgen.model.markers import python_allows, requirements_with
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.rules.bounds import unaffected_by
from lockgen.solver.explain.wording import bound_clause, target_clause
from lockgen.solver.search.candidate import Candidate, exactly
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.preferences import could_be_for_any_torch
from lockgen.solver.search.resolve import Choice, search

Reason = tuple[str, str | None]
"""Why, and how to get the newer version where there is a way."""


def held_back(finder: CandidateFinder, choice: Choice, stack: Stack, result: UvResult) -> Iterator[Problem]:
    """For what the user asked for or upgrades, torch, and what a bound limits. Other limits go unsaid."""
    options, reasons = finder.options, _Reasons(finder, choice, stack, result)
    bounded = (bound.dependency for _, bound in reasons.bounds)
    for name in dict.fromkeys([*finder.roots.names, *sorted(options.upgrade), TORCH, *bounded]):
        before = options.previous.get(name) or options.present.get(name)
        if name not in stack or name in finder.roots.direct:
            continue
        if before and before.version == stack[name].version and name not in options.upgrade:
            continue
        # What stops the very next release is the limit that binds; later ones may have further faults.
        newer = _newer_versions(finder, stack[name])
        found = (reasons.against(name, version) for version in dict.fromkeys([*newer[:1], *newer[-1:]]))
        if reason := next(filter(None, found), None):
            message = f"{name} is held at {stack[name].version} (the newest is {newer[-1]}): {reason[0].rstrip('.')}."
            yield Problem.plain(Code.HELD_BACK, message, "note", name, reason[1])


def _newer_versions(finder: CandidateFinder, build: Build) -> list[Version]:
    """For any machine, oldest first."""
    as_of, current = finder.spec.as_of, Version(build.version.public)
    files = finder.session.source().files(build.name)
    versions = {each.version for each in files if not each.yanked and not (as_of and (each.uploaded or as_of) > as_of)}
    wanted = [each.specifier for each in finder.roots.requirements if each.name == build.name]
    newer = (each for each in versions if each > current and not each.is_prerelease)
    return sorted(each for each in newer if all(each in specifier for specifier in wanted))


class _Reasons:
    def __init__(self, finder: CandidateFinder, choice: Choice, stack: Stack, result: UvResult) -> None:
        self._finder, self._chosen, self._stack = finder, choice.candidates, stack
        self._query, self._packages = choice.query, result.packages
        self.bounds = [
            (build, bound)
            for build in stack.values()
            for bound in finder.catalogue.bounds_of(build.name, build.version)
            if bound.severity == "error"
        ]

    def against(self, name: str, version: Version) -> Reason | None:
        """What in this stack or target stands against another version. None if only the tail does."""
        finder = self._finder
        newer = next((each for each in finder.candidates(name) if each.version == version), None)
        for other, requirement in self._needs_of(name):
            if requirement.name == name and version not in requirement.specifier:
                if name not in (*finder.roots.names, *finder.options.upgrade):
                    return None
                if newer and (obstacle := finder.obstacle(newer, frozenset(), at_a_glance=True)):
                    return obstacle.message, obstacle.fix
                return f"{other} needs {name}{requirement.specifier}", None
        for build, bound in self.bounds:
            if bound.dependency == name and not bound.allows(version):
                escape = unaffected_by([bound])
                return bound_clause(
                    str(build), bound
                ), f"ask for {shlex.quote(build.name + str(escape))}" if escape else None
        if newer is None or (newer.compiles and not finder.is_compiled(newer)):
            fix = f"{_ask_for(newer)} to compile it" if newer else None
            files = [each for each in finder.session.source().files(name) if each.version == version]
            if files and not any(python_allows(each.requires_python, finder.target) for each in files):
                return f"{version} needs Python {files[0].requires_python}", None
            return f"{version} has no wheel for {target_clause(finder.target)}", fix
        if obstacle := finder.obstacle(newer, frozenset()):
            return obstacle.message, obstacle.fix
        for root in finder.roots.requirements:
            if root.name == name and not finder.requested(root).is_met_by(newer):
                extras = ", ".join(sorted(finder.lacking(newer, root)))
                return f"{newer} has no extra named {extras}", f"ask for {name} without it"
        return self._its_needs(newer) or self._its_fit(newer)

    def _needs_of(self, name: str) -> Iterator[tuple[Candidate, Requirement]]:
        """For a package that is being upgraded, also what the tail asks of it."""
        finder = self._finder
        yield from ((other, each) for other in self._chosen.values() for each in finder.requirements(other))
        for package in self._packages.values() if name in finder.options.upgrade else ():
            file = package.file if name in package.dependencies else None
            if other := file and finder.find(package.name, package.version, wheel=file.is_wheel):
                needs = requirements_with(finder.metadata(other), finder.target, frozenset(package.extras))
                yield from ((other, each) for each in needs)

    def _its_needs(self, newer: Candidate) -> Reason | None:
        finder, stack = self._finder, self._stack
        unmet = [
            each
            for each in finder.requirements(newer)
            if each.name in stack and not each.specifier.contains(stack[each.name].version, prereleases=True)
        ]
        if requirement := min(
            unmet, key=lambda each: (each.name != TORCH, not stack[each.name].built_for), default=None
        ):
            need = f"{newer} needs {requirement.name}{requirement.specifier}"
            if reason := self._against_need(requirement, newer):
                return f"{need}, and {reason[0]}", reason[1]
            if isinstance(search(finder, self._query.also(exactly(newer))), Choice):
                return need, _ask_for(newer)
            return f"{need}, and no stack with it meets all the requirements", f"{_ask_for(newer)} to see why"
        for bound in finder.catalogue.bounds_of(newer.name, newer.version):
            if bound.severity == "error" and (held := stack.get(bound.dependency)) and not bound.allows(held.version):
                return bound_clause(str(newer), bound), None
        return None

    def _against_need(self, requirement: Requirement, asker: Candidate) -> Reason | None:
        finder, name = self._finder, requirement.name
        needed = next((each for each in finder.candidates(name) if each.version in requirement.specifier), None)
        if needed is None:
            return None
        if obstacle := finder.obstacle(needed, frozenset(), at_a_glance=True):
            return obstacle.message, obstacle.fix
        others = [each for each in finder.roots.names if each != asker.name]
        reason = self._extension_against(needed, others) if name == TORCH else self._its_fit(needed)
        return reason and (reason[0], (reason[1] or _ask_for(needed)).replace(_ask_for(needed), _ask_for(asker)))

    def _its_fit(self, newer: Candidate) -> Reason | None:
        if newer.name == TORCH:
            return self._extension_against(newer, list(self._chosen))
        if TORCH not in self._chosen or not self._finder.links_torch(newer):
            return None
        return self._misfit(newer, self._chosen[TORCH])

    def _extension_against(self, torch: Candidate, names: list[str]) -> Reason | None:
        finder = self._finder
        for extension in (self._chosen[name] for name in names if name != TORCH and name in self._chosen):
            # One that pins torch has a version for each torch, and would simply move along.
            pins = any(
                each.name == TORCH and torch.version not in each.specifier for each in finder.requirements(extension)
            )
            if not pins and finder.links_torch(extension) and (reason := self._misfit(extension, torch)):
                return reason
        return None

    def _misfit(self, extension: Candidate, torch: Candidate) -> Reason | None:
        finder = self._finder
        if (fitting := finder.fit(extension, torch)) and not finder.is_compiled(extension):
            presumed = finder.presumed_torch(extension) if could_be_for_any_torch(fitting) else None
            if presumed is None or presumed.release[:2] == torch.version.release[:2]:
                return None
            minor = f"{presumed.major}.{presumed.minor}"
            reason = f"{extension} was presumably built for torch {minor}, which was current at its upload"
            return reason, f"{_ask_for(extension)} and {TORCH}=={torch.version}: no symbol is missing there"
        sources = (each for each in finder.candidates(extension.name) if each.route == "source")
        buildable = any(each.version == extension.version and finder.fit(each, torch) for each in sources)
        ask = _ask_for(extension if extension is not self._chosen.get(extension.name) else torch)
        fix = f"{ask}, and {extension.name} is compiled" if buildable else None
        nearest = [
            error for build, error in finder.trials(extension, torch, frozenset()) if error and _is_for(build, torch)
        ]
        return (nearest[0].message if nearest else f"{extension} has no prebuilt wheel for {torch}"), fix


def _is_for(build: Build, torch: Candidate) -> bool:
    """Labelled for this minor, or for none."""
    labelled = build.built_for.torch if build.built_for else None
    return labelled is None or labelled.release[:2] == torch.version.release[:2]


def _ask_for(candidate: Candidate) -> str:
    return f"ask for {shlex.quote(f'{candidate.name}=={candidate.version}')}"
