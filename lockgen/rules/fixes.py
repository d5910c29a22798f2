"""Replaces a rule's general advice with a build that is known to pass every rule."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.facts.catalogue import Catalogue
from lockgen.facts.labels import minor_of, variant_of
from lockgen.model.accelerator import CPU
from lockgen.model.build import TORCH, Build
from lockgen.model.finding import Finding
from lockgen.model.origin import PYTORCH_INDEX_URL
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.pair import audit_pair
from lockgen.rules.single import audit_build

_MENDED_BY_ANOTHER_BUILD = {"torch-mismatch", "cxx11-abi", "cuda-runtime", "gpu-arch", "glibc", "driver"}


def with_best_fix(finding: Finding, build: Build, stack: Stack, target: Target, catalogue: Catalogue) -> Finding:
    torch = stack.torch
    if finding.code not in _MENDED_BY_ANOTHER_BUILD or torch is None:
        return finding
    if build.torch is None:
        fix = extension_fix(build, torch, target, catalogue)
    elif (fix := torch_fix(build, target, catalogue)) and finding.code == "driver":
        fix += f"  # or {finding.fix}"
    return replace(finding, fix=fix) if fix else finding


def torch_fix(torch: Build, target: Target, catalogue: Catalogue) -> str | None:
    """The nearest torch that suits the target: another variant of this release, else the closest release."""
    if target.base:
        return _image_fix(target, catalogue)
    releases = [version for version, platform in catalogue.torches.releases if platform == target.platform]
    current = Version(torch.version.base_version)
    newer = [version for version in releases if version > current]
    older = [version for version in reversed(releases) if version < current]
    for version in (current, *newer, *older):
        for candidate in _torch_builds(version, target, catalogue):
            if candidate.gpu_archs and _passes(audit_build(candidate, target, catalogue)):
                return _install(candidate)
    return None


def extension_fix(extension: Build, torch: Build, target: Target, catalogue: Catalogue) -> str | None:
    """Leaves torch alone where it can, since other packages are bound to it."""
    name, version = extension.name, Version(extension.version.public)
    listed = catalogue.release_wheels(name, target, torch=torch.version)
    wheels = [wheel for wheel in listed if _fits(wheel, torch, target, catalogue)]
    if wheels:
        later = [wheel for wheel in wheels if wheel.version >= version]
        nearest = min(later, key=lambda wheel: wheel.version) if later else wheels[0]
        assert nearest.artifact is not None
        return f'pip install --force-reinstall --no-deps "{nearest.artifact.location}"'
    row = catalogue.package(name, version)
    compiled = catalogue.describe_compiled(name, version, torch, target)
    if row and row.build and _fits(compiled, torch, target, catalogue):
        forced = "".join(f"{variable}={value} " for variable, value in row.build.force_compile.items())
        flags = "--force-reinstall --no-deps --no-cache-dir --no-build-isolation"
        return None if row.unrelated_on_index else f'{forced}pip install {flags} "{name}=={version}"'
    if torch.torch is None or torch.torch.kind in ("vendor", "nightly"):
        return None
    # The rows of other releases say what they fit beside, and seldom what machine they need.
    if _passes(audit_pair(extension, torch, target, catalogue)):
        return None
    return _matching_release(name, torch, target, catalogue) or _other_variant(extension, torch, target, catalogue)


def _matching_release(name: str, torch: Build, target: Target, catalogue: Catalogue) -> str | None:
    """For a package that is released along with torch: its versions for this torch, from the same index."""
    build, row = torch.torch, catalogue.package(name)
    default = catalogue.torches.default(build.version, target.platform) if build else None
    if build is None or row is None or default is None or build.kind == "conda":
        return None
    companion = default.companions.get(row.name) if default.version == build.version else None
    if row.follows_torch and (build.cuda, build.accelerator == CPU) != (default.cuda, default.cpu_only):
        variant = "cpu" if build.accelerator == CPU else variant_of(build.cuda) if build.cuda else None
        if companion is None or variant is None:
            return None
        return f'pip install "{name}=={companion}+{variant}" --index-url {PYTORCH_INDEX_URL}/{variant}'
    if companion:
        return f'pip install "{name}=={companion}" "torch=={build.version}"'
    for entry in reversed(catalogue.store.entries("package")):
        if entry.package == name and "torch" in entry.table and (versions := entry.table.get("versions")):
            edge = max(Version(clause.version.removesuffix(".*")) for clause in SpecifierSet(versions))
            sample = catalogue.describe(name, edge, platform=target.platform)
            if edge in SpecifierSet(versions) and _fits(sample, torch, target, catalogue):
                return f'pip install "{name}{versions}" "torch=={minor_of(build.version)}.*"'
    return None


def _other_variant(extension: Build, torch: Build, target: Target, catalogue: Catalogue) -> str | None:
    """The same torch release with another CUDA or ABI."""
    built_for = extension.built_for
    if target.base or built_for is None or not (built_for.torch or built_for.torch_range):
        return None
    # Its symbols can be compared only with the present torch, so what is declared has to do.
    declared = replace(extension, needs=None)
    if _fits(declared, torch, target, catalogue):
        return None
    others = _torch_builds(Version(torch.version.public), target, catalogue)
    usable = (other for other in others if _passes(audit_build(other, target, catalogue)))
    return next((_install(other) for other in usable if _fits(declared, other, target, catalogue)), None)


def _fits(extension: Build, torch: Build, target: Target, catalogue: Catalogue) -> bool:
    return _passes(chain(audit_pair(extension, torch, target, catalogue), audit_build(extension, target, catalogue)))


def _image_fix(target: Target, catalogue: Catalogue) -> str | None:
    base = catalogue.image(target.base or "")
    if base is None:
        return None
    repository = base.reference.rpartition(":")[0]
    family = [image for image in catalogue.images() if image.reference.startswith(f"{repository}:")]
    references = [image.reference for image in family]
    here = references.index(base.reference) if base.reference in references else len(family)
    for position in sorted(range(len(family)), key=lambda position: abs(position - here)):
        image = family[position]
        if image.cuda and not any(audit_build(image.stack[TORCH], target, catalogue)):
            return f"use the image {image.reference}"
    return None


def _torch_builds(version: Version, target: Target, catalogue: Catalogue) -> Iterator[Build]:
    """The default index's, then the CUDA variants from newest to oldest."""
    row = catalogue.torches.releases.get((version, target.platform))
    if row is None or (row.python and not row.python.contains(target.python_minor)):
        return
    yield catalogue.describe(TORCH, version, platform=target.platform)
    for variant in sorted(catalogue.torch_variants(version, target.platform), reverse=True):
        yield catalogue.describe(TORCH, Version(f"{version}+{variant}"), platform=target.platform)


def _install(torch: Build) -> str:
    index = f" --index-url {PYTORCH_INDEX_URL}/{torch.version.local}" if torch.version.local else ""
    return f'pip install "torch=={torch.version}"{index}'


def _passes(findings: Iterable[Finding]) -> bool:
    return all(finding.severity != "error" for finding in findings)
