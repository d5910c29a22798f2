"""One build of one package: a version, and what its binaries were compiled for."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.accelerator import CPU, Accelerator, Arch, cuda_version
from lockgen.model.imports import NeededName, Placeholder
from lockgen.model.libraries import Libraries
from lockgen.model.needs import Exports, Needs
from lockgen.model.origin import Conda, FromImage, FromIndex, Origin, Url
from lockgen.model.picks import Picks

TORCH = "torch"

Evidence = Literal["linked", "declared", "unknown"]


@dataclass(frozen=True)
class Artifact:
    origin: Origin
    filename: str | None = None
    sha256: str | None = None
    size: int | None = None

    @property
    def is_wheel(self) -> bool:
        return self.filename is not None and self.filename.endswith(".whl")

    @property
    def is_provided(self) -> bool:
        """It is already there when pip's side is installed."""
        return isinstance(self.origin, Conda | FromImage)

    @property
    def variant(self) -> str | None:
        """The part of the PyTorch index that it is from."""
        return self.origin.index.variant if isinstance(self.origin, FromIndex) else None

    @property
    def is_download(self) -> bool:
        return isinstance(self.origin, FromIndex | Url)


@dataclass(frozen=True)
class TorchBuild:
    """What an extension has to match. None is unknown."""

    version: Version
    """With a vendor's or nightly's full label (2.2.0a0+81ea7a4); a release has none."""
    accelerator: Accelerator | None = None
    cxx11_abi: bool | None = None
    kind: Literal["release", "nightly", "vendor", "conda"] = "release"
    catalogued: bool = True
    """False when all this was inferred from index metadata."""
    exports: Exports | None = field(default=None, compare=False, repr=False)

    @property
    def cuda(self) -> Version | None:
        return cuda_version(self.accelerator)

    def __str__(self) -> str:
        return f"torch {self.version}"


@dataclass(frozen=True)
class BuiltFor:
    """What an extension that links torch was compiled for. None is unknown."""

    torch: Version | None = None
    """As precise as is known: 2.5, 2.5.1, 2.2.0.dev20231106, or a vendor's 2.2.0a0+81ea7a4."""
    torch_range: str | None = None
    """In place of `torch`, for a binary that serves several minors, as stable-ABI ones do."""
    cxx11_abi: bool | None = None
    """The real one, whatever the label says."""
    accelerator: Accelerator | None = None
    """The GPU runtime that it loads."""
    works_on: tuple[Version, ...] = ()
    """Vendor's or nightly torches on which it is reported to work."""
    linked_to: Version | None = None
    """In a lock, which holds no symbols: the torch on which all of them resolved."""

    @property
    def cuda(self) -> Version | None:
        return cuda_version(self.accelerator)

    @classmethod
    def against(cls, torch: TorchBuild) -> "BuiltFor":
        """What compiling against that torch gives."""
        accelerator = None if torch.accelerator == CPU else torch.accelerator
        return cls(torch.version, cxx11_abi=torch.cxx11_abi, accelerator=accelerator)


class LeftOut(NamedTuple):
    """A requirement that the lock behind a build does not meet."""

    requirement: Requirement
    may_be_there: bool = False
    """The project leaves it out on purpose, or the system may have its libraries."""
    is_presumed: bool = False
    """The build was not read, so this is only what builds of its kind require."""


@dataclass(frozen=True)
class Build:
    name: str
    """Normalised."""
    version: Version
    """As the installed metadata gives it."""
    artifact: Artifact | None = None
    torch: TorchBuild | None = None
    """Set on torch itself."""
    built_for: BuiltFor | None = None
    """Set on every package that links torch, even if nothing more is known."""
    compiled: bool = False
    """A torch extension that is compiled from source on the user's machine."""
    gpu_archs: tuple[Arch, ...] | None = None
    """The GPUs that it holds code for."""
    glibc: Version | None = None
    requires: tuple[str, ...] = ()
    """Requires-Dist, where it has been read."""
    needs: Needs | None = field(default=None, compare=False, repr=False)
    """What its binaries ask for, where they have been read."""
    picks: Picks | None = field(default=None, compare=False, repr=False)
    """Where the catalogue says that it picks a library by name, and its file names have been read."""
    imports: tuple[NeededName, ...] = field(default=(), compare=False, repr=False)
    """What its Python code needs and not every stack has, as far as that has been found."""
    placeholder: Placeholder | None = field(default=None, compare=False, repr=False)
    left_out: tuple[LeftOut, ...] = field(default=(), compare=False, repr=False)
    libraries: Libraries | None = field(default=None, compare=False, repr=False)
    """Set on every build of a stack, or on none."""

    @property
    def filename(self) -> str | None:
        return self.artifact.filename if self.artifact else None

    @property
    def origin(self) -> Origin | None:
        return self.artifact.origin if self.artifact else None

    @property
    def depends_on_torch_build(self) -> bool:
        return self.built_for is not None or self.picks is not None

    @property
    def is_from_image(self) -> bool:
        return isinstance(self.origin, FromImage)

    def __str__(self) -> str:
        return f"{self.name} {self.version}"
