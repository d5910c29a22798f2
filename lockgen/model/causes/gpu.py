"""What the rules find in GPU code, and in the driver that has to run it."""

from dataclasses import dataclass

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.gpu_code import GpuCode
from lockgen.model.machine import Libcuda
from lockgen.model.problem import Cause
from lockgen.model.target import Gpu


@dataclass(frozen=True)
class NoCodeForGpus(Cause):
    build: Build
    gpus: tuple[Gpu, ...]
    held: frozenset[GpuCode]


@dataclass(frozen=True)
class NewPtx(Cause):
    build: Build
    gpus: tuple[Gpu, ...]
    cuda: Version
    needed: Version
    driver: Version
    in_part: bool
    """Other kernels of it run."""
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class OldPtxas(Cause):
    build: Build
    gpus: tuple[Gpu, ...]
    ptxas: Version
    needed: Version
    variable: str | None
    """Given where another ptxas is enough."""


@dataclass(frozen=True)
class CompilerLacksGpus(Cause):
    build: Build
    gpus: tuple[Gpu, ...]


@dataclass(frozen=True)
class RunsThroughCompat(Cause):
    cuda: Version
    driver: Version
    image: str | None


@dataclass(frozen=True)
class WrongCompat(Cause):
    library: Libcuda
    driver: Version
    gpus: tuple[Gpu, ...]


KernelCause = NoCodeForGpus | NewPtx | OldPtxas | CompilerLacksGpus
