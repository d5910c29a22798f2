"""What is found on AMD's GPUs and with ROCm."""

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.problem import Cause
from lockgen.model.target import Gpu


class ForOtherMaker(Cause):
    """A package for CUDA on AMD's GPUs, or for ROCm on NVIDIA's."""

    build: Build
    gpus: tuple[Gpu, ...]


class DoubtfulGfx(Cause):
    torch: Build
    gpus: tuple[Gpu, ...]


class CudaOnlySource(Cause):
    build: Build


class OtherKernels(Cause):
    """Its compiled kernels leave these GPUs out, and it has others that must be asked for."""

    build: Build
    gpus: tuple[Gpu, ...]
    archs: tuple[str, ...]
    setting: str


class NoSystemRocm(Cause):
    build: Build
    needed: Version | None
    found: Version | None
