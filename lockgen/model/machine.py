"""What was found on a machine, beyond the packages of its stack."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.version import Version

Site = Literal["own", "user", "inherited", "pythonpath"]
"""How a folder came to be on sys.path."""


@dataclass(frozen=True)
class Nvcc:
    version: Version
    path: Path | None = None
