"""The one rule set: every command hands a stack and a target to `audit`, and the solver asks its parts."""

from collections.abc import Iterator
from dataclasses import replace

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.accelerator import CPU
from lockgen.model.build import TORCH, Build
from lockgen.model.causes.rocm import ForOtherMaker
from lockgen.model.causes.rules import CannotUseGpus, NoBinaryForTorch, NoTorch
from lockgen.model.machine import Machine
from lockgen.model.problem import Code, Problem, errors_in, gravest_first
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.bounds import broken_bounds
from lockgen.rules.compat import compat_problems
from lockgen.rules.fixes import candidate_fixes
from lockgen.rules.imports import import_problems
from lockgen.rules.kernels import is_disproved, kernel_problems
from lockgen.rules.layout import layout_problems
from lockgen.rules.left_out import left_out_problems
from lockgen.rules.libraries import library_problems
from lockgen.rules.link import link_problems
from lockgen.rules.nvcc import installed_nvcc
from lockgen.rules.overlaps import overlap_problems
from lockgen.rules.pair import audit_pair
from lockgen.rules.rocm_fixes import kept_on_rocm
from lockgen.rules.single import audit_build

__all__ = ["audit", "audit_build", "audit_pair"]
_FOLLOW_FROM_A_BREAK = (Code.CUDA_RUNTIME, Code.UNMET_REQUIREMENT)


def audit(stack: Stack, target: Target, catalogue: Catalogue, machine: Machine | None = None) -> list[Problem]:
    """Errors first. Fixes are looked up here, since that is too slow for the solver's inner loop."""
    found = machine or Machine()
    problems = [problem for build in stack.values() for problem in _problems_of(build, stack.torch, target, catalogue)]
    problems = [each for each in problems if not (is_disproved(each, stack, catalogue, found) or _is_spare(each))]
    # Where a package or its torch cannot use the GPU at all, what its kernels lack says nothing new.
    unusable = {each.package for each in errors_in(problems) if each.code in (Code.GPU_ARCH, Code.DRIVER)}
    if TORCH not in unusable:
        problems += (each for each in kernel_problems(stack, target, catalogue, found) if each.package not in unusable)
    problems += [*compat_problems(stack, target, catalogue, found), *broken_bounds(stack, catalogue)]
    problems += import_problems(stack, target, list(problems))
    problems = [replace(each, fixes=candidate_fixes(each, stack, target, catalogue, found)) for each in problems]
    # A package that is built for another torch also lacks its libraries and requirements: that is one fault.
    broken = {each.package for each in errors_in(problems)} - {TORCH}
    further = [*library_problems(stack, target, catalogue, machine), *overlap_problems(stack, target, catalogue)]
    further += left_out_problems(stack, catalogue)
    further += _machine_problems(stack, target, catalogue, machine) if machine else ()
    problems += (each for each in further if not (each.package in broken and each.code in _FOLLOW_FROM_A_BREAK))
    kept = (replace(each, fixes=kept_on_rocm(each.fixes, stack.torch, target, catalogue)) for each in problems)
    return gravest_first(kept)


def _is_spare(problem: Problem) -> bool:
    """A package with one optional binary for each torch, which came only as another's dependency. That one allows
    this torch, so it does without."""
    if not isinstance(problem.cause, NoBinaryForTorch) or not (libraries := problem.cause.extension.libraries):
        return False
    return libraries.request is not None and libraries.request.name != problem.package


def _machine_problems(stack: Stack, target: Target, catalogue: Catalogue, machine: Machine) -> Iterator[Problem]:
    if (torch := stack.torch) and torch.torch and torch.torch.accelerator == CPU and machine.gpus and not target.gpus:
        yield Problem.of(Code.GPU_ARCH, CannotUseGpus(torch.torch, machine.gpus), torch, severity="warning")
    yield from layout_problems(stack, target, machine)
    yield from installed_nvcc(machine.nvcc, stack, catalogue)


def _problems_of(build: Build, torch: Build | None, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    # Beside a torch, either that torch or the pair of them is the fault.
    yield from (e for e in audit_build(build, target, catalogue) if not (torch and isinstance(e.cause, ForOtherMaker)))
    if torch is not None and build.depends_on_torch_build:
        yield from audit_pair(build, torch, target, catalogue)
    elif torch is not None:
        yield from link_problems(build, torch, target)
    elif build.built_for is not None:
        yield Problem.of(Code.TORCH_MISSING, NoTorch(build), build, severity="warning")
