"""The smallest changes that would end a refusal. Each is solved before it is offered."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.catalogue.images import Image
from lockgen.model.build import TORCH
from lockgen.model.stack import Stack
from lockgen.model.versions import version_or_none
from lockgen.solver.explain.wording import listed
from lockgen.solver.search.candidate import Candidate, Constraint, exactly, required
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.images import on_base_image
from lockgen.solver.search.resolve import NO_BUILD, Choice, Query, offered, search

_NEIGHBOURS = 12
_MOST = 3


def suggestions(finder: CandidateFinder, query: Query, colliding: Sequence[Constraint]) -> list[str]:
    found = [
        *_compiled(finder, query, colliding),
        *_other_image(finder, query),
        *_other_versions(finder, query, colliding),
    ]
    if finder.options.no_build and _works(finder, replace(query, ignored=frozenset({NO_BUILD}))):
        found.append("leave out --no-build")
    if not found:
        droppable = [constraint.name for constraint in colliding if _works(finder, _without(query, constraint))]
        found = [f"leave out {listed(droppable, 'or')}"] if droppable and len(query.constraints) > 1 else []
    return [text if number == 0 else f"or {text}" for number, text in enumerate(found[:_MOST])]


def nearest_first(candidates: Sequence[Candidate], requirement: Requirement) -> list[Candidate]:
    """Final releases outside the requirement, by how many releases lie between. A tie goes to the newer."""
    finals = [each for each in candidates if not each.version.is_prerelease and not (each.file and each.file.yanked)]
    named = [version_or_none(specifier.version.removesuffix(".*")) for specifier in requirement.specifier]
    anchors = {each.version for each in finals if each.version in requirement.specifier} or set(filter(None, named))
    rank = {version: place for place, version in enumerate(sorted({each.version for each in finals} | anchors))}

    def distance(candidate: Candidate) -> tuple[bool, int, int]:
        place = rank[candidate.version]
        return candidate.compiles, min((abs(place - rank[anchor]) for anchor in anchors), default=0), -place

    return sorted((each for each in finals if each.version not in requirement.specifier), key=distance)


def _other_versions(finder: CandidateFinder, query: Query, colliding: Sequence[Constraint]) -> Iterator[str]:
    for constraint in reversed(colliding):
        if not (constraint.requirement and constraint.requirement.specifier):
            continue
        rest = _without(query, constraint)
        extras = f"[{','.join(sorted(constraint.requirement.extras))}]" if constraint.requirement.extras else ""
        anything = search(finder, rest.also(required(Requirement(constraint.name))))
        if not isinstance(anything, Choice):
            continue
        near = nearest_first(list(finder.candidates(constraint.name)), constraint.requirement)[:_NEIGHBOURS]
        others = (*near, anything.candidates[constraint.name])
        pins = (Requirement(f"{constraint.name}{extras}=={each.version}") for each in others)
        if pin := next((pin for pin in pins if _works(finder, rest.also(required(pin)))), None):
            yield f"use {pin} in place of {constraint.requirement}"


def _compiled(finder: CandidateFinder, query: Query, colliding: Sequence[Constraint]) -> Iterator[str]:
    """An extension with no recipe is compiled only on request. Outside an image, one that pins torch needs none."""
    options = finder.options
    if options.no_build:
        return
    for constraint in colliding:
        if constraint.name == TORCH or constraint.name in options.build or constraint.name in finder.roots.direct:
            continue
        asked = replace(options, build=options.build | {constraint.name})
        with closing(CandidateFinder(finder.session, finder.spec, asked, finder.roots)) as compiling:
            wheels = (each for each in finder.candidates(constraint.name) if constraint.is_met_by(each))
            if not ((wheel := next(wheels, None)) and wheel.route == "wheel" and finder.links_torch(wheel)):
                continue
            built_for = finder.builds(wheel)[0].built_for
            if built_for and (built_for.torch or built_for.torch_range) and not finder.target.base:
                continue
            # Each try downloads an sdist.
            for source in islice(offered(compiling, query, constraint.name, [constraint]), _MOST):
                if _works(compiling, query.also(exactly(source))):
                    yield f"pass --build {constraint.name}, which compiles {source}"
                    break


def _other_image(finder: CandidateFinder, query: Query) -> Iterator[str]:
    spec, catalogue = finder.spec, finder.catalogue
    if not (spec.target.base and (current := catalogue.image(spec.target.base))):
        return
    images = [image for image in catalogue.images() if image.stack.torch]
    place = next((number for number, image in enumerate(images) if image.reference == current.reference), len(images))

    def works_on(base: str | None, python: Version, glibc: Version | None) -> bool:
        other = replace(spec, target=replace(spec.target, base=base, python=python, glibc=glibc))
        bare = replace(finder.options, present=Stack(), fixed=frozenset())
        options, _ = on_base_image(finder.session, other, bare)
        with closing(CandidateFinder(finder.session, other, options, finder.roots)) as elsewhere:
            return _works(elsewhere, query)

    if not works_on(None, spec.target.python, spec.target.glibc):
        return

    def distance(pair: tuple[int, Image]) -> tuple[bool, int, int]:
        """Its own family first. In another, a near torch counts and not the place in the list."""
        number, image = pair
        foreign = image.reference.rpartition(":")[0] != current.reference.rpartition(":")[0]
        (major, minor), (own_major, own_minor) = (each.stack[TORCH].version.release[:2] for each in (image, current))
        return foreign, abs(100 * (major - own_major) + minor - own_minor if foreign else number - place), -number

    for _, image in sorted(enumerate(images), key=distance):
        if image.reference != current.reference and works_on(image.reference, image.python, image.glibc):
            yield f"use the image {image.reference}, which has {image.stack[TORCH]}"
            break
    yield "leave out the base image, and lockgen brings a torch that fits"


def _without(query: Query, constraint: Constraint) -> Query:
    return replace(query, constraints=tuple(each for each in query.constraints if each is not constraint))


def _works(finder: CandidateFinder, query: Query) -> bool:
    return isinstance(search(finder, query), Choice)
