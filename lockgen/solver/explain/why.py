"""Who needs a locked package, and what holds it at its version."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.model.build import TORCH
from lockgen.model.errors import BadInput, Unreachable, did_you_mean
from lockgen.model.lock import Inputs, Lock, Resolution
from lockgen.model.markers import active_requirements, parse_requirement
from lockgen.model.spec import Spec
from lockgen.rules.audit import audit_pair
from lockgen.scan.binary.inspect import with_wheel_needs, worth_reading
from lockgen.session import Session
from lockgen.solver.explain.wording import bound_clause, target_clause
from lockgen.solver.options import Options
from lockgen.solver.search.direct import Roots
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.images import on_base_image


@dataclass(frozen=True)
class Need:
    by: str
    """A package with its version, or "the spec"."""
    specifier: str | None
    """None where it could not be read."""
    chain: tuple[str, ...] = ()
    """How the spec comes to need `by`."""


@dataclass(frozen=True)
class Why:
    name: str
    needs: tuple[Need, ...]
    newest: Version | None = None
    holds: tuple[str, ...] = ()
    """What stands against the next version."""
    assumptions: tuple[str, ...] = ()


def why(session: Session, spec: Spec, lock: Lock, package: str) -> Why:
    name, resolution = canonicalize_name(package), lock.pick()
    if name not in resolution.stack:
        return _why_conda(lock.inputs, resolution, package)
    dependents = sorted(each for each, needed in resolution.dependencies.items() if name in needed)
    asked = [each for text in lock.inputs.requires if (each := parse_requirement(text)) and each.name == name]
    needs = [Need("the spec", str(each.specifier)) for each in asked]
    needs = needs or ([Need("the spec", "")] if name in resolution.roots else [])
    try:
        with ThreadPoolExecutor(8) as workers:
            specifiers = list(workers.map(lambda each: _specifier(session, resolution, each, name), dependents))
        needs += [
            Need(str(resolution.stack[each]), text, _chain(resolution, each))
            for each, text in zip(dependents, specifiers, strict=True)
        ]
        newer = _newer_versions(session, resolution, name)
        holds = tuple(_holds(session, spec, resolution, name, needs, newer[0])) if newer else ()
    except Unreachable as error:
        needs = [
            *needs[: len(asked)],
            *(Need(str(resolution.stack[each]), None, _chain(resolution, each)) for each in dependents),
        ]
        return Why(name, tuple(needs), assumptions=(f"Newer versions are not known: {error}.",))
    return Why(name, tuple(needs), newer[-1] if newer else resolution.stack[name].version, holds)


def _why_conda(inputs: Inputs, resolution: Resolution, name: str) -> Why:
    known = [package.name for package in resolution.conda]
    if name not in known:
        raise BadInput(f"the lock has no package named {name}", fix=did_you_mean(name, [*resolution.stack, *known]))
    stated = [text for text in (*inputs.conda, f"python {resolution.target.python}", "pip") if text.split()[0] == name]
    needs = [Need("the spec", text.removeprefix(name).strip()) for text in stated]
    for package in resolution.conda:
        lines = (line for line in package.depends if line.split()[0] == name)
        needs += [Need(f"{package.name} {package.version} (conda)", line.removeprefix(name).strip()) for line in lines]
    return Why(name, tuple(needs))


def _specifier(session: Session, resolution: Resolution, dependent: str, name: str) -> str:
    build = resolution.stack[dependent]
    requires = build.requires
    if not requires and build.artifact and build.artifact.source == "index":
        files = (file for file in session.source().files(dependent) if file.filename == build.filename)
        requires = next((session.source(file.index).metadata(file).requires for file in files), ())
    plain = [each for each in active_requirements(requires, resolution.target) if each.name == name]
    through_extras = [each for text in requires if (each := parse_requirement(text)) and each.name == name]
    return ",".join(dict.fromkeys(str(each.specifier) for each in plain or through_extras[:1] if each.specifier))


def _chain(resolution: Resolution, name: str) -> tuple[str, ...]:
    paths: dict[str, tuple[str, ...]] = dict.fromkeys(resolution.roots, ())
    waiting = list(paths)
    for parent in waiting:
        for child in resolution.dependencies.get(parent, ()):
            if child not in paths:
                paths[child] = (*paths[parent], parent)
                waiting.append(child)
    return paths.get(name, ())


def _newer_versions(session: Session, resolution: Resolution, name: str) -> list[Version]:
    build = resolution.stack[name]
    if build.artifact and build.artifact.source in ("git", "path"):
        return []
    versions = {file.version for file in session.source().files(name) if not file.yanked}
    return sorted(each for each in versions if each > Version(build.version.public) and not each.is_prerelease)


def _holds(
    session: Session, spec: Spec, resolution: Resolution, name: str, needs: list[Need], following: Version
) -> Iterator[str]:
    catalogue, stack, build = session.catalogue, resolution.stack, resolution.stack[name]
    for need in needs:
        if (stated := parse_requirement(f"{name}{need.specifier or ''}")) and following not in stated.specifier:
            yield f"{need.by} needs {stated}"
    for other in stack.values():
        for bound in catalogue.bounds_of(other.name, other.version):
            if bound.severity == "error" and bound.dependency == name and not bound.allows(following):
                yield bound_clause(str(other), bound)
    if build.artifact and build.artifact.is_provided and (build.torch or build.artifact.source == "conda"):
        yield f"it comes from {resolution.target.base or 'conda'}"
        return
    as_of = spec.as_of
    files = (file for file in session.source().files(name) if file.version == following)
    if as_of and all((file.uploaded or as_of) > as_of for file in files):
        yield f"as-of is {as_of:%Y-%m-%d}, and {following} came later"
        return
    with closing(CandidateFinder(session, spec, on_base_image(session, spec, Options())[0], Roots())) as finder:
        yield from _builds_against(finder, resolution, name, following)


def _builds_against(finder: CandidateFinder, resolution: Resolution, name: str, following: Version) -> Iterator[str]:
    candidate = next((each for each in finder.candidates(name) if each.version == following), None)
    if candidate is None:
        yield f"{following} has no wheel for {target_clause(resolution.target)}"
    elif obstacle := finder.obstacle(candidate, frozenset()):
        yield obstacle.message
    elif name == TORCH:
        for extension in resolution.stack.extensions:
            stated = active_requirements(extension.requires, resolution.target)
            if any(each.name == TORCH and following not in each.specifier for each in stated):
                continue
            if worth_reading(extension, finder.catalogue, requested=True):
                extension = with_wheel_needs(finder.session, extension, folder=finder.spec.folder)
            problems = audit_pair(extension, finder.builds(candidate)[0], resolution.target, finder.catalogue)
            yield from [problem.message for problem in problems if problem.severity == "error"][:1]
    else:
        metadata = finder.metadata(candidate)
        for needed in active_requirements(metadata.requires if metadata else (), resolution.target):
            if (held := resolution.stack.get(needed.name)) and not needed.specifier.contains(held.version, True):
                yield f"{following} needs {needed.name}{needed.specifier}, and the lock has {held.version}"
        torch = resolution.stack.torch
        locked = (each for each in finder.candidates(TORCH) if torch and each.version == torch.version)
        if finder.links_torch(candidate) and (beside := next(locked, None)):
            if finder.is_compiled(candidate):
                yield f"{following} would have to be compiled"
            elif not finder.fit(candidate, beside):
                yield f"{following} has no wheel that fits {beside}"
