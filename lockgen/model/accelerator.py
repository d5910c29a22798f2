"""The hardware that a binary was compiled for. Where that is unknown, there is no value at all."""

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


def cuda_or_none(version: Version | None) -> Cuda | None:
    return None if version is None else Cuda(version)


def cuda_version(accelerator: Accelerator | None) -> Version | None:
    return accelerator.version if isinstance(accelerator, Cuda) else None
