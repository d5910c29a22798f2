"""The CUDA libraries that a plan's machine or image has outside its Python packages."""

import re
from dataclasses import dataclass

from lockgen.catalogue.libraries import CudaLibraries
from lockgen.model.libraries import soname_parts

NAMES_CUDA = re.compile(r"cuda|cudnn|cublas|nccl", re.IGNORECASE)
SYSTEM_INSTALLERS = (
    "apt",
    "apt-get",
    "dpkg",
    "yum",
    "dnf",
    "rpm",
    "zypper",
    "module",
    "ml",
    "sh",
    "bash",
    "tar",
    "wget",
)
_NVIDIAS_IMAGE = re.compile(r"(?:^|/)cuda:(\d\d)\.[\d.]+(?:-cudnn(\d?))?-(base|runtime|devel)")
_CUDNN_WITHOUT_NUMBER = 9


@dataclass(frozen=True)
class SystemCuda:
    image: str = ""
    may_have_more: bool = False
    """A step or an image of unknown contents may have brought any."""

    @property
    def is_known(self) -> bool:
        return _NVIDIAS_IMAGE.search(self.image) is not None

    def has(self, soname: str, known: CudaLibraries) -> bool | None:
        """None where it may."""
        if (tag := _NVIDIAS_IMAGE.search(self.image)) and (parts := soname_parts(soname)):
            cudnn = None if tag[2] is None else int(tag[2] or _CUDNN_WITHOUT_NUMBER)
            is_full = tag[3] != "base" or parts[0] == "cudart"
            if parts == ("cudnn", cudnn) or (is_full and known.among(soname, known.of_toolkit(int(tag[1])))):
                return True
            if is_full and parts[0] == "nccl":
                return True
        elif NAMES_CUDA.search(self.image):
            return None
        return None if self.may_have_more else False
