"""Rules for version limits that no installer enforces."""

from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.catalogue.catalogue import Bound, Catalogue
from lockgen.catalogue.schema import Name
from lockgen.model.build import Build
from lockgen.model.causes.rules import BrokenBound
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.model.versions import outside_of, tightest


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
    needed = tightest(other.requires for other in relevant if other in broken or other.severity == "error")
    cause = BrokenBound(build, dependency, needed, unaffected_by(broken), bound.effect, bound.when, bound.error)
    severity = "warning" if build.is_from_image and build.torch is None else bound.severity
    return Problem.of(Code.KNOWN_CONFLICT, cause, build, dependency, severity=severity)


def unaffected_by(broken: list[Bound]) -> SpecifierSet | None:
    """Versions of the package that none of these bounds covers."""
    # "<=" marks the last release that was tried. What needs a newer dependency goes on needing it after that.
    only_tried = any(clause.operator == "<=" for bound in broken for clause in bound.versions)
    needs_newer = all(clause.operator in (">", ">=") for bound in broken for clause in bound.requires)
    return outside_of([bound.versions for bound in broken], later=not (only_tried and needs_newer))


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
