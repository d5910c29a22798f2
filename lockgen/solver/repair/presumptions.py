"""Which torch an installed extension is taken to be for, where nothing says so."""

from collections.abc import Collection
from dataclasses import replace

from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import Build
from lockgen.model.linking import fitting_releases
from lockgen.model.origin import FROM_DEFAULT_INDEX
from lockgen.model.source import PackageSource
from lockgen.model.stack import Stack
from lockgen.solver.search.preferences import could_be_for_any_torch


def with_presumptions(installed: Stack, broken: Collection[str]) -> Stack:
    """An installed flash-attn does not say what it was built for. It links now, so take it to be for this torch."""
    torch = installed.torch
    if torch is None or torch.torch is None:
        return installed
    release = torch.torch.kind in ("release", "conda")
    version = Version(f"{torch.version.major}.{torch.version.minor}") if release else torch.torch.version
    return installed.with_builds(
        *(
            replace(build, built_for=replace(build.built_for, torch=version))
            for build in installed.values()
            if build.built_for and build.name not in broken and could_be_for_any_torch(build)
        )
    )


def dated_by_upload(source: PackageSource, catalogue: Catalogue, extension: Build, torch: Build | None) -> Build:
    """One from the index that does not link now: the torch that was current at its upload, if it links there."""
    built_for, needs, exports = extension.built_for, extension.needs, torch and torch.torch and torch.torch.exports
    from_index = extension.origin == FROM_DEFAULT_INDEX
    if not (
        from_index and built_for and needs and needs.torch_choices and exports and could_be_for_any_torch(extension)
    ):
        return extension
    files = (file for file in source.files(extension.name) if file.is_wheel and file.version == extension.version)
    uploaded = next((file.uploaded for file in files), None)
    current = catalogue.torches.current_at(uploaded) if uploaded else None
    if current is None or all(each.release[:2] != current.release[:2] for each in fitting_releases(needs, exports)):
        return extension
    return replace(extension, built_for=replace(built_for, torch=Version(f"{current.major}.{current.minor}")))
