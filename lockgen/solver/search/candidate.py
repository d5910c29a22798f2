"""The things that resolvelib chooses between, and the constraints that it must meet."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.catalogue.catalogue import Bound
from lockgen.catalogue.labels import Labels
from lockgen.model.build import Build
from lockgen.model.metadata import Metadata
from lockgen.model.origin import Url
from lockgen.model.source import IndexFile


@dataclass(frozen=True, eq=False)
class Candidate:
    """The builds of one version that come by one route. Which of them is used follows from the torch."""

    name: str
    version: Version
    route: Literal["wheel", "source", "present", "absent"]
    file: IndexFile | None = None
    builds: tuple[Build, ...] = ()
    """Where there is no `file`: release wheels for several torches, or the one build that was named or is there."""
    metadata: Metadata | None = None
    """Where it is known without asking an index."""
    compiles: bool = False
    """A source that is known to need a compiler, which a wheel would spare."""
    cuda: int | None = None
    """For a source whose requirements name the CUDA that it is built with."""
    labels: Labels | None = None
    """For a wheel of a further index or a site that is one of a set, each for another torch or CUDA."""

    @property
    def rank(self) -> Version:
        """What makes it newer than another. A label does not."""
        return Version(self.version.public) if self.labels and self.version.local else self.version

    @cached_property
    def version_text(self) -> str:
        """`===` tells 1.0 from 1.0.0, which are equal as versions."""
        return str(self.version)

    @property
    def is_from_site(self) -> bool:
        return self.file is not None and isinstance(self.file.artifact.origin, Url)

    @property
    def is_absent(self) -> bool:
        return self.route == "absent"

    @property
    def release(self) -> Build:
        """Only its name and version, for a message."""
        return Build(self.name, self.version)

    @property
    def pin(self) -> Requirement:
        return Requirement(f"{self.name}=={self.version}")


def absent(name: str) -> Candidate:
    """Leaving a package out meets every constraint that binds only if it is there."""
    return Candidate(name, Version("0"), "absent")


@dataclass(frozen=True, eq=False)
class Constraint:
    name: str
    accepts: Callable[[Candidate], bool]
    optional: bool = False
    """It binds only if something else needs the package."""
    requirement: Requirement | None = None
    bound: Bound | None = None
    only: Candidate | None = None
    """The one candidate that it accepts, where that is known."""
    defers: Callable[[Candidate], bool] | None = None
    """The candidates to try last, since they are costly to weigh and unlikely to meet it."""

    def is_met_by(self, candidate: Candidate) -> bool:
        return self.optional if candidate.is_absent else self.accepts(candidate)

    @cached_property
    def is_exact(self) -> bool:
        specifiers = self.requirement.specifier if self.requirement else ()
        return any(each.operator in ("==", "===") and not each.version.endswith("*") for each in specifiers)


def required(requirement: Requirement) -> Constraint:
    return Constraint(requirement.name, _test_for(str(requirement.specifier)), requirement=requirement)


@cache
def _test_for(specifier: str) -> Callable[[Candidate], bool]:
    """A search that backtracks asks the same thousands of times."""
    versions, known = SpecifierSet(specifier), dict[str, bool]()

    def accepts(candidate: Candidate) -> bool:
        if (text := candidate.version_text) not in known:
            known[text] = versions.contains(candidate.version, prereleases=True)
        return known[text]

    return accepts


def bounded(bound: Bound) -> Constraint:
    return Constraint(bound.dependency, lambda candidate: bound.allows(candidate.version), optional=True, bound=bound)


def exactly(chosen: Candidate, *, optional: bool = False) -> Constraint:
    return Constraint(chosen.name, lambda candidate: candidate is chosen, optional or chosen.is_absent, only=chosen)
