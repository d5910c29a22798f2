"""One build of one package: a version, and what its binaries were compiled for."""

from dataclasses import dataclass, field
from typing import Literal

from packaging.version import Version

from lockgen.model.needs import Exports, Needs

TORCH = "torch"

Evidence = Literal["linked", "declared", "unknown"]
Source = Literal["index", "pytorch", "url", "git", "path", "conda", "image"]


@dataclass(frozen=True)
class Artifact:
    """Where a build comes from. "conda" and "image" builds are already there when pip's side is installed."""

    source: Source
    filename: str | None = None
    sha256: str | None = None
    size: int | None = None
    location: str | None = None
    """For "pytorch" the variant (cu126); for "url" and "git" the address, without credentials; for "path" the path
    from the spec's folder. Never a registry's address."""
    commit: str | None = None
    subdirectory: str | None = None
    editable: bool = False

    @property
    def is_wheel(self) -> bool:
        return self.filename is not None and self.filename.endswith(".whl")

    @property
    def is_provided(self) -> bool:
        return self.source in ("conda", "image")


@dataclass(frozen=True)
class TorchBuild:
    """What an extension has to match. None is unknown."""

    version: Version
    """With a vendor's or nightly's full label (2.2.0a0+81ea7a4); a release has none."""
    cuda: Version | None = None
    cpu_only: bool = False
    cxx11_abi: bool | None = None
    origin: Literal["release", "nightly", "vendor", "conda"] = "release"
    catalogued: bool = True
    """False when all this was inferred from index metadata."""
    exports: Exports | None = field(default=None, compare=False, repr=False)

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
    cuda: Version | None = None
    """The CUDA runtime that it loads; often the major alone."""
    works_on: tuple[Version, ...] = ()
    """Vendor's or nightly torches on which it is reported to work."""
    linked_to: Version | None = None
    """In a lock, which holds no symbols: the torch on which all of them resolved."""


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
    gpu_archs: tuple[int, ...] | None = None
    """The GPUs that it holds code for."""
    glibc: Version | None = None
    requires: tuple[str, ...] = ()
    """Requires-Dist, where it has been read."""
    needs: Needs | None = field(default=None, compare=False, repr=False)
    """What its binaries ask for, where they have been read."""

    @property
    def filename(self) -> str | None:
        return self.artifact.filename if self.artifact else None

    @property
    def is_from_image(self) -> bool:
        return self.artifact is not None and self.artifact.source == "image"

    def __str__(self) -> str:
        return f"{self.name} {self.version}"
