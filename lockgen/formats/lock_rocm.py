"""How a lock names ROCm. Format 1 has no keys for it, or for AMD's GPUs."""

from typing import Annotated

from packaging.version import Version

from lockgen.model.accelerator import Accelerator, Rocm
from lockgen.model.lock import Resolution

_UNKNOWN = "unknown"
RocmKey = Annotated[Rocm, lambda text: Rocm(None if text == _UNKNOWN else Version(text))]


def rocm_text(accelerator: Accelerator | None) -> str | None:
    return str(accelerator.version or _UNKNOWN) if isinstance(accelerator, Rocm) else None


def names_rocm(resolution: Resolution) -> bool:
    facts = filter(None, (build.torch or build.built_for for build in resolution.stack.values()))
    return resolution.target.is_amd or any(isinstance(each.accelerator, Rocm) for each in facts)
