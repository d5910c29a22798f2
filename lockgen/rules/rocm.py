"""Rules that keep CUDA and ROCm apart, and those for AMD's GPUs."""

from collections.abc import Iterator

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.accelerator import Accelerator, Cuda, Rocm
from lockgen.model.build import Build, TorchBuild
from lockgen.model.causes.rocm import CudaOnlySource, DoubtfulGfx, ForOtherMaker, OtherKernels
from lockgen.model.causes.rules import OtherAccelerator
from lockgen.model.errors import BadInput
from lockgen.model.needs import Binary
from lockgen.model.problem import Code, Problem
from lockgen.model.symbols import CUDA_BACKEND, HIP_BACKEND
from lockgen.model.target import Gpu, Target


def is_rocm(build: Build | None) -> bool:
    facts = (build.torch or build.built_for) if build else None
    return facts is not None and isinstance(facts.accelerator, Rocm)


def wants_rocm(target: Target, torch: Build | None) -> bool:
    """Where no GPU is stated, a ROCm torch tells whose it is."""
    return target.is_amd or (not target.gpus and is_rocm(torch))


def require_stated_gpu(torch: Build | None, target: Target) -> None:
    """Before a stack is solved again: with no GPU stated, a CUDA torch would take its ROCm one's place."""
    if is_rocm(torch) and target.gpus is None:
        raise BadInput(f"this installs {torch}, which is for AMD's GPUs", fix="name yours, as with --gpu MI300X")


def other_backend(extension: Build, torch: Build) -> Problem | None:
    """A CUDA binary on a ROCm torch, or the reverse. What its binaries link goes before any label."""
    facts, declared = torch.torch, extension.built_for and extension.built_for.accelerator
    if facts is None or not isinstance(facts.accelerator, Cuda | Rocm):
        return None
    on_rocm = isinstance(facts.accelerator, Rocm)
    is_foreign = isinstance(declared, Cuda if on_rocm else Rocm)
    choices = extension.needs.torch_choices if extension.needs and extension.needs.links_torch else []
    if not (is_foreign or any(all(_links_foreign(each, facts) for each in choice) for choice in choices)):
        return None
    needed: tuple[Accelerator, ...] = (declared,) if declared and is_foreign else () if on_rocm else (Rocm(),)
    return Problem.of(Code.CUDA_RUNTIME, OtherAccelerator(extension, needed, facts), extension, torch)


def _links_foreign(binary: Binary, torch: TorchBuild) -> bool:
    return any(map((CUDA_BACKEND if isinstance(torch.accelerator, Rocm) else HIP_BACKEND).match, binary.libraries))


def rocm_problems(build: Build, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    if target.gpus and target.is_amd and build.built_for and build.built_for.cuda and not build.compiled:
        row = catalogue.package(build.name, build.version)
        if not (row and row.binary_optional):
            yield Problem.of(Code.CUDA_RUNTIME, ForOtherMaker(build, target.gpus), build)
    if not is_rocm(build):
        return
    if doubted := doubted_gpus(build, target, catalogue):
        yield Problem.of(Code.GPU_ARCH, DoubtfulGfx(build, doubted), build, severity="warning")
    row = catalogue.package(build.name, build.version) if build.compiled else None
    if not (recipe := row and row.build):
        return
    others = tuple(gpu for gpu in target.gpus or () if recipe.rocm_archs and gpu.arch not in recipe.rocm_archs)
    if others and recipe.rocm_elsewhere:
        cause = OtherKernels(build, others, recipe.rocm_archs or (), recipe.rocm_elsewhere)
        yield Problem.of(Code.GPU_ARCH, cause, build, severity="warning")
    # A checkout may be a fork that has been ported.
    if recipe.rocm is False:
        is_release = build.artifact is None or build.artifact.is_download
        yield Problem.of(Code.UNBUILDABLE, CudaOnlySource(build), build, severity="error" if is_release else "warning")


def doubted_gpus(torch: Build, target: Target, catalogue: Catalogue) -> tuple[Gpu, ...]:
    """Those that the sources for this ROCm torch disagree on; or, where it is unlisted, that no listed one serves."""
    if not (torch.torch and target.is_amd and is_rocm(torch)):
        return ()
    if torch.gpu_archs is None:
        served = catalogue.torches.amd_archs
        return tuple(gpu for gpu in target.gpus or () if gpu.arch not in served and not torch.is_from_image)
    label = torch.version.local or (torch.artifact and torch.artifact.variant) or ""
    row = catalogue.torches.variant(torch.torch.version, label, target.platform)
    return tuple(gpu for gpu in target.gpus or () if row and gpu.arch in row.doubtful_archs)
