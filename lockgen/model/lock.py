"""What a spec was solved to: the content of a lockgen.lock."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from lockgen.model.build import Artifact, Build
from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.gpu_code import COMPAT
from lockgen.model.origin import ExtraIndex
from lockgen.model.spec import BuildSettings
from lockgen.model.stack import Stack
from lockgen.model.target import DEFAULT_TARGET as DEFAULT_TARGET
from lockgen.model.target import Target
from lockgen.model.versions import version_or_none

CUDA_HOME = "CUDA_HOME"
"""In a package's build settings, it names the user's own toolkit, which then takes the place of a locked nvcc."""


@dataclass(frozen=True)
class CondaPackage:
    name: str
    version: str
    build: str
    build_number: int
    subdir: str
    filename: str
    sha256: str
    md5: str
    size: int
    depends: tuple[str, ...] = ()
    channel: str = "conda-forge"


def with_compat(target: Target, conda: Iterable[CondaPackage]) -> Target:
    """As it is once these packages are installed."""
    return replace(
        target, cuda_compat=next((version_or_none(one.version) for one in conda if one.name == COMPAT), None)
    )


@dataclass(frozen=True)
class Recipe:
    """How a package is built from source."""

    source: Artifact
    requires: tuple[Build, ...] = ()
    """Every package of the build environment that the locked stack does not supply, each with its hash."""
    toolchain: str | None = None
    """A key of `Resolution.toolchains`. None where nothing is compiled against torch, or the base image compiles it."""
    settings: BuildSettings = field(default_factory=BuildSettings)
    env: Mapping[str, str] = field(default_factory=dict)
    """The variables that the catalogue, the target's GPUs and `settings` come to."""
    uses_torch: bool = False
    """The build sees the locked stack; otherwise it is isolated."""


@dataclass(frozen=True)
class Inputs:
    """The spec in canonical form, so that a stale lock can name what changed."""

    requires: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    build: Mapping[str, BuildSettings] = field(default_factory=dict)
    as_of: datetime | None = None
    projects: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The requirements of each local project, by its path."""
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    allow: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    indexes: tuple[ExtraIndex, ...] = ()
    conda_channels: tuple[str, ...] = ()

    @property
    def has_last_word(self) -> bool:
        return bool(self.constraints or self.overrides or self.groups or self.allow)


@dataclass(frozen=True)
class Edit:
    """A part of a lockgen.lock that is no longer as lockgen wrote it."""

    section: tuple[str, ...]
    """The path of its table within the resolution: ("package", "torch"), ("conda",), ("target",)."""
    package: str | None = None
    change: str = "edited"
    line: int | None = None
    target: str = DEFAULT_TARGET


@dataclass(frozen=True)
class Resolution:
    """All that is locked for one target."""

    target: Target
    stack: Stack
    """Every Python package. Of a base image's and conda's, only those that the others use."""
    roots: tuple[str, ...] = ()
    """The names of the packages that the spec asks for."""
    dependencies: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each package, the names of those that it needs here."""
    conda: tuple[CondaPackage, ...] = ()
    recipes: Mapping[str, Recipe] = field(default_factory=dict)
    """For each package that is not a wheel, and as a fallback for each prebuilt extension that can be built."""
    toolchains: Mapping[str, tuple[CondaPackage, ...]] = field(default_factory=dict)
    runtime_toolchain: str | None = None
    """The toolchain to put in the environment, for packages that compile at run time."""
    only_in: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each package that `requires` does not need, the groups that do."""
    allow: Mapping[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    """The spec's, which `Lock.pick` adds."""
    without: tuple[str, ...] = ()
    """What the spec leaves out on this target."""

    def needed_for(self, name: str) -> set[str]:
        """All that a package needs, directly or through others."""
        found = {name}
        while more := {each for one in found for each in self.dependencies.get(one, ())} - found:
            found |= more
        return found - {name}

    @property
    def to_install(self) -> dict[str, Artifact]:
        """The Python packages that neither the base image nor conda provides."""
        return {name: one.artifact for name, one in self.stack.items() if one.artifact and not one.artifact.is_provided}


@dataclass(frozen=True)
class Lock:
    inputs: Inputs
    resolutions: Mapping[str, Resolution]
    """By the target's name. The default one is always there."""
    edits: tuple[Edit, ...] = field(default=(), compare=False)
    """What the reader found changed by hand. Nothing in those parts may be trusted."""
    focus: str = field(default=DEFAULT_TARGET, compare=False)
    """The target that a command works on."""

    def focused(self, target: str | None) -> "Lock":
        """From a name as it was typed. None leaves the focus where it is."""
        if target is not None and target not in self.resolutions:
            fix = did_you_mean(target, self.resolutions) or f"the lock has {', '.join(self.resolutions)}"
            raise BadInput(f"there is no target called {target}", fix=fix)
        return replace(self, focus=target or self.focus)

    def alone(self, target: str | None = None) -> "Lock":
        """The lock that one target would have by itself, which no change to another target alters."""
        name = target or self.focus
        edits = (
            replace(each, target=DEFAULT_TARGET)
            for each in self.edits
            if each.target == name or each.section == ("spec",)
        )
        return Lock(self.inputs, {DEFAULT_TARGET: replace(self.resolutions[name], without=())}, tuple(edits))

    @property
    def package_names(self) -> set[str]:
        """Python's and conda's, of every target."""
        return {name for each in self.resolutions.values() for name in (*each.stack, *(one.name for one in each.conda))}

    def first_with(self, package: str) -> str | None:
        return next((name for name, resolution in self.resolutions.items() if package in resolution.stack), None)

    @property
    def target_flags(self) -> tuple[str, ...]:
        """What a command line needs to keep to the focus."""
        return ("--target", self.focus) if len(self.resolutions) > 1 else ()

    def pick(self, target: str | None = None) -> Resolution:
        found = self.resolutions[target or self.focus]
        return replace(found, allow=self.inputs.allow) if self.inputs.allow else found
