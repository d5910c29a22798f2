"""Whether the target's GPUs and driver can run a build's kernels: its machine code, its PTX, or what it compiles."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import Build
from lockgen.model.causes import gpu as causes
from lockgen.model.causes.rules import CudaLacksGpus, NoKernels
from lockgen.model.finding import Severity
from lockgen.model.gpu_code import Fatbin, GpuCode, Kernels
from lockgen.model.machine import Machine
from lockgen.model.origin import FROM_DEFAULT_INDEX
from lockgen.model.platform import Platform
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.model.target import Gpu, Target


def kernel_problems(stack: Stack, target: Target, catalogue: Catalogue, machine: Machine) -> Iterator[Problem]:
    """By the binaries where they have been read, and otherwise by the catalogue."""
    devices = _Devices(target.gpus or (), catalogue, catalogue.driver(target), stack.cuda)
    for build in stack.values() if target.gpus and not target.is_amd else ():
        if kernels := machine.kernels.get(build.name):
            yield from _as_read(build, kernels, devices)
        elif target.platform == Platform.LINUX_64:
            yield from _listed_ptx(build, devices)
        yield from _run_time_compiler(build, devices, machine.ptxas.get(build.name))


def is_disproved(problem: Problem, stack: Stack, catalogue: Catalogue, machine: Machine) -> bool:
    """The catalogue knows of no code for a GPU, but this copy has every kernel for it."""
    kernels = machine.kernels.get(problem.package or "")
    if not (kernels and isinstance(problem.cause, NoKernels | CudaLacksGpus)):
        return False
    devices = _Devices(problem.cause.gpus, catalogue, None, stack.cuda)
    return all(devices.loaded(fatbin, gpu) for fatbin in _fatbins(kernels) for gpu in devices.gpus)


@dataclass(frozen=True)
class _Devices:
    gpus: tuple[Gpu, ...]
    catalogue: Catalogue
    driver: Version | None
    cuda: Version | None

    def loaded(self, fatbin: Fatbin, gpu: Gpu) -> GpuCode | None:
        """The driver takes machine code if it can, and else the PTX for the nearest architecture."""
        fitting = (code for code in fatbin if self.catalogue.hardware.loads(code, gpu.arch, self.cuda))
        return max(fitting, key=lambda code: (code.ptx is None, code.arch), default=None)

    def rejects(self, isa: Version | None) -> bool:
        toolkit = self.catalogue.hardware.toolkit_of_ptx(isa) if isa else None
        # PTX goes by the driver's branch, and a branch's first release may be older than the toolkit's own.
        return bool(self.driver and toolkit and toolkit.driver and self.driver.major < toolkit.driver.major)

    def rejected(self, group: Mapping[str, frozenset[Fatbin]], gpu: Gpu) -> dict[str, Version]:
        """The libraries with PTX that is too new, and its ISA. Nothing if one of these alternatives will do."""
        found = {}
        for path, fatbins in group.items():
            codes = [code for fatbin in fatbins if (code := self.loaded(fatbin, gpu))]
            if too_new := [code.ptx for code in codes if code.ptx and self.rejects(code.ptx)]:
                found[path] = max(too_new)
            elif codes:
                return {}
        return found


def _as_read(build: Build, kernels: Kernels, devices: _Devices) -> Iterator[Problem]:
    """Many packages have some kernels for only some GPUs, so only a GPU with none at all counts as left out."""
    fatbins, row = _fatbins(kernels), devices.catalogue.package(build.name, build.version)
    held = frozenset[GpuCode]().union(*fatbins)
    loaded = {gpu: [code for fatbin in fatbins if (code := devices.loaded(fatbin, gpu))] for gpu in devices.gpus}
    is_optional = row is not None and row.binary_optional
    is_needed = (build.torch or build.built_for) and not is_optional
    # Code for single architectures alone is a fast path, which a package takes only where it can.
    is_special = all(code.scope for code in held) and not (row and row.links_torch)
    severity: Severity = "error" if is_needed and not is_special else "warning"
    if not is_optional and (unserved := tuple(gpu for gpu, codes in loaded.items() if not codes)):
        yield Problem.of(Code.GPU_ARCH, causes.NoCodeForGpus(build, unserved, held), build, severity=severity)
    rejected = {gpu: files for gpu in devices.gpus if (files := _rejected(kernels, gpu, devices))}
    if rejected:
        in_part = not any(all(devices.rejects(code.ptx) for code in loaded[gpu]) for gpu in rejected)
        isas = {path: isa for files in rejected.values() for path, isa in files.items()}
        cause = _new_ptx(build, tuple(rejected), max(isas.values()), devices, in_part=in_part, files=tuple(isas))
        yield Problem.of(Code.DRIVER, cause, build, severity="warning" if in_part else severity)


def _rejected(kernels: Kernels, gpu: Gpu, devices: _Devices) -> dict[str, Version]:
    return {path: isa for group in kernels for path, isa in devices.rejected(group, gpu).items()}


def _fatbins(kernels: Kernels) -> set[Fatbin]:
    return {fatbin for group in kernels for fatbins in group.values() for fatbin in fatbins}


def _listed_ptx(build: Build, devices: _Devices) -> Iterator[Problem]:
    row = devices.catalogue.package(build.name, build.version)
    gpus = tuple(gpu for gpu in devices.gpus if row and gpu.arch in row.ptx_archs)
    if gpus and row and row.ptx and _is_official(build) and devices.rejects(row.ptx):
        yield Problem.of(Code.DRIVER, _new_ptx(build, gpus, row.ptx, devices, in_part=True), build, severity="warning")


def _new_ptx(
    build: Build, gpus: tuple[Gpu, ...], isa: Version, devices: _Devices, *, in_part: bool, files: tuple[str, ...] = ()
) -> causes.NewPtx:
    toolkit = devices.catalogue.hardware.toolkit_of_ptx(isa)
    assert toolkit and toolkit.driver and devices.driver
    branch = Version(str(toolkit.driver.major))
    return causes.NewPtx(build, gpus, toolkit.version, branch, devices.driver, in_part, files)


def _run_time_compiler(build: Build, devices: _Devices, chosen: Version | None) -> Iterator[Problem]:
    """A warning, since much that installs such a package never calls it."""
    row, hardware = devices.catalogue.package(build.name, build.version), devices.catalogue.hardware
    if not (row and row.ptxas and _is_official(build)):
        return
    ptxas = chosen or row.ptxas
    firsts = {gpu: first for gpu in devices.gpus if (first := hardware.first_cuda(gpu.arch)) and ptxas < first}
    if broken := tuple(gpu for gpu in devices.gpus if gpu.arch in row.broken_archs):
        yield Problem.of(Code.GPU_ARCH, causes.CompilerLacksGpus(build, broken), build, severity="warning")
    elif firsts:
        cause = causes.OldPtxas(build, tuple(firsts), ptxas, max(firsts.values()), row.ptxas_variable)
        yield Problem.of(Code.GPU_ARCH, cause, build, severity="warning")


def _is_official(build: Build) -> bool:
    return build.origin in (None, FROM_DEFAULT_INDEX) and not (build.compiled or build.version.local)
