"""Rules for what Python code needs at import time. `scan/imports` gathers the facts."""

from collections.abc import Iterator, Sequence

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.causes.imports import MissingName, OnlyRaises
from lockgen.model.finding import Severity
from lockgen.model.imports import PYTHON, NeededName
from lockgen.model.markers import parse_requirement
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.model.versions import outside_of, tightest

_FIRMEST_FIRST = ("import", "lazy", "doubtful")


def import_problems(stack: Stack, target: Target, known: Sequence[Problem]) -> Iterator[Problem]:
    """One for each importer and provider, unless a `known` error is about that pair already."""
    told = {tuple(build.name for build in each.related) for each in known if each.severity == "error"}
    for build in stack.values():
        if build.placeholder:
            yield Problem.of(Code.WRONG_PACKAGE, OnlyRaises(build, build.placeholder), build)
        needs = [need for need in build.imports if need.applies(build.version)]
        for name in dict.fromkeys(need.provider for need in needs):
            provider = stack.get(name or "")
            found = Version(target.python_minor) if name == PYTHON else provider.version if provider else None
            unmet = [need for need in needs if need.provider == name and not need.is_met_by(found)]
            if unmet and (build.name, name) not in told:
                yield _problem(build, provider, found, unmet)


def _problem(build: Build, provider: Build | None, found: Version | None, unmet: list[NeededName]) -> Problem:
    use = min((need.use for need in unmet), key=_FIRMEST_FIRST.index)
    needs = [need for need in unmet if need.use == use]
    ranges = [need.provided_by for need in needs if need.provided_by is not None]
    provided_by = tightest(ranges) if ranges else None
    needs.sort(key=lambda need: need.provided_by != provided_by)
    declared = {each.name for each in map(parse_requirement, build.requires) if each}
    unaffected = outside_of([need.needed_by for need in needs])
    cause = MissingName(build, tuple(needs), found, provided_by, unaffected, needs[0].provider in declared)
    severity: Severity = "error" if use == "import" else "warning"
    return Problem.of(Code.MISSING_NAME, cause, build, *filter(None, [provider]), severity=severity)
