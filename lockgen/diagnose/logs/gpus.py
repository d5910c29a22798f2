"""Which GPU a pasted text is about, and whether it is AMD's."""

import re
from contextlib import suppress
from itertools import islice

from lockgen.catalogue.hardware import Hardware
from lockgen.model.accelerator import GFX
from lockgen.model.errors import BadInput
from lockgen.model.target import Gpu

_MOST = 50
_NVIDIA = re.compile(
    r"\b(?:(?:rtx|gtx) ?(?:pro )?a?\d{3,4}(?: ada| ti)?|g?[abhv]\d00|[abhlt]\d0?s?|[pv]\d{2,3}|\d0[6-9]0)\b"
)
_CAPABILITY = re.compile(r"(?:cuda|compute)\scapability\W{1,3}(?:cc\) )?(sm_\d{2,3}|\d\d?\.\d)\b")
_AMD = re.compile(
    r"\b(?:rx ?\d{4}(?: ?(?:xtx?|gre))?|\d{4} ?xtx?|mi\d{2,3}[ax]?|pro [rvw]\d{3,4}|radeon \d{3,4}[ms])\b"
)
_STATED_GFX = re.compile(rf"(?:gpu arch ?:|gcnarchname\W{{1,3}}|\bname: {{1,30}}) ?({GFX})\b")
_ANY_GFX = re.compile(rf"\b{GFX}\b")
_ROCM_ERROR = re.compile(r"hip error|hiperror|rocblas error|configured rocm binary")


def nvidia_gpu(lower: str, hardware: Hardware) -> Gpu | None:
    for text in (*_CAPABILITY.findall(lower)[:1], *(match[0] for match in islice(_NVIDIA.finditer(lower), _MOST))):
        with suppress(BadInput):
            if not (gpu := hardware.gpu(text)).is_amd:
                return gpu
    return None


def amd_gpu(lower: str, hardware: Hardware) -> Gpu | None:
    """An architecture among several is most likely from a list of what some build has."""
    amd, mentioned = hardware.amd, set(_ANY_GFX.findall(lower))
    stated = map(amd.of_arch, _STATED_GFX.findall(lower)[:_MOST])
    named = (amd.named(match[0]) for match in islice(_AMD.finditer(lower), _MOST))
    only = map(amd.of_arch, mentioned if len(mentioned) == 1 else ())
    return min(filter(None, (*stated, *named, *only)), key=amd.is_integrated, default=None)


def shows_rocm_error(lower: str) -> bool:
    return _ROCM_ERROR.search(lower) is not None
