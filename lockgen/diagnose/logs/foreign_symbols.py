"""Explains an undefined symbol that is not torch's."""

import re
import shlex
from dataclasses import dataclass

from lockgen.diagnose.logs.advice import NEWER_LIBSTDCXX
from lockgen.diagnose.logs.facts import LogFacts
from lockgen.model.build import TORCH
from lockgen.model.problem import Code, Problem
from lockgen.model.symbols import demangle

_CUDA_LIBRARY = re.compile(
    r"(nvJitLink|nccl|cudnn|cublasLt|cublas|cusparse|cusolver|cufft|cupti|nvrtc|nvshmem|cuda(?=[A-Z]))"
)
_PROVIDER = re.compile(r"(?:ndefined\s+)?symbol\W{1,8}\w+,?\s+version\s+(lib\w+)")
_DRIVER_FUNCTION = re.compile(r"cu[A-Z]|nvml[A-Z]")
_CXX_LIBRARY = re.compile(r"_Z(?:T[VTIS])?N?K?St|__cxa_")
_PYTHON_FUNCTION = re.compile(r"_?Py[A-Z_]")


@dataclass(frozen=True)
class Undefined:
    symbol: str
    path: str
    position: int


def foreign_problem(facts: LogFacts, error: Undefined, package: str | None) -> Problem | None:
    """A symbol of CUDA's libraries, the driver, libstdc++ or Python."""
    name, file = demangle(error.symbol), error.path.rpartition("/")[2] or "A library"
    if _DRIVER_FUNCTION.match(error.symbol):
        message = f"{file} needs {name}, which the NVIDIA driver's library lacks: the driver is too old for this build."
        return Problem.plain(
            Code.DRIVER, message, package=package, fix="upgrade the driver, or use a build for an older CUDA"
        )
    if _CXX_LIBRARY.match(error.symbol):
        message = f"{file} needs {name}, which the libstdc++ that was loaded lacks: it was compiled with a newer gcc."
        return Problem.plain(Code.GLIBC, message, package=package, fix=NEWER_LIBSTDCXX)
    if _PYTHON_FUNCTION.match(error.symbol):
        message = f"{file} needs {name}, which this Python lacks: it was built for another Python version."
        fix = f"pip install --force-reinstall --no-deps --no-cache-dir {shlex.quote(package or 'PACKAGE')}"
        return Problem.plain(Code.PYTHON_MISMATCH, message, package=package, fix=fix)
    provider = _PROVIDER.match(facts.log.text, error.position)
    if not (library := _CUDA_LIBRARY.search(provider[1] if provider else error.symbol)) and not (
        provider and provider[1] == "libcudart"
    ):
        return None
    lacking = "cudart" if not library or library[1] == "cuda" else library[1]
    message = (
        f"{file} needs {name}, but the lib{lacking} that was loaded is another version and lacks it. A CUDA toolkit on "
        "LD_LIBRARY_PATH hides the copy that torch's wheels bring, or another nvidia wheel has overwritten it."
    )
    fix = "unset LD_LIBRARY_PATH  # if that does not help, `lockgen doctor` finds the other copy"
    return Problem.plain(Code.LIBRARY_SHADOWED, message, package=TORCH, fix=fix)
