"""What the rules find in GPU code, and in the driver that has to run it."""

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.gpu_code import GpuCode
from lockgen.model.machine import Libcuda
from lockgen.model.problem import Cause
from lockgen.model.target import Gpu


class NoCodeForGpus(Cause):
    build: Build
    gpus: tuple[Gpu, ...]
    held: frozenset[GpuCode]


class NewPtx(Cause):
    build: Build
    gpus: tuple[Gpu, ...]
    cuda: Version
    needed: Version
    driver: Version
    in_part: bool
    """Other kernels of it run."""
    files: tuple[str, ...] = ()


class OldPtxas(Cause):
    build: Build
    gpus: tuple[Gpu, ...]
    ptxas: Version
    needed: Version
    variable: str | None
    """Given where another ptxas is enough."""


class CompilerLacksGpus(Cause):
    build: Build
    gpus: tuple[Gpu, ...]


class RunsThroughCompat(Cause):
    cuda: Version
    driver: Version
    image: str | None


class WrongCompat(Cause):
    library: Libcuda
    driver: Version
    gpus: tuple[Gpu, ...]


KernelCause = NoCodeForGpus | NewPtx | OldPtxas | CompilerLacksGpus
