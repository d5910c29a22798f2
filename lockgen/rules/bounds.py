"""Rules for version limits that no installer enforces."""

from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.catalogue.catalogue import Bound, Catalogue
from lockgen.catalogue.schema import Name
from lockgen.model.build import Build
from lockgen.model.causes.rules import BrokenBound
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack

_BEYOND = {"<": ">=", "<=": ">"}


def broken_bounds(stack: Stack, catalogue: Catalogue) -> Iterator[Problem]:
    for build in stack.values():
        bounds = catalogue.bounds_of(build.name, build.version) + _declared_in_image(build)
        for name in dict.fromkeys(bound.dependency for bound in bounds):
            dependency = stack.get(name)
            if dependency is None:
                continue
            relevant = [bound for bound in bounds if bound.dependency == name]
            broken = [bound for bound in relevant if not bound.allows(dependency.version)]
            errors = [bound for bound in broken if bound.severity == "error"]
            # What an image's maker shipped together is not the user's doing.
            if errors or (broken and not (build.is_from_image and dependency.is_from_image)):
                yield _problem(build, dependency, errors or broken, relevant)


def _problem(build: Build, dependency: Build, broken: list[Bound], relevant: list[Bound]) -> Problem:
    bound = broken[-1]
    needed = _together([other for other in relevant if other in broken or other.severity == "error"])
    cause = BrokenBound(build, dependency, needed, unaffected_by(broken), bound.effect, bound.when, bound.error)
    severity = "warning" if build.is_from_image and build.torch is None else bound.severity
    return Problem.of(Code.KNOWN_CONFLICT, cause, build, dependency, severity=severity)


def _together(bounds: list[Bound]) -> SpecifierSet:
    """One range, with only the highest floor and the lowest ceiling."""
    clauses = [clause for bound in bounds for clause in bound.requires]
    floors = [clause for clause in clauses if clause.operator in (">", ">=")]
    ceilings = [clause for clause in clauses if clause.operator in ("<", "<=")]
    kept = sorted({str(clause) for clause in clauses if clause not in floors + ceilings})
    tightest = [
        pick(group, key=lambda clause: Version(clause.version))
        for pick, group in ((max, floors), (min, ceilings))
        if group
    ]
    return SpecifierSet(",".join([*map(str, tightest), *kept]))


def unaffected_by(broken: list[Bound]) -> SpecifierSet | None:
    """Versions of the package that none of these bounds covers: later ones if there are any, else earlier."""
    ceilings = [[clause for clause in bound.versions if clause.operator in _BEYOND] for bound in broken]
    # "<=" marks the last release that was tried. What needs a newer dependency goes on needing it after that.
    only_tried = any(group and group[0].operator == "<=" for group in ceilings)
    needs_newer = all(clause.operator in (">", ">=") for bound in broken for clause in bound.requires)
    if all(ceilings) and not (only_tried and needs_newer):
        last = max((group[0] for group in ceilings), key=lambda clause: Version(clause.version))
        return SpecifierSet(f"{_BEYOND[last.operator]}{last.version}")
    floors = [[clause.version for clause in bound.versions if clause.operator == ">="] for bound in broken]
    return SpecifierSet(f"<{min((group[0] for group in floors), key=Version)}") if all(floors) else None


def _declared_in_image(build: Build) -> list[Bound]:
    """An installer that adds a layer to an image does not see what the image's packages require."""
    if not build.is_from_image:
        return []
    requirements = [Requirement(text) for text in build.requires]
    return [
        Bound(
            package=Name(build.name),
            dependency=Name(canonicalize_name(requirement.name)),
            requires=requirement.specifier,
            effect="of the image may break",
            when="when it is used",
            severity="warning",
        )
        for requirement in requirements
        if requirement.specifier and requirement.marker is None
    ]
