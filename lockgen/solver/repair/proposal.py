"""Solving for an environment that exists: what is installed stays wherever it can."""

import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.labels import minor_of
from lockgen.model.build import TORCH, Build
from lockgen.model.causes.imports import MissingName
from lockgen.model.causes.solver import TorchWouldMove
from lockgen.model.errors import Refusal
from lockgen.model.fixes import RunCommand
from lockgen.model.linking import could_be_for_any_torch, fitting_releases
from lockgen.model.markers import active_requirements, applies, parse_requirement
from lockgen.model.origin import FROM_DEFAULT_INDEX, Conda, Local
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.source import PackageSource
from lockgen.model.spec import Spec, Wanted
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.audit import audit, audit_build
from lockgen.scan.imports.environment import Dependencies, InstalledCode
from lockgen.session import Session
from lockgen.solver.changes import Change, changes_between
from lockgen.solver.options import Options, Solution
from lockgen.solver.search.direct import Roots, read_roots
from lockgen.solver.search.resolve import shortest_paths
from lockgen.solver.solve import solve


@dataclass(frozen=True)
class Proposal:
    target: Target
    stack: Stack
    """The whole environment afterwards."""
    changes: tuple[Change, ...]
    solution: Solution
    asked: tuple[Wanted, ...]
    roots: Roots
    """`asked`, by name."""

    def command(self, *flags: str) -> str:
        """As a `lockgen install`, without the packages that follow from the others."""
        arriving = {change.name: change.after for change in self.changes if change.after}
        following = {name for each in arriving for name in self.solution.dependencies.get(each, ())}
        moving = {change.name for change in self.changes if change.before and _is_coupled(change.before)}
        named = ({*self.roots.names} or arriving.keys() - following) | moving
        extras = {each.name: f"[{','.join(sorted(each.extras))}]" for each in self.roots.requirements if each.extras}
        pinned = (build for name, build in arriving.items() if name in named and name not in self.roots.direct)
        pins = [f"{build.name}{extras.get(build.name, '')}=={build.version}" for build in pinned]
        direct = [each for each in self.asked if not isinstance(each, Requirement) or each.url]
        words = [word for text in map(str, direct) for word in (text.split(" ", 1) if text[:3] == "-e " else [text])]
        return shlex.join(["lockgen", "install", *words, *pins, *flags])


def solve_change(
    session: Session,
    code: InstalledCode,
    wanted: Sequence[Wanted],
    *,
    options: Options | None = None,
    as_of: datetime | None = None,
    flags: Sequence[str] = (),
) -> Proposal:
    """Raises Refusal if an extension that was not named would have to move because torch does.

    `flags` go into the commands that it suggests.
    """
    options, installed, target = options or Options(), code.stack, code.target
    spec = Spec(target, tuple(wanted), as_of)
    roots = read_roots(session, spec, options)
    named = frozenset(roots.names)
    if TORCH not in named:
        spec = replace(spec, target=(target := _without_old_faults(session.catalogue, installed, target)))
    broken = _broken(session.catalogue, installed, target)
    installed = _with_presumptions(installed, broken)
    guarded = [build.name for build in installed.extensions if build.name not in broken and build.name not in named]

    def read_imports(solved: Stack, dependencies: Dependencies) -> Stack:
        """An old fault counts only where it would keep what was asked for from importing."""
        needed = shortest_paths(named, lambda name: dependencies.get(name, ()))
        return code.read_changed(solved, dependencies, named, needed, as_of)

    options = replace(options, fixed=_own_work(installed) - named, read_imports=read_imports)
    attempt = _Attempt(session, installed, spec, roots, options, broken, _closure(installed, named, target))
    if options.upgrade and guarded and TORCH not in named:
        # An upgrade goes as far as the torch that the other extensions are bound to allows.
        with suppress(Refusal):
            return attempt.keeping_torch().run(guarded)
    try:
        proposal = attempt.run(guarded)
    except Refusal:
        if not guarded:
            raise
        # Perhaps no version of an installed extension fits. If the request fails by itself too, that is the news.
        alone = replace(attempt, spared=broken | {*guarded}).run([])
        _spare_foreign_torch(alone, named)
        stranded = _broken(session.catalogue, alone.stack, target)
        names = [name for name in guarded if name in stranded]
        if not names or not _moves_torch(alone):
            raise
        fix = RunCommand(f"pip uninstall {shlex.join(names)}", "then install or build it again, for the new torch")
        raise Refusal(_moved_under(attempt, alone, names, fix, flags)) from None
    _spare_foreign_torch(proposal, named)
    dragged = [change.name for change in proposal.changes if change.name in guarded]
    if dragged and _moves_torch(proposal):
        fix = RunCommand(proposal.command(*flags), "these must move together")
        raise Refusal(_moved_under(attempt, proposal, dragged, fix, flags))
    return proposal


def solve_repair(
    session: Session,
    code: InstalledCode,
    errors: Sequence[Problem],
    *,
    options: Options | None = None,
    incomplete: Collection[str] = (),
) -> Proposal:
    """The fewest changes after which the environment passes `audit`. Raises Refusal if there are none.

    `errors` are the environment's. `incomplete` are packages that lack something that they require.
    """
    options, installed, target = options or Options(), code.stack, code.target
    missing = [each.cause for each in errors if isinstance(each.cause, MissingName)]
    incomplete = {*incomplete, *(cause.importer.name for cause in missing if cause.found is None)}
    broken = _broken(session.catalogue, installed, target)
    installed = _with_presumptions(installed, broken)
    strays = (build for build in installed.extensions if build.name in broken)
    installed = installed.with_builds(
        *(_dated_by_upload(session.source(), session.catalogue, build, installed.torch) for build in strays)
    )
    coupled = [build.name for build in installed.values() if _is_coupled(build) or build.name in broken]
    is_foreign = installed.torch is not None and _is_foreign(installed.torch)
    options = replace(options, fixed=_own_work(installed) | ({TORCH} if is_foreign else set()))
    # A broken extension is checked by its own pin on torch, which is unmet.
    whole = frozenset({*incomplete, *(build.name for build in installed.extensions if build.name in broken)})
    attempt = _Attempt(session, installed, Spec(target), Roots(), options, whole=whole)
    importers = sorted({cause.importer.name for cause in missing} - {*coupled})

    def run(mending: Collection[str], pins: Sequence[str], torch_yields: bool) -> Proposal:
        def read_imports(solved: Stack, dependencies: Dependencies) -> Stack:
            return code.read_changed(solved, dependencies, (), mending, None)

        chosen = replace(options, torch_yields=torch_yields, read_imports=read_imports)
        return replace(attempt, options=chosen).run([*coupled, *(importers if mending else ()), *pins])

    def ways(mending: Collection[str], pinnings: Iterable[Sequence[str]]) -> Iterator[Callable[[], Proposal]]:
        yield from (partial(run, mending, pins, False) for pins in pinnings)
        if broken and not is_foreign:
            yield partial(run, mending, (), True)

    try:
        return _cheapest(ways(installed.keys(), _pinnings(missing)))
    except Refusal:
        if not (missing and (broken or TORCH in incomplete)):
            raise
        # A name that cannot be had is no reason to leave the binaries broken.
        return _cheapest(ways((), [()]))


def _pinnings(missing: Sequence[MissingName]) -> list[tuple[str, ...]]:
    """The providers at their nearest releases that have the names; free; and as they are, so that importers move."""
    needs = [(cause.needs[0], cause) for cause in missing if cause.found and cause.needs[0].has_range]
    nearest = {
        need.provider: f"{need.provider}=={need.nearest}"
        for need, _ in needs
        if all(other.is_met_by(need.nearest) for other, _ in needs if other.provider == need.provider)
    }
    kept = (f"{need.provider}=={cause.found}" for need, cause in needs if cause.unaffected)
    return list(dict.fromkeys([tuple(nearest.values()), (), tuple(kept)]))


def _cheapest(ways: Iterable[Callable[[], Proposal]]) -> Proposal:
    found, refusals = list[Proposal](), list[Refusal]()
    for way in ways:
        try:
            found.append(way())
        except Refusal as error:
            refusals.append(error)
        if found and _cost(found[-1]) <= (0, 0, 1):
            break
    if not found:
        raise refusals[0]
    return min(found, key=_cost)


def _cost(proposal: Proposal) -> tuple[int, int, int]:
    changed = [(change.before, change.after) for change in proposal.changes if change.after]
    # A release from before the package had any binary fits every torch, and is hardly the same package.
    gutted = sum(
        bool(old and old.built_for and not new.built_for and new.version < old.version) for old, new in changed
    )
    return gutted, sum(new.compiled for _, new in changed), len(changed)


@dataclass(frozen=True)
class _Attempt:
    session: Session
    installed: Stack
    spec: Spec
    roots: Roots
    options: Options
    spared: frozenset[str] = frozenset()
    """Packages that nobody vouches for: they are neither kept working nor replaced."""
    whole: frozenset[str] = frozenset()
    """Packages whose requirements count even where they are unmet already."""

    def run(self, kept_working: Sequence[str]) -> Proposal:
        installed, target = self.installed, self.spec.target
        present = Stack(build if build.name in self.whole else self._as_met(build) for build in installed.values())
        # A package that needs a spared one would draw it back in.
        needing = {name for name in installed if not (self.spared and self.spared & _closure(present, [name], target))}
        kept = [Requirement(text) for text in kept_working]
        bystanders = tuple(sorted(needing - {each.name for each in kept}))
        options = replace(self.options, present=present, bystanders=bystanders)
        spec = replace(self.spec, requires=(*self.spec.requires, *kept))
        solution = solve(self.session, spec, options)
        arriving = (change.after for change in changes_between(present, solution.stack) if change.after)
        stack = installed.with_builds(*arriving)
        changes = tuple(changes_between(installed, stack))
        return Proposal(target, stack, changes, solution, self.spec.requires, self.roots)

    def keeping_torch(self) -> "_Attempt":
        return replace(self, options=replace(self.options, fixed=self.options.fixed | ({TORCH} & {*self.installed})))

    def _as_met(self, build: Build) -> Build:
        """Without the requirements that are unmet already: they are not this change's to fix."""

        def holds(text: str) -> bool:
            if not (requirement := parse_requirement(text)):
                return False
            there = self.installed.get(requirement.name)
            met = there is not None and requirement.specifier.contains(there.version, prereleases=True)
            return met or not applies(requirement, self.spec.target)

        return replace(build, requires=tuple(filter(holds, build.requires)))


def _is_coupled(build: Build) -> bool:
    return bool(build.torch or build.built_for)


def _broken(catalogue: Catalogue, stack: Stack, target: Target) -> frozenset[str]:
    return frozenset(each.package for each in errors_in(audit(stack, target, catalogue)) if each.package)


def _closure(stack: Stack, names: Iterable[str], target: Target) -> frozenset[str]:
    """These, and all of the stack that they need."""

    def needs(name: str) -> list[str]:
        return [each.name for each in active_requirements(stack[name].requires, target) if each.name in stack]

    return frozenset(shortest_paths(stack.keys() & names, needs))


def _without_old_faults(catalogue: Catalogue, installed: Stack, target: Target) -> Target:
    """A torch that does not suit this machine, as on a cluster's login node, is no reason to refuse something else."""
    faults = errors_in(audit_build(installed.torch, target, catalogue)) if installed.torch else []
    codes = {problem.code for problem in faults}
    return replace(
        target,
        driver=None if Code.DRIVER in codes else target.driver,
        gpus=None if Code.GPU_ARCH in codes else target.gpus,
    )


def _own_work(installed: Stack) -> frozenset[str]:
    """Editable projects. A package of the same name on the index may be anything."""
    return frozenset(
        name for name, build in installed.items() if isinstance(build.origin, Local) and build.origin.editable
    )


def _is_foreign(torch: Build) -> bool:
    """No index can give it back."""
    return isinstance(torch.origin, Conda) or bool(torch.torch and torch.torch.kind == "vendor")


def _spare_foreign_torch(proposal: Proposal, named: Collection[str]) -> None:
    old = next((change.before for change in proposal.changes if change.name == TORCH), None)
    if old and _is_foreign(old) and (TORCH not in named or isinstance(old.origin, Conda)):
        raise Refusal(Problem.of(Code.TORCH_CHANGED, TorchWouldMove(old, proposal.stack[TORCH]), old))


def _moves_torch(proposal: Proposal) -> bool:
    return any(change.name == TORCH and change.before for change in proposal.changes)


def _moved_under(
    attempt: _Attempt, proposal: Proposal, names: Sequence[str], fix: RunCommand, flags: Sequence[str]
) -> Problem:
    before, extensions = attempt.installed[TORCH], tuple(attempt.installed[name] for name in names)
    fixes = [fix]
    loosened = tuple(map(_at_any_version, attempt.spec.requires))
    with suppress(Refusal):
        fitting = replace(attempt.keeping_torch(), spec=replace(attempt.spec, requires=loosened)).run(names)
        if any(change.name in fitting.solution.roots for change in fitting.changes):
            fixes.insert(0, RunCommand(fitting.command(*flags), f"fits torch {before.version}"))
    cause = TorchWouldMove(before, proposal.stack[TORCH], extensions)
    return Problem(Code.TORCH_CHANGED, cause, package=names[0], fixes=tuple(fixes), related=(*extensions, before))


def _at_any_version(wanted: Wanted) -> Wanted:
    if not isinstance(wanted, Requirement) or wanted.url:
        return wanted
    loosened = copy(wanted)
    loosened.specifier = SpecifierSet()
    return loosened


def _with_presumptions(installed: Stack, broken: Collection[str]) -> Stack:
    """An installed flash-attn does not say what it was built for. It links now, so take it to be for this torch."""
    torch = installed.torch
    if torch is None or torch.torch is None:
        return installed
    release = torch.torch.kind in ("release", "conda")
    version = minor_of(torch.version) if release else torch.torch.version
    return installed.with_builds(
        *(
            replace(build, built_for=replace(build.built_for, torch=version))
            for build in installed.values()
            if build.built_for and build.name not in broken and could_be_for_any_torch(build)
        )
    )


def _dated_by_upload(source: PackageSource, catalogue: Catalogue, extension: Build, torch: Build | None) -> Build:
    """One from the index that does not link now: the torch that was current at its upload, if it links there."""
    built_for, needs, exports = extension.built_for, extension.needs, torch and torch.torch and torch.torch.exports
    undated = extension.origin == FROM_DEFAULT_INDEX and could_be_for_any_torch(extension)
    if not (undated and built_for and needs and needs.torch_choices and exports):
        return extension
    files = (file for file in source.files(extension.name) if file.is_wheel and file.version == extension.version)
    uploaded = next((file.uploaded for file in files), None)
    current = catalogue.torches.current_at(uploaded) if uploaded else None
    if current is None or all(each.release[:2] != current.release[:2] for each in fitting_releases(needs, exports)):
        return extension
    return replace(extension, built_for=replace(built_for, torch=minor_of(current)))
