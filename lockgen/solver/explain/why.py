"""Who needs a locked package, and what holds it at its version."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.model.causes.solver import Requires
from lockgen.model.errors import BadInput, Unreachable, did_you_mean
from lockgen.model.lock import Inputs, Lock, Resolution
from lockgen.model.markers import active_requirements, parse_requirement
from lockgen.model.origin import FROM_DEFAULT_INDEX, Git, Local
from lockgen.model.problem import Cause
from lockgen.model.source import PackageSource
from lockgen.model.spec import Spec
from lockgen.session import Session
from lockgen.solver.explain.blockers import Surroundings, newer_versions
from lockgen.solver.options import Options
from lockgen.solver.search.completion import shortest_paths
from lockgen.solver.search.direct import Roots
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.images import on_base_image
from lockgen.solver.search.listing import present_candidate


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
    holds: tuple[Cause, ...] = ()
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
    build, source, chains = (
        resolution.stack[name],
        session.source(),
        shortest_paths(resolution.roots, resolution.dependencies),
    )
    unread = [Need(str(resolution.stack[each]), None, chains.get(each, ())) for each in dependents]
    try:
        with ThreadPoolExecutor(8) as workers:
            specifiers = workers.map(lambda each: _specifier(source, resolution, each, name), dependents)
            read = [*needs, *(Need(each.by, text, each.chain) for each, text in zip(unread, specifiers, strict=True))]
        newer = [] if isinstance(build.origin, Git | Local) else newer_versions(source, build)
        holds = _holds(session, spec, resolution, name, read, newer[0]) if newer else ()
    except Unreachable as error:
        return Why(name, (*needs, *unread), assumptions=(f"Newer versions are not known: {error}.",))
    return Why(name, tuple(read), newer[-1] if newer else build.version, holds)


def _why_conda(inputs: Inputs, resolution: Resolution, name: str) -> Why:
    from rattler import MatchSpec

    known = [package.name for package in resolution.conda]
    if name not in known:
        raise BadInput(f"the lock has no package named {name}", fix=did_you_mean(name, [*resolution.stack, *known]))
    stated = [("the spec", text) for text in (*inputs.conda, f"python {resolution.target.python}.*", "pip")]
    stated += [(f"{each.name} {each.version} (conda)", text) for each in resolution.conda for text in each.depends]
    specs = [(by, spec) for by, text in stated if (spec := MatchSpec(text)).name.normalized == name]
    return Why(name, tuple(Need(by, " ".join(filter(None, (spec.version, spec.build)))) for by, spec in specs))


def _specifier(source: PackageSource, resolution: Resolution, dependent: str, name: str) -> str:
    build = resolution.stack[dependent]
    requires = build.requires
    if not requires and build.origin == FROM_DEFAULT_INDEX:
        files = (file for file in source.files(dependent) if file.filename == build.filename)
        requires = next((source.metadata(file).requires for file in files), ())
    plain = [each for each in active_requirements(requires, resolution.target) if each.name == name]
    through_extras = [each for text in requires if (each := parse_requirement(text)) and each.name == name]
    return ",".join(dict.fromkeys(str(each.specifier) for each in plain or through_extras[:1] if each.specifier))


def _holds(
    session: Session, spec: Spec, resolution: Resolution, name: str, needs: list[Need], following: Version
) -> tuple[Cause, ...]:
    stated = [Requires(need.by, Requirement(f"{name}{need.specifier}")) for need in needs]
    locked = {each.name: present_candidate(each) for each in resolution.stack.values() if each.torch or each.built_for}
    options, _ = on_base_image(session.catalogue, spec.target, Options())
    with closing(CandidateFinder(session, spec, options, Roots())) as finder:
        finder.followed.update(resolution.stack)
        return tuple(
            each.cause for each in Surroundings(finder, resolution.stack, locked).blockers(name, following, stated)
        )
