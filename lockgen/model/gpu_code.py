"""The GPU code that binaries hold."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from packaging.version import Version

COMPAT = "cuda-compat"
"""NVIDIA's forward-compatibility package: a newer driver's libcuda, for an older driver's kernel module."""
COMPAT_HOOK = "etc/conda/activate.d/zz-use-cuda-compat.sh"
"""Where `create` turns it on."""

Scope = Literal["", "a", "f"]
"""nvcc's suffix: "a" is for that architecture alone, and "f" for its family."""


class GpuCode(NamedTuple):
    """One source file's kernels, compiled for one architecture."""

    arch: int
    scope: Scope = ""
    ptx: Version | None = None
    """The ISA version of PTX, which the driver compiles. None for machine code."""

    def __str__(self) -> str:
        return f"{'compute' if self.ptx else 'sm'}_{self.arch}{self.scope}"


Fatbin = frozenset[GpuCode]
"""Every form of one source file's kernels. The driver loads the one that suits the GPU."""

Kernels = tuple[Mapping[str, frozenset[Fatbin]], ...]
"""A distribution's libraries, by path. A group has several where a wheel ships one for each CUDA or architecture."""
