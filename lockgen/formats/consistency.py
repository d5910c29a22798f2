"""Whether a lockgen.lock is consistent: its seals, its graph, its pins and its hashes."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from lockgen.catalogue.catalogue import Catalogue
from lockgen.formats.last_word import names_of
from lockgen.formats.names import LOCK_FILE, relock_command
from lockgen.model.build import Artifact, Build
from lockgen.model.causes.locks import InTarget
from lockgen.model.finding import Finding
from lockgen.model.fixes import Advice
from lockgen.model.lock import DEFAULT_TARGET, Edit, Inputs, Lock, Resolution, with_compat
from lockgen.model.origin import Git
from lockgen.model.problem import Code, Problem
from lockgen.model.source import release_of
from lockgen.report.findings import render
from lockgen.rules.allow import as_allowed
from lockgen.rules.audit import audit


def drift(message: str, package: str | None = None, *, file: str | None = None, line: int | None = None) -> Problem:
    return Problem.plain(Code.DRIFT, message, package=package, file=file, line=line)


def audit_lock(lock: Lock, catalogue: Catalogue) -> Iterator[Problem]:
    for name, resolution in lock.resolutions.items():
        target = with_compat(resolution.target, resolution.conda)
        for problem in audit(resolution.stack, target, catalogue):
            yield in_target(name, as_allowed(problem, lock.inputs.allow))


def inconsistencies(lock: Lock, folder: Path) -> list[Problem]:
    problems = [in_target(edit.target, _edit_problem(edit)) for edit in lock.edits]
    for name, resolution in lock.resolutions.items():
        problems += (in_target(name, problem) for problem in _faults(lock.inputs, resolution))
    return with_relock_fix(problems, folder, LOCK_FILE)


def with_relock_fix(problems: Iterable[Problem], folder: Path, file: str) -> list[Problem]:
    """`file` is for those that name none."""
    fixes = (Advice(relock_command(folder)),)
    return [replace(problem, file=problem.file or str(folder / file), fixes=fixes) for problem in problems]


def in_target(name: str, problem: Problem) -> Problem:
    return problem if name == DEFAULT_TARGET else replace(problem, cause=InTarget(name, problem.cause))


def once_each(problems: Mapping[str, Sequence[Problem]]) -> Iterator[Problem]:
    """What holds for several targets is said of the first."""
    said: list[Finding] = []
    for name, found in problems.items():
        yield from (in_target(name, problem) for problem in found if not said or render(problem) not in said)
        said += map(render, found) if len(problems) > 1 else ()


def _faults(inputs: Inputs, resolution: Resolution) -> Iterator[Problem]:
    yield from _gaps_in_graph(resolution)
    overridden = names_of(inputs.overrides)
    for build in resolution.stack.values():
        declared = {*resolution.dependencies.get(build.name, ())} - overridden
        yield from _broken_pins(build.requires, str(build), resolution, declared)
        yield from _artifact_faults(build)
        source = build.artifact
        if source and not (source.is_wheel or source.is_provided or build.name in resolution.recipes):
            yield drift(f"{LOCK_FILE} has no recipe for building {build}", build.name)
    for requires in (inputs.requires, *inputs.groups.values()):
        yield from _broken_pins(requires, "the spec", resolution, among={*resolution.roots} - overridden)
    yield from _broken_pins((*inputs.constraints, *inputs.overrides), "the spec", resolution, among=resolution.stack)
    for name, recipe in resolution.recipes.items():
        yield from _unpinned(name, recipe.source)
        for tool in recipe.requires:
            yield from _artifact_faults(tool)
    users = {recipe.toolchain: name for name, recipe in resolution.recipes.items()}
    for key in sorted(filter(None, {resolution.runtime_toolchain, *users})):
        if key not in resolution.toolchains:
            yield drift(f"the toolchain {key} is missing from {LOCK_FILE}", users.get(key))


def _edit_problem(edit: Edit) -> Problem:
    kind = edit.section[0] if edit.section else None
    if edit.package is None:
        what = f"[{'.'.join(edit.section)}]" if kind else "the top-level table"
    elif kind == "toolchain":
        what = f"{edit.package} of the toolchain {edit.section[1]}"
    else:
        what = f"the conda package {edit.package}" if kind == "conda" else edit.package
    message = f"{what} was {edit.change} by hand or by a merge in {LOCK_FILE}"
    return drift(message, edit.package, line=edit.line)


def _gaps_in_graph(resolution: Resolution) -> Iterator[Problem]:
    needed_by = dict.fromkeys(resolution.roots, "the spec")
    for name, dependencies in resolution.dependencies.items():
        for dependency in dependencies:
            needed_by.setdefault(dependency, name)
    for name in sorted(needed_by.keys() - resolution.stack.keys()):
        yield drift(f"{name} is missing from {LOCK_FILE}, and {needed_by[name]} needs it", name)


def _broken_pins(
    requires: tuple[str, ...], asker: str, resolution: Resolution, among: Collection[str]
) -> Iterator[Problem]:
    """Only requirements without a marker: which of the others apply was settled when the lock was made."""
    for text in requires:
        if ";" in text or not any(sign in text for sign in "=<>"):
            continue
        with suppress(InvalidRequirement):
            requirement = Requirement(text)
            name = canonicalize_name(requirement.name)
            found = resolution.stack.get(name) if name in among else None
            if found is None or (found.artifact is not None and found.artifact.is_provided):
                continue
            # A label may be in the file's name alone.
            named = release_of(found.filename or "")
            if not any(requirement.specifier.filter([found.version, *(named[1:] if named else ())], prereleases=True)):
                yield drift(f"{LOCK_FILE} has {found}, but {asker} asks for {text}", name)


def _artifact_faults(build: Build) -> Iterator[Problem]:
    artifact = build.artifact
    if artifact is None:
        yield drift(f"{LOCK_FILE} does not say where {build} comes from", build.name)
        return
    yield from _unpinned(build.name, artifact)
    if artifact.filename and artifact.is_wheel and not artifact.is_provided:
        with suppress(ValueError):
            name, version, _, _ = parse_wheel_filename(artifact.filename)
            if name != build.name or version.release[:2] != build.version.release[:2]:
                yield drift(f"{LOCK_FILE} has {build} as {artifact.filename}", build.name)


def _unpinned(name: str, artifact: Artifact) -> Iterator[Problem]:
    if artifact.is_download and not (artifact.filename and artifact.sha256):
        yield drift(f"{LOCK_FILE} has no file name and hash for {name}", name)
    if isinstance(artifact.origin, Git) and not artifact.origin.commit:
        yield drift(f"{LOCK_FILE} has no commit for {name}", name)
