"""Saying why a package is older than the newest that the user's requirement allows."""

import shlex
from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.build import TORCH, Build
from lockgen.model.finding import Finding
from lockgen.model.stack import Stack
from lockgen.solver.candidate import Candidate
from lockgen.solver.search import Choice
from lockgen.solver.universe import Universe
from lockgen.solver.wording import bound_clause, target_clause
from lockgen.sources.markers import active_requirements

Reason = tuple[str, str | None]
"""Why, and how to get the newer version where there is a way."""


def held_back(universe: Universe, choice: Choice, stack: Stack) -> Iterator[Finding]:
    """For what the user asked for, torch, and what a bound limits. The ordinary limits of the tail go unsaid."""
    options = universe.options
    limited = [
        bound.dependency
        for build in stack.values()
        for bound in universe.catalogue.bounds_of(build.name, build.version)
        if bound.severity == "error"
    ]
    for name in dict.fromkeys([*universe.roots.names, TORCH, *limited]):
        before = options.previous.get(name) or options.present.get(name)
        if name not in stack or name in universe.roots.direct:
            continue
        if before and before.version == stack[name].version and name not in options.upgrade:
            continue
        newest = newest_allowed(universe, name)
        if (
            newest
            and newest > Version(stack[name].version.public)
            and (reason := why_not(universe, stack, name, newest, choice))
        ):
            message = f"{name} is held at {stack[name].version} (the newest is {newest}): {reason[0]}"
            yield Finding("held-back", message.rstrip(".") + ".", "note", name, reason[1])


def newest_allowed(universe: Universe, name: str) -> Version | None:
    """For any machine."""
    as_of = universe.spec.as_of
    files = universe.session.index.files(name)
    versions = {each.version for each in files if not each.yanked and not (as_of and (each.uploaded or as_of) > as_of)}
    wanted = [each.specifier for each in universe.roots.requirements if each.name == name]
    allowed = (each for each in sorted(versions, reverse=True) if all(each in specifier for specifier in wanted))
    return next((each for each in allowed if not each.is_prerelease), None)


def why_not(universe: Universe, stack: Stack, name: str, version: Version, choice: Choice) -> Reason | None:
    """What in this stack or target stands against another version. None if only the tail does."""
    for build in stack.values():
        for bound in universe.catalogue.bounds_of(build.name, build.version):
            if bound.severity == "error" and bound.dependency == name and not bound.allows(version):
                return bound_clause(str(build), bound), _newer(build)
    asked = name in universe.roots.names
    for other in choice.candidates.values():
        for requirement in universe.requirements(other):
            if requirement.name == name and not requirement.specifier.contains(version, prereleases=True):
                return (f"{other} needs {name}{requirement.specifier}", None) if asked else None
    candidates = [each for each in universe.candidates(name) if each.version == version]
    if not candidates:
        return f"it has no wheel for {target_clause(universe.target)}", None
    return _against(universe, stack, candidates[0], choice)


def _against(universe: Universe, stack: Stack, newer: Candidate, choice: Choice) -> Reason | None:
    pin = f"ask for {shlex.quote(f'{newer.name}=={newer.version}')}"
    if newer.compiles and not universe.is_compiled(newer):
        return f"it has no wheel for {target_clause(universe.target)}", f"{pin} to compile it"
    if obstacle := universe.obstacle(newer, frozenset()):
        return obstacle.message, obstacle.fix
    for bound in universe.catalogue.bounds_of(newer.name, newer.version):
        if (
            bound.severity == "error"
            and bound.dependency in stack
            and not bound.allows(stack[bound.dependency].version)
        ):
            return bound_clause(str(newer), bound), None
    metadata = universe.metadata(newer)
    for requirement in active_requirements(metadata.requires if metadata else (), universe.target):
        held = stack.get(requirement.name)
        if held and held.torch and not requirement.specifier.contains(held.version, prereleases=True):
            return f"it needs {TORCH}{requirement.specifier}{_torch_holder(universe, choice, requirement)}", pin
    if newer.name == TORCH:
        return _extension_against(universe, choice, newer)
    if TORCH in choice.candidates and universe.links_torch(newer):
        return _torch_against(universe, choice, newer)
    return None


def _torch_holder(universe: Universe, choice: Choice, requirement: Requirement) -> str:
    wanted = next((each for each in universe.candidates(TORCH) if each.version in requirement.specifier), None)
    if wanted is None:
        return ""
    obstacle = universe.obstacle(wanted, frozenset(), at_a_glance=True)
    reason = (obstacle.message, None) if obstacle else _extension_against(universe, choice, wanted)
    return f", and {reason[0]}" if reason else ""


def _extension_against(universe: Universe, choice: Choice, torch: Candidate) -> Reason | None:
    extensions = [each for name, each in choice.candidates.items() if name != TORCH and universe.links_torch(each)]
    # Those that pin torch have a version for each; the ones to name are those that declare nothing.
    for extension in extensions:
        if any(each.name == TORCH and torch.version not in each.specifier for each in universe.requirements(extension)):
            continue
        if universe.fit(extension, torch) is None:
            return _torch_against(universe, choice, extension, torch)
        if presumed := universe.presumed_torch(extension):
            reason = f"{extension} was presumably built for torch {presumed}, which was current at its upload"
            return reason, f"ask for {TORCH}=={torch.version}; all the symbols that it needs are there"
    return None


def _torch_against(
    universe: Universe, choice: Choice, extension: Candidate, torch: Candidate | None = None
) -> Reason | None:
    torch = torch or choice.candidates[TORCH]
    trials = list(universe.trials(extension, torch, frozenset()))
    errors = [error for _, error in trials if error]
    if extension.route != "source" and len(errors) < len(trials):
        presumed = universe.presumed_torch(extension)
        return (
            (f"it was presumably built for torch {presumed}, which was current at its upload", None)
            if presumed
            else None
        )
    buildable = any(
        each.route == "source" and universe.fit(each, torch) for each in universe.candidates(extension.name)
    )
    fix = f"--build {extension.name} compiles it" if buildable else None
    specific = [error for error in errors if error.code != "torch-mismatch"]
    if len(errors) == 1:
        return errors[0].message, fix
    summary = f"{extension} has no prebuilt wheel that fits {torch}"
    return (f"{summary}. {specific[-1].message}" if specific and _same_minor_exists(trials, torch) else summary), fix


def _same_minor_exists(trials: list[tuple[Build, Finding | None]], torch: Candidate) -> bool:
    built = (build.built_for.torch for build, _ in trials if build.built_for)
    return any(version and version.release[:2] == torch.version.release[:2] for version in built)


def _newer(build: Build) -> str:
    return f"use a {build.name} to which this bound does not apply"
