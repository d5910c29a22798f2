"""The model of one Python environment, and of how it came to be."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.build import TORCH, Build
from lockgen.model.completion import UvPackage
from lockgen.model.metadata import Metadata
from lockgen.model.problem import Problem
from lockgen.model.spec import LocalRequirement
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.plans.read.conda import CondaSpec
from lockgen.plans.replay.further_indexes import StepIndex
from lockgen.plans.words import Command, Word

if TYPE_CHECKING:
    from lockgen.plans.managed import Synced


@dataclass(frozen=True)
class Root:
    """A requirement that the plan itself names."""

    requirement: Requirement
    word: Word


@dataclass(frozen=True, eq=False)
class Step:
    """One run of an installer."""

    command: Command
    tool: Literal["pip", "uv", "conda"]
    roots: tuple[Root, ...] = ()
    resolved: Mapping[str, UvPackage] = field(default_factory=dict)
    number: int = 0
    guessed: frozenset[str] = frozenset()
    """The packages whose substitute is a release of another day."""
    upgrades: bool = False
    has_unread_index: bool = False
    synced: "Synced | None" = None

    def root_of(self, name: str) -> Root:
        """The requirement that names it, or else the one that is fewest dependencies away."""
        frontier = [(root.requirement.name, root) for root in self.roots]
        seen = set()
        for current, root in frontier:
            if current == name:
                return root
            if current not in seen and current in self.resolved:
                seen.add(current)
                frontier += [(needed, root) for needed in self.resolved[current].dependencies]
        return self.roots[0] if self.roots else Root(Requirement(name), self.command.words[0])


@dataclass(frozen=True)
class Installed:
    build: Build
    step: Step | None = None
    """None for what the image brings."""
    metadata: Metadata | None = None
    """For a package that is not the index's."""
    extras: frozenset[str] = frozenset()
    resolved_with: Mapping[str, Version] | None = None
    """Its dependencies, as they were when an installer last checked them."""
    made_for: Build | None = None
    """The torch for which it was compiled, or its wheel was chosen."""
    isolated: bool = False
    blind: bool = False
    """Built for the torch of an environment whose contents are not known."""
    cached_by: Step | None = None
    """The earlier step whose build the wheel cache handed back."""
    requested: tuple["RequestedPackage", ...] = ()
    """For a wheel that the plan makes, what asked for it."""


@dataclass(frozen=True)
class Move:
    name: str
    old: Installed | None
    new: Installed | None
    step: Step


@dataclass(frozen=True)
class StepFailure:
    """A step that the installer would not finish."""

    problem: Problem
    step: Step
    word: Word


@dataclass(frozen=True)
class RequestedPackage:
    """What `import` keeps of a requirement."""

    wanted: Requirement | LocalRequirement
    word: Word
    name: str
    substitute: Requirement | None = None
    """The index's release to use in place of an unreachable source."""
    unreachable: bool = False
    nested: bool = False
    """A local project asks for it."""
    note: str | None = None
    is_constraint: bool = False
    name_is_guess: bool = False
    """Its URL was not read, and the plan does not give it this name."""


@dataclass
class PlanEnvironment:
    name: str
    target: Target
    seeds: set[str] = field(default_factory=lambda: {"pip", "setuptools", "wheel"})
    """Present in versions that are not known."""
    old_pip: bool = True
    """Its pip, unless the plan replaces it, builds an sdist with no pyproject.toml in the environment itself."""
    unknown_contents: bool = False
    is_fresh: bool = False
    """The plan made it, so it started with `seeds` alone."""
    python_guess: str | None = None
    """The assumption behind `target.python`, while nothing has said which Python this is."""
    packages: dict[str, Installed] = field(default_factory=dict)
    indexes: tuple[StepIndex, ...] = ()
    """Those that its steps name."""
    likely: dict[str, Version | Requirement] = field(default_factory=dict)
    """Packages that are probably there. They only steer pip's choice."""
    wanted: set[str] = field(default_factory=set)
    """Everything that some step needed."""
    changes: list[Move] = field(default_factory=list)
    failures: list[StepFailure] = field(default_factory=list)
    unseen: list[Word] = field(default_factory=list)
    """Unreachable sources with no substitute."""
    requested: list[RequestedPackage] = field(default_factory=list)
    conda_specs: dict[str, CondaSpec] = field(default_factory=dict)
    conda_channels: list[str] = field(default_factory=list)

    @property
    def torch(self) -> Build | None:
        return self.packages[TORCH].build if TORCH in self.packages else None

    @property
    def stack(self) -> Stack:
        return Stack(each.build for each in self.packages.values())

    @property
    def has_conda_packages(self) -> bool:
        return bool(self.conda_specs.keys() - {"python", *self.seeds})

    @property
    def is_used(self) -> bool:
        return bool(self.changes or self.failures or self.requested or self.conda_specs)

    def put(self, name: str, new: Installed | None, step: Step) -> None:
        self.changes.append(Move(name, self.packages.pop(name, None), new, step))
        self.likely.pop(name, None)
        if new:
            self.packages[name] = new

    def has(self, name: str) -> bool:
        return name in self.packages or name in self.seeds
