"""A requirement that no file meets, whatever else is installed."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.indexes.releases import releases_for
from lockgen.model.causes.solver import NoRelease, NoSuchExtra, NoWheel, UploadedLater
from lockgen.model.errors import BadInput, LockgenError, Refusal, did_you_mean
from lockgen.model.fixes import Fix, Reconfigure
from lockgen.model.problem import Cause, Code, Problem
from lockgen.model.target import Target
from lockgen.solver.explain.suggestions import other_versions, verified
from lockgen.solver.search.candidate import Constraint
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.resolve import Choice, Query, offered

_PYTHONS = [Version(f"3.{minor}") for minor in range(7, 20)]


def unknown_package(finder: CandidateFinder, name: str) -> BadInput:
    catalogue = finder.catalogue
    known = {*catalogue.package_names, *finder.options.previous, *finder.options.present}
    known |= {each for bound in catalogue.bounds for each in (bound.package, bound.dependency)}
    fix = "give it as the target's python" if name == "python" else did_you_mean(name, known - {name})
    return BadInput(f"the index has no package named {name}", fix=fix or "check its spelling", package=name)


def unknown_extras(finder: CandidateFinder, choice: Choice) -> Iterator[Problem]:
    """Installers skip an extra that does not exist, and what it was meant to bring is then missing."""
    for requirement in finder.roots.requirements:
        candidate = choice.candidates[requirement.name]
        for extra in sorted(finder.lacking(candidate, requirement)):
            known = tuple(metadata.extras) if (metadata := finder.metadata(candidate)) else ()
            cause = NoSuchExtra(candidate.release, (extra,), known)
            yield Problem.of(Code.UNKNOWN_EXTRA, cause, candidate.release, severity="warning")


def missing_refusal(finder: CandidateFinder, query: Query, constraint: Constraint) -> LockgenError | None:
    code, changes = Code.NO_SOLUTION, list[Fix]()
    match cause := missing_release(finder, query, constraint):
        case None:
            return None
        case NoRelease(_, "unknown-package"):
            return unknown_package(finder, constraint.name)
        case NoRelease(_, "no-source"):
            changes = [Reconfigure("build", None)]
        case UploadedLater(_, uploaded):
            changes = [Reconfigure("as-of", f"{uploaded:%Y-%m-%d}")]
        case NoWheel(glibc=Version() as glibc):
            code, changes = Code.GLIBC, [Reconfigure("glibc", str(glibc))]
        case NoWheel(_, target, _, pythons):
            nearest = sorted(pythons, key=lambda each: abs(each.minor - target.python.minor))
            changes = [Reconfigure("python", str(each)) for each in nearest]
    fixes = verified(finder, [*changes, *other_versions(finder, query, constraint)])
    return Refusal(Problem(code, cause, package=constraint.name, fixes=fixes))


def missing_release(finder: CandidateFinder, query: Query, constraint: Constraint) -> Cause | None:
    requirement, name = constraint.requirement, constraint.name
    given = name in finder.roots.direct or name in finder.options.fixed
    if requirement is None or given or any(offered(finder, query, name, [constraint])):
        return None
    if not finder.index.files(name) and not any(finder.candidates(name)):
        return NoRelease(requirement, "unknown-package")
    return why_no_wheel(finder, requirement)


def why_no_wheel(finder: CandidateFinder, requirement: Requirement) -> Cause:
    target, as_of = finder.target, finder.spec.as_of
    files = [file for file in finder.index.files(requirement.name) if file.version in requirement.specifier]

    def has_wheel(other: Target) -> bool:
        return any(release.wheel for release in releases_for(files, other, as_of))

    if not files:
        return NoRelease(requirement, "no-version")
    if requirement.name in finder.options.build:
        return NoRelease(requirement, "no-source")
    if as_of and (first := min(file.uploaded or as_of for file in files)) > as_of:
        return UploadedLater(requirement, first, as_of)
    if all(file.yanked for file in files):
        return NoRelease(requirement, "yanked")
    if target.glibc and has_wheel(replace(target, glibc=None)):
        glibcs = (Version(f"2.{minor}") for minor in range(target.glibc.minor + 1, 60))
        return NoWheel(requirement, target, next(each for each in glibcs if has_wheel(replace(target, glibc=each))))
    pythons = tuple(each for each in _PYTHONS if has_wheel(replace(target, python=each)))
    return NoWheel(requirement, target, pythons=pythons)
