"""The fixes for kernels that the target cannot run."""

from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.schema import Name
from lockgen.model.build import TORCH, Build
from lockgen.model.causes import gpu as causes
from lockgen.model.fixes import Advice, Fix, Rebuild, Require
from lockgen.model.machine import Machine
from lockgen.model.problem import errors_in
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.compat import driver_fixes
from lockgen.rules.kernels import kernel_problems
from lockgen.rules.single import audit_build


def kernel_fixes(
    cause: causes.KernelCause, stack: Stack, target: Target, catalogue: Catalogue, machine: Machine
) -> Iterator[Fix]:
    match cause:
        case causes.NewPtx(needed=needed):
            yield from driver_fixes(needed, target, catalogue, machine)
        case causes.NoCodeForGpus(build) if stack.torch:
            yield from _compiled(build, stack.torch, target, catalogue)
        case causes.OldPtxas(build) | causes.CompilerLacksGpus(build):
            if stack.torch and not stack.torch.is_from_image:
                yield from _newer_torch(build.name, stack.torch, target, catalogue)
            if isinstance(cause, causes.OldPtxas) and cause.variable:
                yield Advice(f"export {cause.variable}=/usr/local/cuda/bin/ptxas   # of CUDA {cause.needed} or newer")


def _compiled(build: Build, torch: Build, target: Target, catalogue: Catalogue) -> Iterator[Fix]:
    """A wheel is no fix: the catalogue does not know that another has more than this one."""
    row, version = catalogue.package(build.name, build.version), Version(build.version.public)
    if row and row.build and not row.unrelated_on_index:
        compiled = catalogue.describe_compiled(build.name, version, torch, target)
        if not errors_in(audit_build(compiled, target, catalogue)):
            env = catalogue.build_env(build.name, version, (gpu.arch for gpu in target.gpus or ()), ())
            yield Rebuild(Requirement(f"{build.name}=={version}"), env)


def _newer_torch(name: str, torch: Build, target: Target, catalogue: Catalogue) -> Iterator[Fix]:
    """The first that pins a release of that compiler with nothing wrong."""
    for row in catalogue.torches.releases.values():
        pin = row.pins.get(Name(name)) if row.version > torch.version else None
        if pin and not any(kernel_problems(Stack([Build(name, pin)]), target, catalogue, Machine())):
            yield Require.of(f"{TORCH}>={row.version}")
            return
