"""Whether the CUDA compiler that an environment would use matches its torch."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.scan.installed import Environment

# Where `create` puts the toolkit that activation makes CUDA_HOME.
_OWN_TOOLKIT = "opt/cuda"


def find_nvcc(environment: Environment) -> tuple[Path, Version] | None:
    """In the order of torch.utils.cpp_extension, once the environment is activated."""
    homes = [environment.prefix / _OWN_TOOLKIT, os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")]
    candidates = [Path(home, "bin/nvcc") for home in (*homes, environment.prefix) if home]
    for nvcc in (*candidates, Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc")):
        with suppress(OSError, subprocess.SubprocessError):
            said = subprocess.run([nvcc, "--version"], capture_output=True, errors="replace", timeout=10).stdout
            if release := re.search(r"release (\d+\.\d+)", said):
                return nvcc, Version(release[1])
    return None


def nvcc_problems(nvcc: tuple[Path, Version] | None, stack: Stack, catalogue: Catalogue) -> Iterator[Problem]:
    torch = stack.torch
    if torch is None or torch.torch is None or (cuda := torch.torch.cuda) is None:
        return
    compilers = [name for name in stack if (row := catalogue.package(name)) and row.compiles_at_run_time]
    subject = f"{' and '.join(compilers)} {'compile' if len(compilers) > 1 else 'compiles'} CUDA code at run time"
    fix = f"point CUDA_HOME at a CUDA {cuda} toolkit, or let `lockgen install` or `create` compile with their own"
    if compilers:
        fix = f"point CUDA_HOME at a CUDA {cuda} toolkit; `lockgen create` puts one beside {compilers[0]}"
    if nvcc is None:
        if compilers:
            yield Problem.plain(
                Code.TOOLKIT_MISMATCH, f"{subject}, and there is no nvcc here.", "warning", compilers[0], fix
            )
        return
    path, version = nvcc
    if version.release[:2] == cuda.release[:2]:
        return
    fact = f"nvcc ({path}) is CUDA {version}, but {torch} was built with CUDA {cuda}"
    if version.major == cuda.major:
        message = f"{fact}. Compiling across minors mostly works; a few packages refuse it."
        yield Problem.plain(Code.TOOLKIT_MISMATCH, message, "warning", next(iter(compilers), None), fix)
    elif compilers:
        yield Problem.plain(
            Code.TOOLKIT_MISMATCH, f"{fact}. {subject}, and will fail with it.", "error", compilers[0], fix
        )
    else:
        yield Problem.plain(
            Code.TOOLKIT_MISMATCH, f"{fact}. Compiling an extension here would fail.", "warning", fix=fix
        )
