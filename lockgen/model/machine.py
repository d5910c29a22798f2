"""What was found on a machine, beyond the packages of its stack."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.gpu_code import Kernels
from lockgen.model.target import Gpu

Site = Literal["own", "user", "inherited", "pythonpath"]
"""How a folder came to be on sys.path."""


@dataclass(frozen=True)
class Nvcc:
    version: Version
    path: Path | None = None


class PackageCopy(NamedTuple):
    build: Build
    root: Path
    site: Site


class LibraryCopy(NamedTuple):
    """A file on LD_LIBRARY_PATH that differs from the environment's library of that name."""

    path: Path
    is_loaded: bool
    lacks: str | None = None
    """A symbol that is needed of it."""
    damage: str | None = None


class Libcuda(NamedTuple):
    """The driver's library, in a forward-compatibility package."""

    folder: Path
    driver: Version
    is_loaded: bool


@dataclass(frozen=True)
class Machine:
    nvcc: Nvcc | None = None
    gpus: tuple[Gpu, ...] = ()
    unreadable_metadata: tuple[Path, ...] = ()
    packages: tuple[PackageCopy, ...] = ()
    """In the order of sys.path."""
    library_path: tuple[Path, ...] = ()
    library_copies: tuple[LibraryCopy, ...] = ()
    absent: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For torch, and for each binary of an extension by its path: the libraries that loading it would not find."""
    lists_system_libraries: bool = False
    libstdcxx: tuple[Path, Version] | None = None
    """With its highest GLIBCXX."""
    kernels: Mapping[str, Kernels] = field(default_factory=dict)
    """By package, for those that hold any."""
    compat: tuple[Libcuda, ...] = ()
    ptxas: Mapping[str, Version] = field(default_factory=dict)
    """For each package that is told to use another ptxas than its own: that one's CUDA."""
