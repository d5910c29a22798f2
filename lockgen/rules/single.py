"""Rules for one build on the target machine."""

from collections.abc import Iterator

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.hardware import meets_floor
from lockgen.model.accelerator import Cuda, Rocm
from lockgen.model.build import Build
from lockgen.model.causes import rules as causes
from lockgen.model.causes.targets import OtherProcessor
from lockgen.model.finding import Severity
from lockgen.model.origin import FROM_DEFAULT_INDEX
from lockgen.model.problem import Code, Problem
from lockgen.model.target import Target
from lockgen.rules.nvcc import nvcc_problem
from lockgen.rules.rocm import doubted_gpus, rocm_problems


def audit_build(build: Build, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    for rule in (_torch_on_gpus, _kernels, _driver, _glibc, _processor, _source_build, rocm_problems, _doubts):
        yield from rule(build, target, catalogue)


def _torch_on_gpus(build: Build, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    torch, hardware = build.torch, catalogue.hardware
    if not (torch and torch.accelerator and target.gpus):
        return
    if not _is_for_maker(build, target):
        yield Problem.of(Code.GPU_ARCH, causes.CannotUseGpus(torch, target.gpus), build)
    elif (
        torch.cuda
        and build.gpu_archs is None
        and (gpus := [g for g in target.gpus if not hardware.supports(torch.cuda, g.arch)])
    ):
        # A vendor's build may hold PTX for the driver to compile; the catalogue does not know.
        doubtful = torch.kind == "vendor" and not any(gpu.is_older_than(81) for gpu in gpus)
        cause = causes.CudaLacksGpus(torch, tuple(gpus), doubtful)
        yield Problem.of(Code.GPU_ARCH, cause, build, severity="warning" if doubtful else "error")


def _is_for_maker(build: Build, target: Target) -> bool:
    facts = build.torch or build.built_for
    return not (facts and facts.accelerator) or isinstance(facts.accelerator, Rocm if target.is_amd else Cuda)


def _kernels(build: Build, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    if not (target.gpus and _is_for_maker(build, target)):
        return
    # An image holds much that its user never imports.
    severity: Severity = "warning" if build.is_from_image and not build.torch else "error"
    row, facts, archs = catalogue.package(build.name, build.version), build.torch or build.built_for, build.gpu_archs
    if row and row.min_gpu_arch and (old := tuple(gpu for gpu in target.gpus if gpu.is_older_than(row.min_gpu_arch))):
        yield Problem.of(Code.GPU_ARCH, causes.OldGpus(build, old, row.min_gpu_arch), build, severity=severity)
    elif archs is not None:
        cuda = facts.cuda if facts else None
        gpus = [gpu for gpu in target.gpus if gpu not in doubted_gpus(build, target, catalogue)]
        if unserved := tuple(g for g in gpus if catalogue.hardware.code_for(g.arch, archs, cuda) is None):
            yield Problem.of(Code.GPU_ARCH, causes.NoKernels(build, unserved, cuda), build, severity=severity)


def _driver(build: Build, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    if build.torch and build.torch.cuda and target.driver and (driver := catalogue.driver(target)):
        floor = catalogue.hardware.driver_floor(build.torch.cuda)
        if floor and not meets_floor(driver, floor):
            yield Problem.of(Code.DRIVER, causes.OldDriver(build.torch, floor, target.driver), build)


def _glibc(build: Build, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    if build.glibc and target.glibc and build.glibc > target.glibc:
        yield Problem.of(Code.GLIBC, causes.OldGlibc(build, target.glibc), build)


def _processor(build: Build, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    """A warning, since the GPU may only stand for its architecture."""
    for gpu in target.gpus or () if build.torch else ():
        if (only := catalogue.hardware.platform_of(gpu)) and only != target.platform:
            yield Problem.of(Code.PLATFORM, OtherProcessor(gpu, only, target.platform), build, severity="warning")


def _source_build(build: Build, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    row = catalogue.package(build.name, build.version) if build.compiled else None
    if not (row and (recipe := row.build) and build.built_for and (torch := build.built_for.torch)):
        return
    # A checkout may have fixed what its version number suggests.
    is_release, cuda = build.origin in (None, FROM_DEFAULT_INDEX), build.built_for.cuda
    if recipe.min_torch and Version(torch.base_version) < recipe.min_torch:
        supported = SpecifierSet(f">={recipe.min_torch}")
        yield Problem.of(Code.TORCH_MISMATCH, causes.WillNotCompile(build, torch, supported), build)
    if recipe.torch and not recipe.torch.contains(torch.base_version):
        cause = causes.WillNotCompile(build, torch, recipe.torch, recipe.torch_reason)
        yield Problem.of(Code.TORCH_MISMATCH, cause, build, severity="error" if is_release else "warning")
    if problem := nvcc_problem(build, cuda, None, recipe.min_nvcc):
        yield problem
    if not recipe.sdist_compiles and is_release:
        yield Problem.of(Code.UNBUILDABLE, causes.IncompleteSdist(build), build)


def _doubts(build: Build, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    row = catalogue.package(build.name, build.version)
    if row and row.unrelated_on_index and build.origin == FROM_DEFAULT_INDEX:
        # What is installed with no record of its source may be the real one.
        severity: Severity = "error" if build.filename else "warning"
        yield Problem.of(Code.WRONG_PACKAGE, causes.UnrelatedProject(build, row.note), build, severity=severity)
    if build.torch and not build.torch.catalogued:
        yield Problem.of(Code.UNCATALOGUED_TORCH, causes.UncataloguedTorch(build.torch), build, severity="warning")
    for path, reason in build.needs.unreadable if build.needs else ():
        cause = causes.UnreadableBinary(build, path, reason)
        yield Problem(Code.UNREADABLE_BINARY, cause, "warning", build.name, file=path, related=(build,))
