"""The hardware that a binary was compiled for. Where that is unknown, there is no value at all."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.version import Version


@dataclass(frozen=True)
class Cpu:
    def __str__(self) -> str:
        return "CPU only"


@dataclass(frozen=True)
class Cuda:
    version: Version
    """Often the major alone."""

    def __str__(self) -> str:
        return f"CUDA {self.version}"


@dataclass(frozen=True)
class Rocm:
    version: Version | None = None

    def __str__(self) -> str:
        return f"ROCm {self.version}" if self.version else "ROCm"


@dataclass(frozen=True)
class Xpu:
    def __str__(self) -> str:
        return "Intel XPU"


Accelerator = Cpu | Cuda | Rocm | Xpu
CPU = Cpu()

Arch = int | str
"""NVIDIA's compute capability without the dot (90 for an H100), or AMD's LLVM target ("gfx942" for an MI300X)."""
GFX = r"gfx(?:[6-9]|1\d)\d[0-9a-f]"


def arch_name(arch: Arch) -> str:
    return arch if isinstance(arch, str) else f"sm_{arch}"


def nvidia_archs(archs: Iterable[Arch]) -> tuple[int, ...]:
    return tuple(arch for arch in archs if isinstance(arch, int))


def amd_archs(archs: Iterable[Arch]) -> tuple[str, ...]:
    return tuple(arch for arch in archs if isinstance(arch, str))


def cuda_or_none(version: Version | None) -> Cuda | None:
    return None if version is None else Cuda(version)


def cuda_version(accelerator: Accelerator | None) -> Version | None:
    return accelerator.version if isinstance(accelerator, Cuda) else None
