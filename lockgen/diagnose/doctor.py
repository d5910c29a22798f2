"""Diagnoses an installed environment, whoever made it."""

from dataclasses import dataclass
from pathlib import Path

from lockgen.formats.lock_format import build_from_table
from lockgen.model.accelerator import CPU
from lockgen.model.errors import Undecided, Unreachable
from lockgen.model.platform import Platform
from lockgen.model.problem import Problem
from lockgen.model.report import Report
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.audit import audit
from lockgen.rules.compat import with_loaded_compat
from lockgen.rules.rocm import is_rocm
from lockgen.scan.imports.environment import InstalledCode
from lockgen.scan.installed import Environment, active_prefix, read_environment
from lockgen.scan.libraries.installed import installed_libraries
from lockgen.scan.machine import TargetHints, local_glibc, local_gpus, local_platform
from lockgen.scan.stack import environment_stack
from lockgen.scan.survey import survey
from lockgen.session import Session


@dataclass(frozen=True)
class Diagnosis:
    report: Report
    installed: InstalledCode
    """The environment's stack, and this machine as the target that was checked."""


def doctor(session: Session, prefix: Path | None = None, *, import_check: bool = True) -> Report:
    """By default, of the active environment."""
    return examine(session, read_environment(prefix or active_prefix()), import_check=import_check).report


def examine(
    session: Session, environment: Environment, *, import_check: bool = True, offline: bool = False
) -> Diagnosis:
    """The index is asked only which releases have a name that is missing, and need not answer."""
    glibc, no_gpu = local_glibc(), "no GPU was detected"
    stack = environment_stack(session, environment, build_from_table)
    try:
        here = local_gpus(session.catalogue, amd_first=is_rocm(stack.torch))
    except Undecided as error:
        here, no_gpu = TargetHints(), str(error.problems[0].cause)
    # That a GPU is there does not mean that an environment with a CPU-only torch is meant to use it.
    is_for_cpu = stack.torch and stack.torch.torch and stack.torch.torch.accelerator == CPU
    gpus = None if is_for_cpu else here.gpus
    target = Target(environment.python_version, local_platform() or Platform.LINUX_64, glibc, here.driver, gpus)
    stack = installed_libraries(environment, stack, target.platform, session.catalogue, runs_here=True)
    machine = survey(environment, stack, here, session.catalogue)
    target = with_loaded_compat(target, session.catalogue, machine)
    installed = InstalledCode(session, environment, stack, target)
    assumptions = [] if machine.gpus else [f"Skipped the GPU and driver checks: {no_gpu}."]
    try:
        stack = installed.read(offline=offline) if import_check else stack
    except Unreachable as error:
        stack = installed.read(offline=True)
        assumptions.append(f"Did not look up which releases have the missing names: {error.problems[0].cause}.")
    problems = audit(stack, target, session.catalogue, machine)
    data = {
        "environment": {"prefix": str(environment.prefix), "kind": environment.kind, "python": str(target.python)},
        "machine": {
            "driver": target.driver and str(target.driver),
            "gpus": [str(gpu) for gpu in machine.gpus],
            "glibc": glibc and str(glibc),
            "nvcc": machine.nvcc and str(machine.nvcc.version),
        },
        "verdicts": _verdicts(stack, problems),
    }
    return Diagnosis(Report(tuple(problems), stack, tuple(assumptions), data=data, style="pip"), installed)


def _verdicts(stack: Stack, problems: list[Problem]) -> dict[str, str]:
    """For torch and each extension: its gravest problem, or "ok"."""
    builds = [*filter(None, [stack.torch]), *stack.extensions]
    gravest = {problem.package: problem.severity for problem in reversed(problems) if problem.severity != "note"}
    return {build.name: gravest.get(build.name, "ok") for build in builds}
