"""How a lock names GPUs and ROCm. Format 1 has no keys for ROCm, or for AMD's GPUs."""

from typing import Annotated

from packaging.version import Version

from lockgen.catalogue.schema import Gfx
from lockgen.formats import safe
from lockgen.model.accelerator import Accelerator, Rocm
from lockgen.model.lock import Resolution
from lockgen.tables.schema import MissingKey, Table

_UNKNOWN = "unknown"
RocmKey = Annotated[Rocm, lambda text: Rocm(None if text == _UNKNOWN else Version(text))]


class GpuTable(Table):
    name: safe.Line
    sm: int | None = None
    gfx: Gfx | None = None

    def __post_init__(self) -> None:
        if self.sm is None and self.gfx is None:
            raise MissingKey("sm")


def rocm_text(accelerator: Accelerator | None) -> str | None:
    return str(accelerator.version or _UNKNOWN) if isinstance(accelerator, Rocm) else None


def names_rocm(resolution: Resolution) -> bool:
    facts = filter(None, (build.torch or build.built_for for build in resolution.stack.values()))
    return resolution.target.is_amd or any(isinstance(each.accelerator, Rocm) for each in facts)
