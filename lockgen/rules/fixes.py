"""Replaces a rule's general advice with a build that is known to pass every rule."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from packaging.version import Version

from lockgen.facts.catalogue import Catalogue
from lockgen.facts.labels import minor_of, variant_of
from lockgen.facts.schema import is_range
from lockgen.model.build import TORCH, Build
from lockgen.model.finding import Finding
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.pair import audit_pair
from lockgen.rules.single import audit_build

PYTORCH_INDEX = "https://download.pytorch.org/whl"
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

    def fits(candidate: Build, beside: Build = torch) -> bool:
        return _passes(audit_build(candidate, target, catalogue)) and _passes(
            audit_pair(candidate, beside, target, catalogue)
        )

    name, version = extension.name, Version(extension.version.public)
    wheels = [wheel for wheel in catalogue.release_wheels(name, target) if fits(wheel)]
    if wheels:
        later = [wheel for wheel in wheels if wheel.version >= version]
        nearest = min(later, key=lambda wheel: wheel.version) if later else wheels[0]
        assert nearest.artifact is not None
        return f'pip install --force-reinstall --no-deps "{nearest.artifact.location}"'
    row = catalogue.package(name, version)
    if row and row.build and fits(catalogue.describe_compiled(name, version, torch, target)):
        forced = "".join(f"{variable}={value} " for variable, value in row.build.force_compile.items())
        flags = "--force-reinstall --no-deps --no-cache-dir --no-build-isolation"
        return None if row.unrelated_on_index else f'{forced}pip install {flags} "{name}=={version}"'
    if torch.torch is None or torch.torch.origin in ("vendor", "nightly"):
        return None
    if fix := _matching_release(name, torch, target, catalogue):
        return fix
    if not target.base and not extension.compiled and _passes(audit_build(extension, target, catalogue)):
        # Its symbols were compared with the present torch only.
        declared = replace(extension, needs=None)
        wanted = extension.built_for.torch if extension.built_for else None
        same_minor = wanted is None or minor_of(wanted) == minor_of(torch.version)
        if same_minor and (extension.needs is None or wanted):
            for other in _torch_builds(Version(torch.version.public), target, catalogue):
                if (
                    other.torch != torch.torch
                    and _passes(audit_build(other, target, catalogue))
                    and fits(declared, other)
                ):
                    return _install(other)
    return None


def _matching_release(name: str, torch: Build, target: Target, catalogue: Catalogue) -> str | None:
    """For a package that is released along with torch: its versions for this torch, from the same index."""
    assert torch.torch is not None
    version, base = torch.torch.version, catalogue.package(name)
    default = catalogue.torches.default(version, target.platform)
    if base is None or default is None or torch.torch.origin == "conda":
        return None
    companion = default.companions.get(base.name) if default.version == version else None
    ranges = [
        entry.table["versions"]
        for entry in catalogue.store.entries("package")
        if entry.package == name and "versions" in entry.table and (stated := entry.table.get("torch"))
        if not is_range(stated) and minor_of(Version(stated)) == minor_of(version)
    ]
    if companion is None and not ranges:
        return None
    wanted = f"{name}=={companion}" if companion else f"{name}{ranges[-1]}"
    if (torch.torch.cuda, torch.torch.cpu_only) == (default.cuda, default.cpu_only) or not base.follows_torch:
        return f'pip install "{wanted}" "torch=={version}"'
    variant = "cpu" if torch.torch.cpu_only else variant_of(torch.torch.cuda) if torch.torch.cuda else None
    if companion and variant:
        return f'pip install "{wanted}+{variant}" --index-url {PYTORCH_INDEX}/{variant}'
    return None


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
    index = f" --index-url {PYTORCH_INDEX}/{torch.version.local}" if torch.version.local else ""
    return f'pip install "torch=={torch.version}"{index}'


def _passes(findings: Iterable[Finding]) -> bool:
    return all(finding.severity != "error" for finding in findings)
