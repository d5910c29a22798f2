"""Rules for an extension beside a torch. The solver calls these often and reads only up to the first error."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.labels import label_in, read_label
from lockgen.model.accelerator import CPU
from lockgen.model.build import Build, BuiltFor, TorchBuild
from lockgen.model.causes.rules import OtherAbi, OtherAccelerator, OtherTorch, RunsWithoutKernels, UnknownTorch
from lockgen.model.linking import is_linked
from lockgen.model.problem import Code, Problem
from lockgen.model.target import Target
from lockgen.model.versions import is_snapshot, same_snapshot
from lockgen.rules.link import link_problems
from lockgen.rules.picks import pick_problem, skipped_binary
from lockgen.rules.rocm import other_backend


def audit_pair(extension: Build, torch: Build, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    for problem in _incompatibilities(extension, torch, target, catalogue):
        row = catalogue.package(extension.name, extension.version)
        if problem.severity == "error" and row and row.binary_optional:
            cause = RunsWithoutKernels(extension, problem.cause)
            yield replace(problem, code=Code.NO_BINARY_FOR_TORCH, cause=cause, severity="warning")
            return
        yield problem


def _incompatibilities(extension: Build, torch: Build, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    built_for, build = extension.built_for, torch.torch
    if unpicked := pick_problem(extension, torch, target) or skipped_binary(extension, torch, target, catalogue):
        yield unpicked
        return
    if built_for is None or build is None:
        return
    # No other release of torch would help, and the symbols that it lacks would only mislead.
    if foreign := other_backend(extension, torch):
        yield foreign
        return
    # A missing symbol is proof, so it speaks in place of what is only declared.
    proven, idle = set(), False
    for problem in link_problems(extension, torch, target):
        if problem.severity == "error":
            proven.add(problem.code)
        idle = idle or problem.code == Code.NO_BINARY_FOR_TORCH
        yield problem
    if not proven:
        if not _is_for(extension, built_for, torch, build):
            yield Problem.of(Code.TORCH_MISMATCH, OtherTorch(extension, built_for, build), extension, torch)
        elif None not in (built_for.cxx11_abi, build.cxx11_abi) and built_for.cxx11_abi != build.cxx11_abi:
            mislabelled = read_label(label_in(extension.filename or "")).cxx11_abi is build.cxx11_abi
            yield Problem.of(Code.CXX11_ABI, OtherAbi(extension, build, mislabelled), extension, torch)
    if Code.CUDA_RUNTIME not in proven and _lacks_runtime(extension, built_for, build, catalogue):
        needed = (built_for.accelerator,) if built_for.accelerator else ()
        yield Problem.of(Code.CUDA_RUNTIME, OtherAccelerator(extension, needed, build), extension, torch)
    if not (proven or idle or built_for.torch or built_for.torch_range or is_linked(extension, torch)):
        yield Problem.of(Code.UNVERIFIED, UnknownTorch(extension, build), extension, torch, severity="warning")


def _is_for(extension: Build, built_for: BuiltFor, torch: Build, build: TorchBuild) -> bool:
    """True also where nothing says which torch it was built for."""
    wanted, version = built_for.torch, build.version
    if any(_is_reported(reported, build) for reported in built_for.works_on):
        return True
    if wanted is None:
        if built_for.torch_range is None or _within(built_for.torch_range, version):
            return True
        # A snapshot sorts below its release, though it may have all that the release has.
        return _within(built_for.torch_range, Version(version.base_version)) and is_linked(extension, torch)
    if wanted.release[:2] != version.release[:2]:
        return False
    if build.kind in ("release", "conda") and not is_snapshot(wanted):
        return True
    made_there = is_snapshot(wanted) or extension.compiled or extension.is_from_image
    return (made_there and same_snapshot(wanted, version)) or is_linked(extension, torch)


def _is_reported(reported: Version, torch: TorchBuild) -> bool:
    if is_snapshot(reported):
        return same_snapshot(reported, torch.version)
    return torch.kind == "release" and reported.release[:2] == torch.version.release[:2]


@lru_cache(maxsize=4096)
def _within(versions: str, version: Version) -> bool:
    return SpecifierSet(versions).contains(version, prereleases=True)


def _lacks_runtime(extension: Build, built_for: BuiltFor, torch: TorchBuild, catalogue: Catalogue) -> bool:
    if built_for.cuda and torch.cuda:
        return built_for.cuda.major != torch.cuda.major
    if built_for.accelerator and torch.accelerator:
        return type(built_for.accelerator) is not type(torch.accelerator)
    row = catalogue.package(extension.name, extension.version) if extension.compiled else None
    return torch.accelerator == CPU and bool(row and row.build and row.build.min_nvcc)
