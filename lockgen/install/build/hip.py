"""A build against a ROCm torch compiles its kernels with this machine's hipcc."""

import os
from collections.abc import Mapping
from pathlib import Path

from lockgen.model.accelerator import Rocm
from lockgen.model.causes.rocm import NoSystemRocm
from lockgen.model.errors import Refusal
from lockgen.model.lock import Resolution
from lockgen.model.problem import Code, Problem
from lockgen.scan.amd import SystemRocm, find_rocm


def hipcc_for(resolution: Resolution, name: str) -> SystemRocm | None:
    """The one that would compile it here."""
    wanted = _rocm_of(resolution, name)
    found = find_rocm() if wanted else None
    return found if wanted and found and _suits(found, wanted) else None


def hip_variables(resolution: Resolution, name: str, project: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """Nothing for any other torch. Refuses a source with kernels where there is no hipcc of torch's major."""
    if not (wanted := _rocm_of(resolution, name)):
        return {}
    if (found := find_rocm()) and _suits(found, wanted):
        path = f"{variables['PATH']}{os.pathsep}{found.home / 'bin'}"
        own = {"ROCM_HOME": str(found.home), "ROCM_PATH": str(found.home), "PATH": path}
        return own | dict(resolution.recipes[name].env)
    build = resolution.stack[name]
    if build.built_for and any(file.suffix in (".cu", ".hip") for file in project.rglob("*")):
        cause = NoSystemRocm(build, wanted.version, found.version if found else None)
        raise Refusal(Problem.of(Code.TOOLKIT_MISMATCH, cause, build))
    return {}


def _rocm_of(resolution: Resolution, name: str) -> Rocm | None:
    torch = resolution.stack.torch
    accelerator = torch.torch.accelerator if torch and torch.torch and resolution.recipes[name].uses_torch else None
    return accelerator if isinstance(accelerator, Rocm) else None


def _suits(found: SystemRocm, wanted: Rocm) -> bool:
    return wanted.version is None or found.version.major == wanted.version.major
