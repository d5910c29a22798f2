"""The fixes for what the rules find. Where it can, it names a build that is known to pass every rule."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.images import Image
from lockgen.catalogue.labels import minor_of, variant_for
from lockgen.model.build import TORCH, Build, BuiltFor
from lockgen.model.causes import logs, solver
from lockgen.model.causes import rules as causes
from lockgen.model.causes.gpu import KernelCause
from lockgen.model.causes.imports import MissingName
from lockgen.model.causes.rocm import DoubtfulGfx
from lockgen.model.fixes import (
    Advice,
    Fix,
    Rebuild,
    Reconfigure,
    Reinstall,
    Remove,
    Require,
    RunCommand,
    UpgradeDriver,
    UseImage,
    UseWheel,
)
from lockgen.model.imports import PYTHON
from lockgen.model.machine import Machine
from lockgen.model.origin import DEFAULT_INDEX, Url, pytorch_index
from lockgen.model.problem import Cause, Code, Problem
from lockgen.model.stack import Stack
from lockgen.model.symbols import span
from lockgen.model.target import Target
from lockgen.model.versions import is_snapshot, version_or_none
from lockgen.rules.compat import driver_fixes
from lockgen.rules.kernel_fixes import kernel_fixes
from lockgen.rules.pair import audit_pair
from lockgen.rules.picks import pick_fixes
from lockgen.rules.rocm import wants_rocm
from lockgen.rules.rocm_fixes import kept_on_rocm, overrides, rocm_builds, solve_on_rocm
from lockgen.rules.single import audit_build

_FIXED_BY_ANOTHER_BUILD = {
    *(Code.TORCH_MISMATCH, Code.CXX11_ABI, Code.CUDA_RUNTIME),
    *(Code.GPU_ARCH, Code.GLIBC, Code.DRIVER),
}


def candidate_fixes(
    problem: Problem, stack: Stack, target: Target, catalogue: Catalogue, machine: Machine | None = None
) -> tuple[Fix, ...]:
    """Best first. They go by the catalogue alone: the solver and the replay try one before they offer it."""
    if isinstance(problem.cause, KernelCause):
        return tuple(kernel_fixes(problem.cause, stack, target, catalogue, machine or Machine()))
    if isinstance(problem.cause, causes.NoLibraryToPick):
        return tuple(pick_fixes(problem.cause, target, catalogue))
    build, torch, best = stack.get(problem.package or ""), stack.torch, None
    if build and torch and problem.code in _FIXED_BY_ANOTHER_BUILD:
        best = torch_fix(build, target, catalogue) if build.torch else extension_fix(build, torch, target, catalogue)
    if isinstance(problem.cause, causes.OldDriver):
        return (*filter(None, [best]), *driver_fixes(problem.cause.needed, target, catalogue, machine or Machine()))
    fixes = [best] if best else list(_from_cause(problem.cause, catalogue))
    if problem.code == Code.GPU_ARCH and problem.package == TORCH and not best:
        fixes += overrides(target, catalogue)
    return kept_on_rocm(
        (fix for fix in fixes if not _needs_newer_gpu(fix, target, catalogue)), torch, target, catalogue
    )


def _needs_newer_gpu(fix: Fix, target: Target, catalogue: Catalogue) -> bool:
    """The lowest release that it asks for already does."""
    for requirement in fix.requirements if isinstance(fix, Require) else ():
        floors = (version_or_none(each.version) for each in requirement.specifier if each.operator in (">=", "=="))
        for row in (catalogue.package(requirement.name, floor) for floor in floors if floor):
            if row and any(gpu.is_older_than(row.min_gpu_arch) for gpu in target.gpus or ()):
                return True
    return False


def _from_cause(cause: Cause, catalogue: Catalogue) -> Iterator[Fix]:
    match cause:
        case causes.RunsWithoutKernels(_, because):
            yield from _from_cause(because, catalogue)
        case causes.OtherTorch(_, built_for, torch) if torch.kind != "vendor":
            if not (built_for.torch and is_snapshot(built_for.torch)):
                yield _its_torch(built_for)
        case causes.NoTorch(Build(built_for=BuiltFor() as built_for)):
            yield _its_torch(replace(built_for, torch=built_for.torch and minor_of(built_for.torch)))
        case causes.MissingSymbols(extension, torch, _, fitting, reason) if fitting and reason != "cpu-only":
            own = extension.built_for and extension.built_for.torch
            best = max(fitting, key=lambda each: (bool(own and each.release[:2] == own.release[:2]), each))
            if torch.kind != "vendor" and best != Version(torch.version.public):
                yield Require.of(f"{TORCH}=={best}")
        case causes.SkipsBinary(extension, torch, served):
            rows = (
                entry.table for entry in reversed(catalogue.store.entries("package")) if entry.package == extension.name
            )
            gated = (row for row in rows if "loads_binary_on" in row and "versions" in row)
            if loading := [row["versions"] for row in gated if torch.version in SpecifierSet(row["loads_binary_on"])]:
                yield Require.of(f"{extension.name}{loading[0]}")
            if served:
                yield Require.of(f"{TORCH}=={served[-1]}")
        case causes.UnreadableBinary(build):
            yield Reinstall(Requirement(f"{build.name}=={build.version}"))
        case causes.OldDriver(_, needed):
            yield UpgradeDriver(needed)
        case causes.WillNotCompile(_, _, supported):
            yield Require.of(f"{TORCH}{supported}")
        case causes.IncompleteSdist(build):
            row = catalogue.package(build.name, build.version)
            if github := row and row.releases and row.releases.github:
                yield Rebuild(Requirement(f"{build.name} @ git+https://github.com/{github}@v{build.version}"))
        case causes.BrokenBound(build, dependency, versions, unaffected):
            if not (dependency.is_from_image and dependency.torch):
                yield Require.of(f"{dependency.name}{versions}")
            bounds = catalogue.bounds_of(build.name, build.version)
            if any(bound.optional and bound.dependency == dependency.name for bound in bounds):
                yield Remove((dependency.name,))
            if unaffected and not build.is_from_image:
                yield Require.of(f"{build.name}{unaffected}")
        case MissingName(importer, (need, *_), _, provided_by, unaffected):
            if need.namesake or (need.has_range and provided_by is not None):
                yield Require.of(need.namesake or f"{need.provider}{provided_by}")
            if unaffected and not importer.is_from_image:
                yield Require.of(f"{importer.name}{unaffected}")
            if python := need.nearest if need.provider == PYTHON else need.last_python:
                yield Reconfigure("python", str(python))
        case solver.Unsatisfiable(_, reasons):
            yield from (fix for reason in reasons for fix in _from_cause(reason, catalogue))
        case solver.NoRelease(_, "no-source"):
            yield Reconfigure("build")
        case solver.OnlyPrereleases(requirement, newest):
            yield Require.of(f"{requirement.name}>={newest}")
        case solver.UploadedLater(_, uploaded):
            yield Reconfigure("as-of", f"{uploaded:%Y-%m-%d}")
        case solver.NoWheel(glibc=Version() as glibc):
            yield Reconfigure("glibc", str(glibc))
        case solver.NoWheel(_, target, _, pythons):
            nearest = sorted(pythons, key=lambda each: abs(each.minor - target.python.minor))
            yield from (Reconfigure("python", str(each)) for each in nearest)


def replacements(
    problem: Problem, stack: Stack, target: Target, catalogue: Catalogue, is_usable: Callable[[Fix], bool]
) -> list[Fix]:
    """Other builds of a package that failed to load, where its version or torch may be unknown."""
    if (name := problem.package) is None:
        return []
    wheels, any_gpu, torch = catalogue.release_wheels(name, target), replace(target, gpus=None), stack.torch

    def newest(on: Target) -> Version | None:
        return next((wheel.version for wheel in wheels if _passes(audit_build(wheel, on, catalogue))), None)

    version = stack[name].version if name in stack else newest(target)
    row = catalogue.package(name, version)
    if torch and row and (version or not row.build):
        # Nothing is known of the installed binary, so no other variant of torch can be said to suit it.
        unknown = Build(name, version or Version("0"), built_for=BuiltFor(Version("0")), compiled=True)
        if (fix := extension_fix(unknown, torch, target, catalogue)) and is_usable(fix):
            return [fix]
    if row and row.build:
        older = newest(any_gpu) if problem.code == Code.GLIBC else None
        compiled = Rebuild(Requirement(name), row.build.force_compile, in_checkout=row.unrelated_on_index)
        return [Rebuild(Requirement(f"{name}=={older}")), compiled] if older else [compiled]
    fixes: list[Fix] = []
    is_unreleased = torch and torch.torch and torch.torch.kind in ("vendor", "nightly")
    if wants_rocm(target, torch) and (target.gpus or not is_unreleased):
        fixes.append(solve_on_rocm(name, torch, target, catalogue))
    elif torch and not is_unreleased:
        # The default index's build calls itself 2.7.0+cu126 too, but only the PyTorch index lists that version.
        default = catalogue.describe(TORCH, Version(torch.version.public), platform=target.platform)
        pin = default.version if default.torch == torch.torch else torch.version
        fixes.append(RunCommand(f"lockgen solve torch=={pin} {shlex.quote(name)}", "names a build that fits"))
    if (is_unreleased or row is None) and re.fullmatch(r"[a-z\d]([a-z\d-]*[a-z\d])?", name):
        fixes.append(Rebuild(Requirement(name), in_checkout=True))
    return fixes


def keeping_fixes(problem: Problem, stack: Stack) -> Iterator[Fix]:
    """For an error in a log: keep the package that failed, and change what it runs with."""
    match problem.cause:
        case logs.LoggedBound(package, _, dependency, versions):
            wanted = f"{dependency}{versions}"
            yield RunCommand(f"conda install {shlex.quote(wanted)}") if package == "pytorch" else Require.of(wanted)
            yield Advice(f"# use another version of {package}")
        case logs.UndefinedSymbol(_, (symbol, *_), "release" | "hidden-torch", image=None):
            releases, build = symbol.releases or symbol.twins, stack.get(problem.package or "")
            own = build.built_for.torch if build and build.built_for else None
            if own and any(each.release[:2] == own.release[:2] for each in releases):
                yield _its_torch(BuiltFor(minor_of(own)))
            elif releases:
                yield Advice(f"# keep it, with the torch that it was built for (among {span(releases)})")


def _its_torch(built_for: BuiltFor) -> Require:
    if wanted := built_for.torch:
        return Require.of(f"{TORCH}=={wanted}{'.*' if len(wanted.release) < 3 else ''}")
    return Require.of(f"{TORCH}{built_for.torch_range or ''}")


def torch_fix(torch: Build, target: Target, catalogue: Catalogue) -> Fix | None:
    """The nearest torch that suits the target: another variant of this release, else the closest release."""
    if target.base:
        family = (each for each in nearest_images(target.base, catalogue, own_family=True) if each.cuda)
        moved = ((each, replace(target, base=each.reference, cuda_compat=None)) for each in family)
        fitting = (each for each, there in moved if not any(audit_build(each.stack[TORCH], there, catalogue)))
        return next((UseImage(each.reference) for each in fitting), None)
    releases = [version for version, platform in catalogue.torches.releases if platform == target.platform]
    current = Version(torch.version.base_version)
    newer = [version for version in releases if version > current]
    older = [version for version in reversed(releases) if version < current]
    for version in (current, *newer, *older):
        for candidate in _torch_builds(version, torch, target, catalogue):
            problems = list(audit_build(candidate, target, catalogue))
            if (
                candidate.gpu_archs
                and _passes(problems)
                and not any(isinstance(e.cause, DoubtfulGfx) for e in problems)
            ):
                return _install(candidate)
    return None


def extension_fix(extension: Build, torch: Build, target: Target, catalogue: Catalogue) -> Fix | None:
    """Leaves torch alone where it can, since other packages are bound to it."""
    name, version = extension.name, Version(extension.version.public)
    listed = catalogue.release_wheels(name, target, torch=torch.version)
    wheels = [wheel for wheel in listed if _fits(wheel, torch, target, catalogue)]
    if wheels:
        later = [wheel for wheel in wheels if wheel.version >= version]
        nearest = min(later, key=lambda wheel: wheel.version) if later else wheels[0]
        assert isinstance(nearest.origin, Url)
        return UseWheel(name, nearest.origin.url)
    row = catalogue.package(name, version)
    compiled = catalogue.describe_compiled(name, version, torch, target)
    if row and row.build and _fits(compiled, torch, target, catalogue):
        return None if row.unrelated_on_index else Rebuild(Requirement(f"{name}=={version}"), row.build.force_compile)
    if torch.torch is None or torch.torch.kind in ("vendor", "nightly"):
        return None
    # The rows of other releases say what they fit beside, and seldom what machine they need.
    if _passes(audit_pair(extension, torch, target, catalogue)):
        return None
    return _matching_release(name, torch, target, catalogue) or _other_variant(extension, torch, target, catalogue)


def _matching_release(name: str, torch: Build, target: Target, catalogue: Catalogue) -> Fix | None:
    """For a package that is released along with torch: its versions for this torch, from the same index."""
    build, row = torch.torch, catalogue.package(name)
    default = catalogue.torches.default(build.version, target.platform) if build else None
    if build is None or row is None or default is None or build.kind == "conda":
        return None
    companion = default.companions.get(row.name) if default.version == build.version else None
    if row.follows_torch and build.accelerator != default.accelerator:
        variant = variant_for(build.accelerator)
        if companion is None or variant is None:
            return None
        return Require.of(f"{name}=={companion}+{variant}", index=pytorch_index(variant))
    if companion:
        return Require.of(f"{name}=={companion}", f"{TORCH}=={build.version}")
    for entry in reversed(catalogue.store.entries("package")):
        if entry.package == name and "torch" in entry.table and (versions := entry.table.get("versions")):
            edge = max(Version(clause.version.removesuffix(".*")) for clause in SpecifierSet(versions))
            sample = catalogue.describe(name, edge, platform=target.platform)
            if edge in SpecifierSet(versions) and _fits(sample, torch, target, catalogue):
                return Require.of(f"{name}{versions}", f"{TORCH}=={minor_of(build.version)}.*")
    return None


def _other_variant(extension: Build, torch: Build, target: Target, catalogue: Catalogue) -> Fix | None:
    """The same torch release with another CUDA or ABI."""
    built_for = extension.built_for
    if target.base or built_for is None or not (built_for.torch or built_for.torch_range):
        return None
    # Its symbols can be compared only with the present torch, so what is declared has to do.
    declared = replace(extension, needs=None)
    if _fits(declared, torch, target, catalogue):
        return None
    others = _torch_builds(Version(torch.version.public), torch, target, catalogue)
    usable = (other for other in others if _passes(audit_build(other, target, catalogue)))
    return next((_install(other) for other in usable if _fits(declared, other, target, catalogue)), None)


def _fits(extension: Build, torch: Build, target: Target, catalogue: Catalogue) -> bool:
    return _passes(chain(audit_pair(extension, torch, target, catalogue), audit_build(extension, target, catalogue)))


def nearest_images(reference: str, catalogue: Catalogue, *, own_family: bool) -> list[Image]:
    """Those of its own family by their place in the list, or those of the others by their torch."""
    base = catalogue.images.find(reference)
    if base is None:
        return []
    repository = f"{base.reference.rpartition(':')[0]}:"
    images = [each for each in catalogue.images.every() if each.reference.startswith(repository) == own_family]
    places = {each.reference: place for place, each in enumerate(images)}

    def position(image: Image) -> int:
        torch = image.stack[TORCH].version
        return places.get(image.reference, len(images)) if own_family else 100 * torch.major + torch.minor

    usable = (each for each in reversed(images) if each.stack.torch and base.stack.torch)
    return sorted(usable, key=lambda each: abs(position(each) - position(base)))


def _torch_builds(version: Version, present: Build, target: Target, catalogue: Catalogue) -> Iterator[Build]:
    """The default index's, then the CUDA variants from newest to oldest. For an AMD user, ROCm's alone."""
    row = catalogue.torches.releases.get((version, target.platform))
    if row is None or (row.python and not row.python.contains(target.python_minor)):
        return
    if wants_rocm(target, present):
        yield from rocm_builds(version, target, catalogue)
        return
    yield catalogue.describe(TORCH, version, platform=target.platform)
    for variant in sorted(catalogue.torches.other_variants(version, target.platform), reverse=True):
        yield catalogue.describe(TORCH, Version(f"{version}+{variant}"), platform=target.platform)


def _install(torch: Build) -> Require:
    variant = torch.version.local
    return Require.of(f"{TORCH}=={torch.version}", index=pytorch_index(variant) if variant else DEFAULT_INDEX)


def _passes(problems: Iterable[Problem]) -> bool:
    return all(problem.severity != "error" for problem in problems)
