"""What the rules find among the CUDA libraries of a stack, and among files that two packages own."""

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.problem import Cause
from lockgen.model.target import Gpu


class UnmetLibraries(Cause):
    build: Build
    names: tuple[str, ...]
    rival: tuple[Build, str] | None = None
    """The build that has another major of the first of them, with its soname."""
    is_system_known: bool = False
    needs_path: bool = False
    """It would not look into a wheel that has them."""


class UnreachedLibraries(Cause):
    """They are installed, but where the loader does not look."""

    build: Build
    names: tuple[str, ...]
    folders: tuple[str, ...]


class CudaNeedsDriver(Cause):
    build: Build
    cuda: int
    needed: Version
    driver: Version


class CudaDroppedGpus(Cause):
    build: Build
    cuda: int
    gpus: tuple[Gpu, ...]


class NoGpuPlugin(Cause):
    build: Build


class SharedFiles(Cause):
    owner: Build
    """The one whose copy should stay."""
    other: Build
    file: str
    is_kept: bool | None
    needed_by: Build | None = None
    """What fails with the other's copy."""
    by_design: bool = False
