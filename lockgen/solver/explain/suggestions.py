"""The fixes that a refusal shows. The rules propose some, the index suggests more, and each is solved first."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from packaging.requirements import Requirement

from lockgen.model.build import TORCH
from lockgen.model.fixes import (
    Fix,
    Rebuild,
    Reconfigure,
    Remove,
    Require,
    UseImage,
)
from lockgen.model.versions import version_or_none
from lockgen.rules.fixes import nearest_images
from lockgen.solver.explain.trials import in_place_of_a_root, solves
from lockgen.solver.search.candidate import Candidate, Constraint, required
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.resolve import Choice, Query, offered, search

_NEIGHBOURS = 12
_TRIES = 3
"""Versions of one package that are solved in full."""
_MOST = 4


def verified(finder: CandidateFinder, proposed: Iterable[Fix], stated: Sequence[Requirement] = ()) -> tuple[Fix, ...]:
    """The first of each kind after which the whole request solves. Failing all, one of `stated` may be left out."""
    found: dict[object, Fix] = {}
    for fix in proposed:
        fix = in_place_of_a_root(finder, fix)
        if _kind(fix) not in found and solves(finder, fix):
            found[_kind(fix)] = fix
            if len(found) == _MOST:
                break
    removals = (Remove((each.name,)) for each in stated if len(finder.roots.names) > 1 and each.name != TORCH)
    return tuple(found.values() or islice((fix for fix in removals if solves(finder, fix)), _MOST))


def from_the_index(finder: CandidateFinder, query: Query, conflicting: Sequence[Constraint]) -> Iterator[Fix]:
    """What the rules cannot propose, since it depends on the request or on which files exist."""
    for constraint in conflicting:
        yield from _compiled(finder, constraint)
    if (base := finder.target.base) and solves(finder, Reconfigure("base")):
        for own_family in (True, False):
            images = nearest_images(base, finder.catalogue, own_family=own_family)
            yield from (UseImage(each.reference) for each in images)
        yield Reconfigure("base")
    for constraint in reversed(conflicting):
        yield from _other_versions(finder, query, constraint)
    if finder.options.no_build:
        yield Reconfigure("no-build")


def _kind(fix: Fix) -> object:
    match fix:
        case Require((first, *_)):
            return first.name
        case Rebuild(requirement):
            return Rebuild, requirement.name
        case Reconfigure(setting):
            return Reconfigure, setting
    return type(fix)


def _other_versions(finder: CandidateFinder, query: Query, constraint: Constraint) -> Iterator[Require]:
    """The nearest that resolvelib accepts, which is quick to learn, and last any version."""
    if not (constraint.requirement and constraint.requirement.specifier):
        return
    rest = query.without(constraint)
    anything = search(finder, rest.also(required(Requirement(constraint.name))))
    if isinstance(anything, Choice):
        near = _nearest_first(list(finder.candidates(constraint.name)), constraint.requirement)[:_NEIGHBOURS]
        if constraint.name == TORCH:
            extensions = [each for each in anything.candidates.values() if each.name != TORCH]
            near = [torch for torch in near if not any(finder.is_long_shot(each, torch) for each in extensions)]
        others = dict.fromkeys((*near, anything.candidates[constraint.name]))
        accepted = (each for each in others if isinstance(search(finder, rest.also(required(each.pin))), Choice))
        yield from (Require((each.pin,)) for each in islice(accepted, _TRIES))
    # Another release may lie in another part of the PyTorch index than the query's.
    if isinstance(anything, Choice) or query.variant:
        yield Require.of(constraint.name)


def _nearest_first(candidates: Sequence[Candidate], requirement: Requirement) -> list[Candidate]:
    """Final releases outside the requirement, by how many releases lie between. A tie goes to the newer."""
    finals = [each for each in candidates if not each.version.is_prerelease and not (each.file and each.file.yanked)]
    named = [version_or_none(specifier.version.removesuffix(".*")) for specifier in requirement.specifier]
    anchors = {each.version for each in finals if each.version in requirement.specifier} or set(filter(None, named))
    rank = {version: place for place, version in enumerate(sorted({each.version for each in finals} | anchors))}

    def distance(candidate: Candidate) -> tuple[bool, int, int]:
        place = rank[candidate.version]
        return candidate.compiles, min((abs(place - rank[anchor]) for anchor in anchors), default=0), -place

    return sorted((each for each in finals if each.version not in requirement.specifier), key=distance)


def _compiled(finder: CandidateFinder, constraint: Constraint) -> Iterator[Rebuild]:
    """An extension with no recipe is compiled only on request. Outside an image, one that pins torch needs none."""
    options, name = finder.options, constraint.name
    if options.no_build or name in (TORCH, *options.build, *finder.roots.direct):
        return
    wheel = next(filter(constraint.is_met_by, finder.candidates(name)), None)
    if not (wheel and wheel.route == "wheel" and finder.links_torch(wheel)):
        return
    built_for = finder.builds(wheel)[0].built_for
    if finder.target.base or not (built_for and (built_for.torch or built_for.torch_range)):
        sdists = {file.version for file in finder.index.files(name) if not file.is_wheel}
        sources = (each for each in offered(finder, Query(()), name, [constraint]) if each.version in sdists)
        # Each try downloads an sdist.
        yield from (Rebuild(each.pin) for each in islice(sources, _TRIES))
