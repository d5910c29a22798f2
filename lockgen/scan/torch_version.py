"""What an installed torch's version.py says, read without running it."""

import re
from typing import NamedTuple

from packaging.version import Version

from lockgen.model.accelerator import CPU, Accelerator, Cuda, Rocm, Xpu
from lockgen.model.versions import version_or_none
from lockgen.scan.distribution import Distribution, text_or_empty

_STRING_OR_NONE = re.compile(r"""^(\w+)(?::[^=\n]*)? *= *(?:None|['"]([^'"\n]*)['"])""", re.MULTILINE)


class TorchVersion(NamedTuple):
    version: Version | None
    accelerator: Accelerator | None


def read_torch_version(torch: Distribution) -> TorchVersion:
    stated = dict(_STRING_OR_NONE.findall(text_or_empty(torch.root / "torch" / "version.py")))
    return TorchVersion(version_or_none(stated.get("__version__", "")), _accelerator(stated))


def _accelerator(stated: dict[str, str]) -> Accelerator | None:
    if cuda := version_or_none(stated.get("cuda", "")):
        return Cuda(cuda)
    if hip := stated.get("hip"):
        return Rocm(version_or_none(".".join(hip.split(".")[:2])))
    if stated.get("xpu"):
        return Xpu()
    return CPU if "cuda" in stated else None
