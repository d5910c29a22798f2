"""Libraries that a package chooses between by their names, going by the torch beside it."""

from dataclasses import dataclass
from typing import Literal

from packaging.version import Version

PickedBy = Literal["torch", "cuda", "cuda-major"]
"""torch's exact version, its CUDA's minor, or any minor of its CUDA's major."""


@dataclass(frozen=True)
class Picks:
    by: PickedBy
    served: tuple[Version, ...]
    """The versions in the names of the files that it has, oldest first."""
    variable: str | None = None
    """Names another version to load."""
    served_rocm: tuple[Version, ...] | None = None
    """The same for ROCm. None where it is not known to pick one."""

    def serves(self, version: Version, *, rocm: bool = False) -> bool:
        served = self.served_rocm or () if rocm else self.served
        return version.major in {each.major for each in served} if self.by == "cuda-major" else version in served
