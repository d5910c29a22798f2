"""A build against a ROCm torch compiles its kernels with this machine's hipcc."""

import os
from collections.abc import Mapping
from pathlib import Path

from lockgen.model.accelerator import Rocm
from lockgen.model.causes.rocm import NoSystemRocm
from lockgen.model.errors import Refusal
from lockgen.model.lock import Resolution
from lockgen.model.problem import Code, Problem
from lockgen.scan.amd import find_rocm


def hip_variables(resolution: Resolution, name: str, project: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """Nothing for any other torch. Refuses a source with kernels where there is no hipcc of torch's major."""
    torch, recipe = resolution.stack.torch, resolution.recipes[name]
    wanted = torch.torch.accelerator if torch and torch.torch and recipe.uses_torch else None
    if not isinstance(wanted, Rocm):
        return {}
    found = find_rocm()
    if found and (wanted.version is None or found.version.major == wanted.version.major):
        path = f"{variables['PATH']}{os.pathsep}{found.home / 'bin'}"
        return {"ROCM_HOME": str(found.home), "ROCM_PATH": str(found.home), "PATH": path} | dict(recipe.env)
    build = resolution.stack[name]
    if build.built_for and any(file.suffix in (".cu", ".hip") for file in project.rglob("*")):
        cause = NoSystemRocm(build, wanted.version, found.version if found else None)
        raise Refusal(Problem.of(Code.TOOLKIT_MISMATCH, cause, build))
    return {}
