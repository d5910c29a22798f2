"""Diagnoses an installed environment, whoever made it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from lockgen.diagnose.layout import layout_problems
from lockgen.diagnose.libraries import library_problems
from lockgen.model.accelerator import CPU
from lockgen.model.machine import Nvcc
from lockgen.model.platform import Platform
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.report import Report
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.audit import audit
from lockgen.rules.nvcc import installed_nvcc
from lockgen.scan.installed import Environment, active_prefix, read_environment
from lockgen.scan.loader import Loader
from lockgen.scan.machine import find_nvcc, local_glibc, local_nvidia, local_platform
from lockgen.scan.stack import environment_stack
from lockgen.session import Session

_ORDER = ("error", "warning", "note")


def doctor(session: Session, prefix: Path | None = None) -> Report:
    """By default, of the active environment."""
    return examine(session, read_environment(prefix or active_prefix()))[0]


def examine(session: Session, environment: Environment) -> tuple[Report, Target]:
    """Needs no network. Also returns this machine, as the target that was judged."""
    nvidia = local_nvidia(session.catalogue)
    platform = local_platform() or Platform.LINUX_64
    machine = Target(environment.python_version, platform, local_glibc(), nvidia.driver, nvidia.gpus or None)
    stack = environment_stack(session, environment)
    torch = stack.torch

    target, problems = machine, []
    if torch and torch.torch and torch.torch.accelerator == CPU and machine.gpus:
        # That a GPU is there does not mean that this environment is meant to use it.
        target = replace(machine, gpus=None)
        message = f"This {torch} is a CPU-only build, so it leaves the {machine.gpus[0]} idle."
        problems.append(
            Problem.plain(Code.GPU_ARCH, message, "warning", torch.name, "if it should not: use a CUDA build of torch")
        )
    problems += audit(stack, target, session.catalogue)

    # These tell of one break in other words, so they speak only of packages that the rules found sound.
    broken = {problem.package for problem in errors_in(problems) if problem.package != "torch"}
    nvcc = find_nvcc(environment.prefix) if torch else None
    further = [*library_problems(Loader(environment), stack), *layout_problems(environment, stack, target)]
    problems += [f for f in further if f.package not in broken or f.code not in ("cuda-runtime", "unmet-requirement")]
    problems += installed_nvcc(nvcc, stack, session.catalogue)

    assumptions = () if machine.gpus else ("No NVIDIA GPU was found here, so the GPU and the driver are not judged.",)
    problems.sort(key=lambda problem: _ORDER.index(problem.severity))
    data = _facts(environment, machine, nvcc) | {"verdicts": _verdicts(stack, problems)}
    return Report(tuple(problems), stack, assumptions, data=data, style="pip"), target


def _facts(environment: Environment, machine: Target, nvcc: Nvcc | None) -> dict[str, Any]:
    return {
        "environment": {"prefix": str(environment.prefix), "kind": environment.kind, "python": str(machine.python)},
        "machine": {
            "driver": machine.driver and str(machine.driver),
            "gpus": [str(gpu) for gpu in machine.gpus or ()],
            "glibc": machine.glibc and str(machine.glibc),
            "nvcc": nvcc and str(nvcc.version),
        },
    }


def _verdicts(stack: Stack, problems: list[Problem]) -> dict[str, str]:
    """For torch and each extension: its gravest problem, or "ok"."""
    builds = [*filter(None, [stack.torch]), *stack.extensions]
    gravest = {problem.package: problem.severity for problem in reversed(problems) if problem.severity != "note"}
    return {build.name: gravest.get(build.name, "ok") for build in builds}
