"""What the rules find in a stack."""

from typing import Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.model.accelerator import Accelerator
from lockgen.model.build import Build, BuiltFor, TorchBuild
from lockgen.model.machine import Nvcc
from lockgen.model.picks import Picks
from lockgen.model.problem import Cause
from lockgen.model.target import Gpu


class OtherTorch(Cause):
    extension: Build
    built_for: BuiltFor
    torch: TorchBuild


class OtherAbi(Cause):
    extension: Build
    torch: TorchBuild
    mislabelled: bool


class OtherAccelerator(Cause):
    extension: Build
    needed: tuple[Accelerator, ...]
    """Any one would do. Empty for a source that needs some CUDA."""
    torch: TorchBuild


class UnknownTorch(Cause):
    extension: Build
    torch: TorchBuild


class NoTorch(Cause):
    extension: Build


class MissingSymbols(Cause):
    extension: Build
    torch: TorchBuild
    symbols: tuple[tuple[str, str], ...]
    """Each with the file that needs it."""
    fitting: tuple[Version, ...]
    """The releases that export all that it needs."""
    reason: Literal["abi", "cpu-only"] | None


class NoBinaryForTorch(Cause):
    extension: Build
    torch: TorchBuild
    served: tuple[Version, ...]


class SkipsBinary(Cause):
    extension: Build
    torch: TorchBuild
    served: tuple[Version, ...]


class NoLibraryToPick(Cause):
    build: Build
    picks: Picks
    torch: TorchBuild


class RunsWithoutKernels(Cause):
    extension: Build
    because: Cause


class UnreadableBinary(Cause):
    build: Build
    path: str
    reason: str


class CannotUseGpus(Cause):
    torch: TorchBuild
    gpus: tuple[Gpu, ...]


class CudaLacksGpus(Cause):
    torch: TorchBuild
    gpus: tuple[Gpu, ...]
    may_hold_ptx: bool


class OldGpus(Cause):
    build: Build
    gpus: tuple[Gpu, ...]
    min_arch: int


class NoKernels(Cause):
    build: Build
    gpus: tuple[Gpu, ...]
    cuda: Version | None


class OldDriver(Cause):
    torch: TorchBuild
    needed: Version
    driver: Version


class OldGlibc(Cause):
    build: Build
    glibc: Version


class WillNotCompile(Cause):
    build: Build
    torch: Version
    supported: SpecifierSet
    reason: str | None = None


class NeedsNewerNvcc(Cause):
    build: Build | None
    needed: Version
    cuda: Version
    nvcc: Nvcc | None


class OtherNvcc(Cause):
    build: Build | None
    nvcc: Nvcc
    cuda: Version


class NoNvcc(Cause):
    build: Build | None


class NoGpuToCompileFor(Cause):
    """A source that needs nvcc, on a target that gets none."""


class NoSuitableNvcc(Cause):
    """On conda-forge."""

    cuda: Version
    minimum: Version | None
    archs: tuple[int, ...]


class CompilesAtRunTime(Cause):
    packages: tuple[str, ...]
    cuda: Version
    because: Cause


class IncompleteSdist(Cause):
    build: Build


class UnrelatedProject(Cause):
    build: Build
    note: str | None


class UncataloguedTorch(Cause):
    torch: TorchBuild


class BrokenBound(Cause):
    build: Build
    dependency: Build
    needed: SpecifierSet
    unaffected: SpecifierSet | None
    """Versions of the package that have no such limit."""
    effect: str
    when: str
    symptom: str | None
