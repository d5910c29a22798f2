"""Rules for an extension beside a torch. The solver calls these often and reads only up to the first error."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.facts.catalogue import Catalogue
from lockgen.facts.labels import label_in, read_label
from lockgen.facts.torches import is_snapshot, same_snapshot
from lockgen.model.accelerator import CPU
from lockgen.model.build import Build, BuiltFor, TorchBuild
from lockgen.model.finding import Finding
from lockgen.model.target import Target
from lockgen.rules.link import is_linked, link_findings

_ABI_NAMES = {True: "the C++11 ABI", False: "the old C++ ABI"}


def audit_pair(extension: Build, torch: Build, target: Target, catalogue: Catalogue) -> Iterator[Finding]:
    for finding in _misfits(extension, torch, target, catalogue):
        row = catalogue.package(extension.name, extension.version)
        if finding.severity == "error" and row and row.binary_optional:
            message = f"{extension.name} runs, but without its compiled kernels: {finding.message}"
            yield replace(finding, code="no-binary-for-torch", severity="warning", message=message, detail=())
            return
        yield finding


def _misfits(extension: Build, torch: Build, target: Target, catalogue: Catalogue) -> Iterator[Finding]:
    built_for, build = extension.built_for, torch.torch
    if built_for is None or build is None:
        return
    # A missing symbol is proof, so it speaks in place of what is only declared.
    proven, idle = set(), False
    if extension.needs is not None:
        for finding in link_findings(extension, torch, target):
            if finding.severity == "error":
                proven.add(finding.code)
            idle = idle or finding.code == "no-binary-for-torch"
            yield finding
    if not proven:
        if why := _torch_misfit(extension, built_for, torch, build):
            yield Finding("torch-mismatch", why, package=extension.name, fix=_torch_fix(extension, built_for, build))
        elif None not in (built_for.cxx11_abi, build.cxx11_abi) and built_for.cxx11_abi != build.cxx11_abi:
            yield _abi_finding(extension, built_for, build)
    if "cuda-runtime" not in proven:
        yield from _cuda_runtime(extension, built_for, build, catalogue)
    if not (proven or idle or built_for.torch or built_for.torch_range or is_linked(extension, torch)):
        yield Finding(
            "unverified",
            f"{extension} links torch, but which torch it was built for is unknown, so it may not load on {build}.",
            severity="warning",
            package=extension.name,
            fix="once it is installed: lockgen doctor",
        )


def _torch_misfit(extension: Build, built_for: BuiltFor, torch: Build, build: TorchBuild) -> str | None:
    wanted, version = built_for.torch, build.version
    if built_for.works_on and any(_is_reported(reported, build) for reported in built_for.works_on):
        return None
    if wanted is None:
        if built_for.torch_range is None or _within(built_for.torch_range, version):
            return None
        # A snapshot sorts below its release, though it may have all that the release has.
        if _within(built_for.torch_range, Version(version.base_version)) and is_linked(extension, torch):
            return None
        return f"{extension} needs torch{built_for.torch_range}, so it is unsupported on {build}."
    if wanted.release[:2] != version.release[:2]:
        return (
            f"{extension} was built for torch {wanted}. It is unsupported on {build}: the ABI changes with each minor."
        )
    is_release = build.kind in ("release", "conda")
    if is_release and not is_snapshot(wanted):
        return None
    made_there = is_snapshot(wanted) or extension.compiled or extension.is_from_image
    if (made_there and same_snapshot(wanted, version)) or is_linked(extension, torch):
        return None
    if is_snapshot(wanted):
        kind = "nightly" if wanted.dev is not None else "vendor's"
        return f"{extension} was built on the {kind} torch {wanted}. It is unsupported on {build}, whose ABI differs."
    kind = "a nightly" if build.kind == "nightly" else "a vendor's own build"
    return f"{extension} was built for the torch {wanted} release. It is unsupported on {build}, which is {kind}."


def _is_reported(reported: Version, torch: TorchBuild) -> bool:
    if is_snapshot(reported):
        return same_snapshot(reported, torch.version)
    return torch.kind == "release" and reported.release[:2] == torch.version.release[:2]


@lru_cache(maxsize=4096)
def _within(versions: str, version: Version) -> bool:
    return SpecifierSet(versions).contains(version, prereleases=True)


def _torch_fix(extension: Build, built_for: BuiltFor, torch: TorchBuild) -> str:
    wanted = built_for.torch
    if torch.kind == "vendor" or (wanted and is_snapshot(wanted)):
        return f"use a build of {extension.name} that was made for {torch}"
    if wanted is None:
        return f'pip install "torch{built_for.torch_range}"'
    return f'pip install "torch=={wanted}{".*" if len(wanted.release) < 3 else ""}"'


def _abi_finding(extension: Build, built_for: BuiltFor, torch: TorchBuild) -> Finding:
    abi = bool(built_for.cxx11_abi)
    lies = read_label(label_in(extension.filename or "")).cxx11_abi is (not abi)
    return Finding(
        "cxx11-abi",
        f"{extension} was compiled with {_ABI_NAMES[abi]}{', whatever its file name says,' if lies else ''} and "
        f"{torch} with {_ABI_NAMES[not abi]}, so its import will fail with an undefined symbol.",
        package=extension.name,
        fix=f"use a build of {extension.name} with {_ABI_NAMES[not abi]}",
    )


def _cuda_runtime(extension: Build, built_for: BuiltFor, torch: TorchBuild, catalogue: Catalogue) -> Iterator[Finding]:
    cuda = built_for.cuda
    if torch.accelerator == CPU and (cuda or (extension.compiled and _needs_nvcc(extension, catalogue))):
        yield Finding(
            "cuda-runtime",
            f"{extension} needs the CUDA libraries of torch, and this {torch} is a CPU-only build.",
            package=extension.name,
            fix=f"use a CUDA build of torch, or leave {extension.name} out",
        )
    elif cuda and torch.cuda and cuda.major != torch.cuda.major:
        yield Finding(
            "cuda-runtime",
            f"{extension} was built for the CUDA {cuda.major} runtime (libcudart.so.{cuda.major}), "
            f"but {torch} brings CUDA {torch.cuda}.",
            package=extension.name,
            fix=f"use a torch for CUDA {cuda.major}, or a build of {extension.name} for CUDA {torch.cuda.major}",
        )


def _needs_nvcc(extension: Build, catalogue: Catalogue) -> bool:
    row = catalogue.package(extension.name, extension.version)
    return bool(row and row.build and row.build.min_nvcc)
