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

    def serves(self, version: Version) -> bool:
        return (
            version.major in {each.major for each in self.served} if self.by == "cuda-major" else version in self.served
        )
