"""Keeps the fixes for an AMD user on ROCm: the default index's torch and its companions are CUDA builds."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.accelerator import arch_name
from lockgen.model.build import TORCH, Build
from lockgen.model.fixes import Advice, Fix, Reinstall, Require, RunCommand, UpgradeDriver, UseImage
from lockgen.model.libraries import cuda_in_name
from lockgen.model.origin import pytorch_index
from lockgen.model.target import Target
from lockgen.rules.rocm import is_rocm, wants_rocm
from lockgen.rules.single import audit_build


def rocm_builds(version: Version, target: Target, catalogue: Catalogue) -> Iterator[Build]:
    """Of one release, newest ROCm first."""
    for variant in catalogue.torches.rocm_variants(target.platform, version):
        yield catalogue.describe(TORCH, Version(f"{version}+{variant}"), platform=target.platform)


def kept_on_rocm(fixes: Iterable[Fix], torch: Build | None, target: Target, catalogue: Catalogue) -> tuple[Fix, ...]:
    """As they are for anyone else. One that has no form for ROCm is dropped."""
    if not wants_rocm(target, torch):
        return tuple(fixes)
    return tuple(filter(None, (_for_rocm(fix, torch, target, catalogue) for fix in fixes)))


def overrides(target: Target, catalogue: Catalogue) -> Iterator[Fix]:
    """For a card that no torch is built for, and that runs a sibling's code."""
    for gpu in target.gpus or ():
        if arch := catalogue.hardware.amd.stand_in(gpu):
            version = f"{arch[3:-2]}.{arch[-2]}.{int(arch[-1], 16)}"
            yield Advice(f"export HSA_OVERRIDE_GFX_VERSION={version}   # unsupported by AMD; give the GPU as {arch}")


def solve_on_rocm(name: str, torch: Build | None, target: Target, catalogue: Catalogue) -> RunCommand:
    """AMD's own builds have labels that the PyTorch index lacks."""
    is_listed = torch and torch.version.local in catalogue.torches.rocm_variants(target.platform)
    pin = f"=={torch.version}" if torch and is_listed else ""
    gpu = f" --gpu {arch_name(target.gpus[0].arch)}" if target.gpus else "" if pin else " --gpu NAME"
    wanted = f"{TORCH}{pin}" if name == TORCH else f"{TORCH}{pin} {shlex.quote(name)}"
    return RunCommand(f"lockgen solve {wanted}{gpu}", "names a ROCm build, if there is one")


def _for_rocm(fix: Fix, torch: Build | None, target: Target, catalogue: Catalogue) -> Fix | None:
    match fix:
        case UpgradeDriver():
            return None
        case UseImage(reference):
            image = catalogue.images.find(reference)
            return fix if image and is_rocm(image.stack.torch) else None
        case Require(requirements) if not (fix.index and fix.index.variant and "rocm" in fix.index.variant):
            if any(cuda_in_name(name) for each in requirements for name in (each.name, *each.extras)):
                return None
            if any(_comes_with_torch(each, catalogue) for each in requirements):
                return _from_rocm_index(fix, torch, target, catalogue)
        case Reinstall(requirement) if _comes_with_torch(requirement, catalogue) and "+" not in str(requirement):
            return None
    return fix


def _comes_with_torch(requirement: Requirement, catalogue: Catalogue) -> bool:
    row = catalogue.package(requirement.name)
    return requirement.name == TORCH or bool(row and row.follows_torch)


def _from_rocm_index(fix: Require, torch: Build | None, target: Target, catalogue: Catalogue) -> Require | None:
    """The same releases, with the present ROCm if it has them."""
    wanted = next((each.specifier for each in fix.requirements if each.name == TORCH), None)
    present = torch if is_rocm(torch) else None
    if wanted is None and present:
        wanted = SpecifierSet(f"=={present.version.public}")
    releases = [version for version, platform in catalogue.torches.releases if platform == target.platform]
    allowed = sorted((wanted or SpecifierSet()).filter(releases), reverse=True)
    builds = (build for version in allowed for build in rocm_builds(version, target, catalogue))
    usable = [build for build in builds if not any(audit_build(build, target, catalogue))]
    best = min(usable, key=lambda build: not (present and build.version.local == present.version.local), default=None)
    if best is None or not all(_comes_with_torch(each, catalogue) for each in fix.requirements):
        return None
    requirements = (
        Requirement(f"{TORCH}=={best.version}") if each.name == TORCH else each for each in fix.requirements
    )
    return replace(fix, requirements=tuple(requirements), index=pytorch_index(best.version.local or ""))
