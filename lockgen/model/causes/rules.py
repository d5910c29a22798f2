"""What the rules find in a stack."""

from dataclasses import dataclass
from typing import Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.model.accelerator import Accelerator
from lockgen.model.build import Build, BuiltFor, TorchBuild
from lockgen.model.machine import Nvcc
from lockgen.model.problem import Cause
from lockgen.model.target import Gpu


@dataclass(frozen=True)
class OtherTorch(Cause):
    extension: Build
    built_for: BuiltFor
    torch: TorchBuild


@dataclass(frozen=True)
class OtherAbi(Cause):
    extension: Build
    torch: TorchBuild
    mislabelled: bool


@dataclass(frozen=True)
class OtherAccelerator(Cause):
    extension: Build
    needed: tuple[Accelerator, ...]
    """Any one would do. Empty for a source that needs some CUDA."""
    torch: TorchBuild


@dataclass(frozen=True)
class UnknownTorch(Cause):
    extension: Build
    torch: TorchBuild


@dataclass(frozen=True)
class NoTorch(Cause):
    extension: Build


@dataclass(frozen=True)
class MissingSymbols(Cause):
    extension: Build
    torch: TorchBuild
    symbols: tuple[tuple[str, str], ...]
    """Each with the file that needs it."""
    fitting: tuple[Version, ...]
    """The releases that export all that it needs."""
    reason: Literal["abi", "cpu-only"] | None


@dataclass(frozen=True)
class NoBinaryForTorch(Cause):
    extension: Build
    torch: TorchBuild
    served: tuple[Version, ...]


@dataclass(frozen=True)
class RunsWithoutKernels(Cause):
    extension: Build
    because: Cause


@dataclass(frozen=True)
class UnreadableBinary(Cause):
    build: Build
    path: str
    reason: str


@dataclass(frozen=True)
class CannotUseGpus(Cause):
    torch: TorchBuild
    gpus: tuple[Gpu, ...]


@dataclass(frozen=True)
class CudaLacksGpus(Cause):
    torch: TorchBuild
    gpus: tuple[Gpu, ...]
    may_hold_ptx: bool


@dataclass(frozen=True)
class OldGpus(Cause):
    build: Build
    gpus: tuple[Gpu, ...]
    min_arch: int


@dataclass(frozen=True)
class NoKernels(Cause):
    build: Build
    gpus: tuple[Gpu, ...]
    cuda: Version | None


@dataclass(frozen=True)
class OldDriver(Cause):
    torch: TorchBuild
    needed: Version
    driver: Version


@dataclass(frozen=True)
class OldGlibc(Cause):
    build: Build
    glibc: Version


@dataclass(frozen=True)
class WillNotCompile(Cause):
    build: Build
    torch: Version
    supported: SpecifierSet
    reason: str | None = None


@dataclass(frozen=True)
class NeedsNewerNvcc(Cause):
    build: Build | None
    needed: Version
    cuda: Version
    nvcc: Nvcc | None


@dataclass(frozen=True)
class OtherNvcc(Cause):
    build: Build | None
    nvcc: Nvcc
    cuda: Version


@dataclass(frozen=True)
class NoNvcc(Cause):
    build: Build | None


@dataclass(frozen=True)
class NoSuitableNvcc(Cause):
    """On conda-forge."""

    cuda: Version
    minimum: Version | None
    archs: tuple[int, ...]


@dataclass(frozen=True)
class CompilesAtRunTime(Cause):
    packages: tuple[str, ...]
    cuda: Version
    because: Cause


@dataclass(frozen=True)
class IncompleteSdist(Cause):
    build: Build


@dataclass(frozen=True)
class UnrelatedProject(Cause):
    build: Build
    note: str | None


@dataclass(frozen=True)
class UncataloguedTorch(Cause):
    torch: TorchBuild


@dataclass(frozen=True)
class BrokenBound(Cause):
    build: Build
    dependency: Build
    needed: SpecifierSet
    unaffected: SpecifierSet | None
    """Versions of the package that have no such limit."""
    effect: str
    when: str
    symptom: str | None
