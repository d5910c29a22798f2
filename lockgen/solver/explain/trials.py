"""Solves the request again with a fix applied, so that no fix is shown untried."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.formats.values import parse_as_of
from lockgen.model.causes.solver import Unavoidable
from lockgen.model.errors import LockgenError, Refusal
from lockgen.model.fixes import (
    Fix,
    KeepOne,
    Rebuild,
    Reconfigure,
    Remove,
    Require,
    UpgradeDriver,
    UseCompat,
    UseImage,
    UseWheel,
)
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.solver.options import Options
from lockgen.solver.search.attempts import Attempts, Solved
from lockgen.solver.search.direct import Roots, read_roots
from lockgen.solver.search.finder import CandidateFinder

_STORE = "trials-1"
_KEPT_SECONDS = 24 * 3600
_MOST_STEPS = 50_000
"""For all the trials of a stack that was found. Its notes are not worth minutes."""
_Triable = Require | UseWheel | Rebuild | Remove | UpgradeDriver | UseCompat | UseImage | Reconfigure
_OF_VERSIONS_ALONE = (Code.KNOWN_CONFLICT, Code.NO_BINARY_FOR_TORCH)
"""Warnings that nothing but another choice of packages can end."""


def in_place_of_a_root(finder: CandidateFinder, fix: Fix) -> Fix:
    if not isinstance(fix, Require) or fix.replacing:
        return fix
    first, *others = map(copy, fix.requirements)
    root = next((each for each in finder.roots.requirements if each.name == first.name), None)
    first.extras = root.extras if root else first.extras
    return replace(fix, requirements=(first, *others), replacing=root if root and root.specifier else None)


def solves(finder: CandidateFinder, fix: Fix) -> bool:
    """False too where that cannot be told, as when the fix names a URL that is unreachable."""
    try:
        return _solved_with(finder, fix, finder.options) is not None
    except LockgenError:
        return False


def quick_options(finder: CandidateFinder) -> Options:
    """What was learnt of imports still binds, but no more code is read."""
    return replace(finder.options, for_lock=False, import_check=False, imports=finder.learnt.known)


@dataclass(frozen=True)
class _Outcome:
    versions: Mapping[str, str]
    """Empty for a refusal."""
    warnings: Sequence[str] = ()


class Trials:
    """For the warnings and notes of a stack that was found. Outcomes are kept, so that a warm solve makes no trial."""

    def __init__(self, finder: CandidateFinder, stack: Stack) -> None:
        self._finder, self._stack = finder, stack
        self._outcome = cache(self._try)
        self._options = replace(quick_options(finder), steps=iter(range(_MOST_STEPS)))

    def with_tried_fix(self, warning: Problem) -> Problem:
        """With the fixes that end it. Where the user is left with nothing to do, it is only a note."""
        if warning.code in self._finder.spec.allow.get(warning.package or "", ()):
            return replace(warning, fixes=())
        triable = [fix for fix in warning.fixes if isinstance(fix, _Triable)]
        by_hand = tuple(fix for fix in warning.fixes if fix not in triable)
        if self._finder.options.for_lock:
            # pip must not change an environment that a lock describes.
            by_hand = tuple(fix for fix in by_hand if not isinstance(fix, KeepOne))
        is_choice = warning.code in _OF_VERSIONS_ALONE and not any(each.is_from_image for each in warning.related)
        names = self._finder.roots.names
        asked = (each.name for each in warning.related if each.name in names and not each.torch)
        removals = [Remove((name,)) for name in asked] if is_choice and names[1:] else []
        for fixes, most in ((triable, 2 if is_choice else 1), (removals, 1)):
            if working := tuple(islice(self._ending(warning, fixes), most)):
                return replace(warning, fixes=(*working, *(each for each in by_hand if not isinstance(each, KeepOne))))
        if is_choice and not by_hand and all(map(self._outcome, (*triable, *removals))):
            return replace(warning, cause=Unavoidable(warning.cause), severity="note", fixes=())
        return replace(warning, fixes=by_hand)

    def _ending(self, warning: Problem, fixes: Iterable[Fix]) -> Iterator[Fix]:
        for fix in fixes:
            outcome = self._outcome(fix)
            if outcome and outcome.versions and _identity(warning) not in outcome.warnings:
                yield self._with_cost(fix, outcome)

    def freeing(self, name: str, fixes: Iterable[Fix]) -> tuple[Fix, ...]:
        """The first fix after which the stack has a newer release of the package."""
        held = Version(self._stack[name].version.public)
        for fix in fixes:
            outcome = self._outcome(fix)
            if outcome and name in outcome.versions and Version(outcome.versions[name]) > held:
                return (self._with_cost(fix, outcome),)
        return ()

    def _with_cost(self, fix: Fix, outcome: _Outcome) -> Fix:
        if not isinstance(fix, Require):
            return fix
        named = {each.name for each in fix.requirements}
        others = (name for name in self._finder.roots.names if name not in named and name in self._stack)
        then = {name: Version(outcome.versions[name]) for name in others if name in outcome.versions}
        lowered = ((name, each) for name, each in then.items() if each < Version(self._stack[name].version.public))
        return replace(fix, lowering=tuple(lowered))

    def _try(self, fix: Fix) -> _Outcome | None:
        """None where it cannot be told."""
        finder = self._finder
        store, key = finder.session.store(_STORE), f"{self._situation} {fix!r}"
        if (kept := store.get(key, max_age=_KEPT_SECONDS)) is None:
            try:
                solved = _solved_with(finder, in_place_of_a_root(finder, fix), self._options)
            except Refusal:
                solved = None
            except LockgenError as error:
                if error.problems[0].code == Code.GAVE_UP:
                    store.put(key, [])
                return None
            versions = {name: build.version.public for name, build in solved.stack.items()} if solved else {}
            kept = [versions, list(map(_identity, solved.warnings)) if solved else []]
            store.put(key, kept)
        return _Outcome(*kept) if kept else None

    @cached_property
    def _situation(self) -> str:
        """All that an outcome depends on, but for what an index gains in a day."""
        finder, options = self._finder, self._finder.options
        names = (options.build, options.upgrade, options.fixed, options.bystanders, finder.learnt.known)
        stacks = (self._stack, options.previous, options.present, options.floors)
        request = (finder.spec, options.no_build, finder.session.settings.registries_only, finder.catalogue.store.stamp)
        return repr((request, list(map(sorted, names)), [list(each.values()) for each in stacks]))


def _identity(warning: Problem) -> str:
    """The same whatever the versions. A package may break several bounds, each a warning of its own."""
    others = warning.related if warning.code in (Code.KNOWN_CONFLICT, Code.MISSING_NAME) else ()
    return " ".join([warning.code, str(warning.package), *(each.name for each in others)])


def _solved_with(finder: CandidateFinder, fix: Fix, options: Options) -> Solved | None:
    spec, target, options = finder.spec, finder.target, replace(options, for_lock=False)
    added: Sequence[Requirement] = ()
    removed: Sequence[str] = ()
    match fix:
        case Require(replacing=Requirement(name=name)) if name not in finder.roots.names:
            return None
        case Require(requirements, _, replacing):
            added, removed = requirements, [replacing.name] if replacing else ()
        case UseWheel(package, url):
            added = [Requirement(f"{package} @ {url}")]
        case Rebuild(requirement):
            added, options = [requirement], replace(options, build=options.build | {requirement.name})
        case Remove(packages):
            removed = packages
        case UpgradeDriver(version):
            target = replace(target, driver=version)
        case UseCompat(_, newest):
            target = replace(target, cuda_compat=newest)
        case UseImage(reference) if image := finder.catalogue.images.find(reference):
            target = replace(target, base=reference, python=image.python, glibc=image.glibc)
        case Reconfigure("base"):
            target, options = replace(target, base=None), replace(options, present=Stack(), fixed=frozenset())
        case Reconfigure("python", str(value)):
            target = replace(target, python=Version(value))
        case Reconfigure("glibc", str(value)):
            target = replace(target, glibc=Version(value))
        case Reconfigure("as-of", str(value)):
            spec = replace(spec, as_of=parse_as_of(value))
        case Reconfigure("no-build"):
            options = replace(options, no_build=False)
        case Reconfigure("build"):
            options = replace(options, build=frozenset())
        case _:
            return None
    spec, gone = replace(spec, target=target), {*removed, *(each.name for each in added)}
    new = read_roots(finder.session, replace(spec, requires=tuple(added)), options)
    wanted = [*(each for each in finder.roots.requirements if each.name not in gone), *new.requirements]
    # The order of the list decides what is newest, so a requirement takes the place of the one that it replaces.
    places = {name: place for place, name in enumerate(finder.roots.names)}
    roots = Roots(
        sorted(wanted, key=lambda each: places.get(each.name, len(places))),
        {name: each for name, each in finder.roots.direct.items() if name not in gone} | new.direct,
    )
    with closing(CandidateFinder(finder.session, spec, options, roots)) as changed:
        return Attempts(changed).run()
