"""Who needs a locked package, and what holds it at its version."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.causes.solver import PassedOver, Requires
from lockgen.model.errors import BadInput, Unreachable, did_you_mean
from lockgen.model.lock import Inputs, Lock, Resolution
from lockgen.model.markers import active_requirements, parse_requirement
from lockgen.model.origin import FROM_DEFAULT_INDEX, Git, Local
from lockgen.model.problem import Cause
from lockgen.model.source import PackageSource
from lockgen.model.spec import Spec
from lockgen.model.target import Target
from lockgen.scan.binary.picks import with_wheel_picks
from lockgen.session import Session
from lockgen.solver.explain.blockers import Surroundings, newer_versions
from lockgen.solver.explain.held import by_solving
from lockgen.solver.options import Options
from lockgen.solver.search.direct import Roots, read_roots
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.limits import Limits
from lockgen.solver.search.listing import present_candidate
from lockgen.solver.search.resolve import shortest_paths


@dataclass(frozen=True)
class Dependent:
    by: str
    """A package with its version, or "the spec"."""
    specifier: str | None
    """None where it could not be read."""
    chain: tuple[str, ...] = ()
    """How the spec comes to need `by`."""


@dataclass(frozen=True)
class Why:
    name: str
    needs: tuple[Dependent, ...]
    newest: Version | None = None
    holds: Sequence[Cause] = ()
    """What stands against the next version."""
    assumptions: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()
    """The constraints and overrides on it."""


def why(session: Session, spec: Spec, lock: Lock, package: str) -> Why:
    session = session.using(spec.indexes, spec.folder)
    name, resolution = canonicalize_name(package), lock.pick()
    if name not in resolution.stack:
        return _why_conda(lock.inputs, resolution, package)
    stack, dependencies, source = resolution.stack, resolution.dependencies, session.source()
    lists = {"the spec": lock.inputs.requires, **{f"the group {key}": each for key, each in lock.inputs.groups.items()}}
    asked = [(by, each) for by, texts in lists.items() for text in texts if (each := parse_requirement(text))]
    of_spec = [Dependent(by, str(each.specifier)) for by, each in asked if each.name == name]
    of_spec = of_spec or ([Dependent("the spec", "")] if name in resolution.roots else [])
    limits = tuple(f"{each.by} {each.requirement}" for each in Limits(spec).on(name))
    spec = replace(spec, requires=spec.all_requires, groups={})
    chains = shortest_paths(resolution.roots, lambda each: dependencies.get(each, ()))
    dependents = [stack[each] for each, needed in sorted(dependencies.items()) if name in needed]

    def need_of(build: Build) -> Dependent:
        return Dependent(str(build), _specifier(source, build, name, resolution.target), chains.get(build.name, ()))

    try:
        with ThreadPoolExecutor(8) as workers:
            needs = (*of_spec, *workers.map(need_of, dependents))
        newer = [] if isinstance(stack[name].origin, Git | Local) else newer_versions(source, stack[name])
        holds = _holds(session, spec, resolution, name, of_spec, newer) if newer else ()
    except Unreachable as error:
        unread = (Dependent(str(each), None, chains.get(each.name, ())) for each in dependents)
        return Why(name, (*of_spec, *unread), assumptions=(f"Newer versions are not known: {error}.",))
    return Why(name, needs, newer[-1] if newer else stack[name].version, holds, limits=limits)


def _why_conda(inputs: Inputs, resolution: Resolution, name: str) -> Why:
    from rattler import MatchSpec

    known = [package.name for package in resolution.conda]
    if name not in known:
        raise BadInput(f"the lock has no package named {name}", fix=did_you_mean(name, [*resolution.stack, *known]))
    stated = [("the spec", text) for text in (*inputs.conda, f"python {resolution.target.python}.*", "pip")]
    stated += [(f"{each.name} {each.version} (conda)", text) for each in resolution.conda for text in each.depends]
    specs = [(by, spec) for by, text in stated if (spec := MatchSpec(text)).name.normalized == name]
    return Why(name, tuple(Dependent(by, " ".join(filter(None, (spec.version, spec.build)))) for by, spec in specs))


def _specifier(source: PackageSource, dependent: Build, name: str, target: Target) -> str:
    requires = dependent.requires
    if not requires and dependent.origin == FROM_DEFAULT_INDEX:
        files = (file for file in source.files(dependent.name) if file.filename == dependent.filename)
        requires = next((source.metadata(file).requires for file in files), ())
    plain = [each for each in active_requirements(requires, target) if each.name == name]
    through_extras = [each for text in requires if (each := parse_requirement(text)) and each.name == name]
    return ",".join(dict.fromkeys(str(each.specifier) for each in plain or through_extras[:1] if each.specifier))


def _holds(
    session: Session, spec: Spec, resolution: Resolution, name: str, of_spec: Iterable[Dependent], newer: list[Version]
) -> list[Cause]:
    stack, source = resolution.stack, session.source()

    @cache
    def needs_of(wanted: str) -> list[Requires]:
        stated: list[tuple[Build | str, str | None]] = [(each.by, each.specifier) for each in of_spec if wanted == name]
        dependents = (stack[each] for each, needed in sorted(resolution.dependencies.items()) if wanted in needed)
        stated += [(each, _specifier(source, each, wanted, resolution.target)) for each in dependents]
        return [Requires(by, Requirement(f"{wanted}{specifier}")) for by, specifier in stated]

    builds = (with_wheel_picks(session, each, spec.folder) for each in stack.values())
    locked = {each.name: present_candidate(each) for each in builds if each.torch or each.depends_on_torch_build}
    options = Options(imports={name: build.imports for name, build in stack.items()})
    with closing(CandidateFinder(session, spec, options, Roots())) as finder:
        finder.followed.update(stack)
        around = Surroundings(finder, stack, locked, needs_of)
        version = around.next_release(name, newer)
        if direct := [each.cause for each in around.blockers(name, version)]:
            return direct
    options = replace(options, previous=stack)
    with closing(CandidateFinder(session, spec, options, read_roots(session, spec, options))) as finder:
        cause = by_solving(finder, stack, name, version)
    return [] if isinstance(cause, PassedOver) and not cause.compiled else [cause]
