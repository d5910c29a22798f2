"""A requirement that no file meets, whatever else is installed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.indexes.releases import releases_for
from lockgen.model.errors import BadInput, LockgenError, Refusal, did_you_mean
from lockgen.model.problem import Code, Problem
from lockgen.model.source import IndexFile
from lockgen.model.target import Target
from lockgen.solver.explain.suggestions import nearest_first
from lockgen.solver.explain.wording import listed, target_clause
from lockgen.solver.search.candidate import Constraint
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.resolve import Choice, Query, offered

_PYTHON_MINORS = range(7, 20)
_PARTS_OF_THE_TARGET = {"python": "give it as the target's python"}


def unknown_package(finder: CandidateFinder, name: str) -> BadInput:
    catalogue = finder.catalogue
    known = {*catalogue.package_names, *finder.options.previous, *finder.options.present}
    known |= {each for bound in catalogue.bounds for each in (bound.package, bound.dependency)}
    fix = _PARTS_OF_THE_TARGET.get(name) or did_you_mean(name, known - {name}) or "check its spelling"
    return BadInput(f"the index has no package named {name}", fix=fix, package=name)


def missing_release(finder: CandidateFinder, query: Query, constraint: Constraint) -> LockgenError | None:
    requirement, name = constraint.requirement, constraint.name
    given = name in finder.roots.direct or name in finder.options.fixed
    if requirement is None or given or any(offered(finder, query, name, [constraint])):
        return None
    files = finder.session.source().files(name)
    usable = nearest_first(list(finder.candidates(name)), requirement)
    if not files and not usable:
        return unknown_package(finder, name)
    code, message, fix = _cause(finder, requirement, [file for file in files if file.version in requirement.specifier])
    fixes = [fix, f"use {name}=={usable[0].version}" if usable else None]
    return Refusal(Problem.plain(code, message, package=name, fix=", or ".join(filter(None, fixes)) or None))


def unknown_extras(finder: CandidateFinder, choice: Choice) -> Iterator[Problem]:
    """Installers pass over an extra that does not exist, and what it was meant to bring is then missing."""
    for requirement in finder.roots.requirements:
        candidate = choice.candidates[requirement.name]
        for extra in sorted(finder.lacking(candidate, requirement)):
            extras = metadata.extras if (metadata := finder.metadata(candidate)) else ()
            fix = did_you_mean(extra, extras) or f"it has {listed(sorted(extras)) or 'none'}"
            yield Problem.plain(
                Code.UNKNOWN_EXTRA, f"{candidate} has no extra named {extra}.", "warning", candidate.name, fix
            )


def why_absent(finder: CandidateFinder, query: Query, constraint: Constraint) -> str | None:
    """For what a package requires: why no file meets it, if none does."""
    if not (error := missing_release(finder, query, constraint)):
        return None
    message = error.problems[0].message
    return f"{message[0].upper()}{message[1:]}." if isinstance(error, BadInput) else message


def _cause(
    finder: CandidateFinder, requirement: Requirement, files: Sequence[IndexFile]
) -> tuple[Code, str, str | None]:
    target, as_of = finder.target, finder.spec.as_of

    def has_wheel(other: Target) -> bool:
        return any(release.wheel for release in releases_for(files, other, as_of))

    if not files:
        return Code.NO_SOLUTION, f"No release meets {requirement}.", None
    if requirement.name in finder.options.build:
        return Code.NO_SOLUTION, f"{requirement} has no source on the index to build from.", "leave out --build"
    if as_of and all(file.uploaded and file.uploaded > as_of for file in files):
        first = min(file.uploaded for file in files if file.uploaded)
        message = f"{requirement} was first uploaded on {first:%Y-%m-%d}, after the as-of date {as_of:%Y-%m-%d}."
        return Code.NO_SOLUTION, message, f"move as-of to {first:%Y-%m-%d} or later"
    if all(file.yanked for file in files):
        return Code.NO_SOLUTION, f"Every release that meets {requirement} is yanked.", None
    message = f"{requirement} has no wheel for {target_clause(target)}."
    if target.glibc and has_wheel(replace(target, glibc=None)):
        glibcs = (Version(f"2.{minor}") for minor in range(target.glibc.minor + 1, 60))
        needed = next(glibc for glibc in glibcs if has_wheel(replace(target, glibc=glibc)))
        return Code.GLIBC, f"{message} Its wheels need glibc {needed}.", f"run on a system with glibc {needed}"
    pythons = [f"3.{minor}" for minor in _PYTHON_MINORS if has_wheel(replace(target, python=Version(f"3.{minor}")))]
    if not pythons:
        return Code.NO_SOLUTION, message, None
    return (
        Code.NO_SOLUTION,
        f"{message} It has wheels for Python {listed(pythons)}.",
        f"use Python {listed(pythons, 'or')}",
    )
