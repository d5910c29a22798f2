"""Everything that lockgen knows of packages, GPUs and images. Nothing is read until it is asked for."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.catalogue.compiling import build_variables, emitted_archs
from lockgen.catalogue.extensions import describe_prebuilt
from lockgen.catalogue.hardware import Hardware
from lockgen.catalogue.images import IMAGE_TAG_VARIABLE, Image, Images
from lockgen.catalogue.labels import Labels, label_in, minor_of, read_label
from lockgen.catalogue.libraries import CudaLibraries
from lockgen.catalogue.log_rows import LogPattern, ModuleRow
from lockgen.catalogue.plan_rows import (
    MilestoneRow,
    NamesRow,
    OldVariantsRow,
    PlanFacts,
    ProjectRow,
    PythonRow,
    SystemRow,
)
from lockgen.catalogue.rows import Bound, BuildRow, CudaRow, LockstepRow, PackageRow, ReleasesRow
from lockgen.catalogue.schema import Name
from lockgen.catalogue.source_rows import SiteRow
from lockgen.catalogue.spellings import Spellings
from lockgen.catalogue.store import Store, WrittenRow, merged
from lockgen.catalogue.torches import Torches
from lockgen.catalogue.wheels import ListedWheel, WheelList, wheel_url
from lockgen.model.accelerator import CPU, Arch
from lockgen.model.build import TORCH, Artifact, Build, BuiltFor, TorchBuild
from lockgen.model.metadata import Metadata
from lockgen.model.origin import Local, Url
from lockgen.model.platform import Platform
from lockgen.model.source import IndexFile
from lockgen.model.target import Target
from lockgen.model.versions import is_snapshot, same_snapshot

__all__ = ["Bound", "BuildRow", "Catalogue", "Image", "PackageRow", "load_catalogue"]
_range = cache(SpecifierSet)


def load_catalogue(extra: Sequence[Path] = ()) -> "Catalogue":
    """The shipped rows, under those of the given files and folders; later ones override."""
    return Catalogue(Store(extra))


class Catalogue:
    """Package names are normalised ones."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.hardware = Hardware(store)
        self.torches = Torches(store)
        self.spellings = Spellings(store)
        self.libraries = CudaLibraries(store)
        self.images = Images(store, self.torches, self.package)
        self.wheels = cache(partial(WheelList, store))
        self._merged = cache(partial(merged, PackageRow))
        self._packages: dict[tuple[str, Version | None], PackageRow | None] = {}
        self._release_wheels: dict[tuple[str, str, str, Version | None], list[tuple[ListedWheel, Build]]] = {}

    def newest_cuda(self, target: Target) -> Version | None:
        """That the target's driver runs."""
        return self.hardware.newest_cuda(driver) if (driver := self.driver(target)) else None

    def driver(self, target: Target) -> Version | None:
        """The one that CUDA programs meet, which may be a forward-compatibility package's. None if none is checked."""
        if target.cpu_only or target.is_amd:
            return None
        return compat.driver if (compat := self.compat(target)) else target.driver

    def compat(self, target: Target) -> CudaRow | None:
        """The toolkit whose forward-compatibility package the target has, if it works there."""
        cuda = target.cuda_compat or (self.images.compat(target.base) if target.base else None)
        if cuda is None:
            return None
        return next((row for row in self.hardware.compat_toolkits(target) if row.version == minor_of(cuda)), None)

    @property
    def package_names(self) -> list[str]:
        return sorted(self._package_entries)

    def package(self, name: str, version: Version | None = None) -> PackageRow | None:
        """Every row that covers the version, laid over one another; with no version, those that cover all."""
        if (name, version) not in self._packages:
            covering = tuple(
                entry
                for entry in self._package_entries.get(name, ())
                if "versions" not in entry.table
                or (version and _range(entry.table["versions"]).contains(version, prereleases=True))
            )
            self._packages[name, version] = self._merged(covering) if covering else None
        return self._packages[name, version]

    def may_be_unrelated(self, name: str) -> bool:
        return any(entry.table.get("unrelated_on_index") for entry in self._package_entries.get(name, ()))

    def sdist_metadata(self, file: IndexFile) -> Metadata | None:
        """Where a row gives it, which spares the download."""
        row = self.package(file.name, file.version)
        if row is None or row.requires is None:
            return None
        return Metadata(file.name, file.version, tuple(row.requires), file.requires_python)

    @cached_property
    def bounds(self) -> Sequence[Bound]:
        return self.store.rows("bound", Bound)

    @cached_property
    def log_patterns(self) -> Sequence[LogPattern]:
        return self.store.rows("log", LogPattern)

    @cached_property
    def modules(self) -> Sequence[ModuleRow]:
        return self.store.rows("module", ModuleRow)

    @cached_property
    def locksteps(self) -> Sequence[LockstepRow]:
        return self.store.rows("lockstep", LockstepRow)

    @cached_property
    def sites(self) -> Sequence[SiteRow]:
        return self.store.rows("site", SiteRow)

    @cached_property
    def systems(self) -> Sequence[SystemRow]:
        return self.store.rows("system", SystemRow)

    @cached_property
    def plans(self) -> PlanFacts:
        milestones = {row.event: row for row in self.store.rows("milestone", MilestoneRow)}
        names, projects = self.store.rows("names", NamesRow), self.store.rows("project", ProjectRow)
        pythons, variants = self.store.rows("python", PythonRow), self.store.rows("old_variants", OldVariantsRow)
        return PlanFacts(names, projects, milestones, pythons, variants)

    def provider_of(self, module: str) -> str | None:
        return next((row.package for row in self.modules if {module, module.partition(".")[0]} & {*row.names}), None)

    def bounds_of(self, name: str, version: Version) -> list[Bound]:
        listed = (bound for bound in self.bounds if bound.package == name and bound.applies(version))
        bounds = [each for each in listed if not each.in_images or self.images.have_torch(each.in_images, version)]
        if name == TORCH and is_snapshot(version):
            bounds += self._unstated_pins(version)
        return bounds + [bound for row in self.locksteps if row.package == name for bound in row.bounds(version)]

    def describe(
        self,
        name: str,
        version: Version,
        *,
        artifact: Artifact | None = None,
        requires: Sequence[str] = (),
        platform: Platform = Platform.LINUX_64,
        labels: Labels | None = None,
    ) -> Build:
        """Everything known of a prebuilt package. With no artifact, the official build of that version is meant.

        `labels` are those of `spellings`, where the file's place is known.
        """
        if name == TORCH:
            return self.torches.describe(version, artifact, tuple(requires), platform)
        wheel = None
        if artifact and artifact.filename and (artifact.variant or isinstance(artifact.origin, Url | Local)):
            wheel = self.wheels(name).named(artifact.filename)
        build = Build(name, version, artifact, requires=tuple(requires))
        return describe_prebuilt(build, self.package(name, version), wheel, self.torches, platform, labels)

    def describe_compiled(
        self,
        name: str,
        version: Version,
        torch: Build,
        target: Target,
        *,
        artifact: Artifact | None = None,
        requires: Sequence[str] = (),
    ) -> Build:
        """The result of compiling it against that torch for the target's GPUs. The rules say if that cannot work."""
        against = torch.torch or TorchBuild(torch.version)
        archs = None
        if target.gpus and against.accelerator != CPU:
            devices = [gpu.arch for gpu in target.gpus]
            archs = emitted_archs(self._build_row(name, version), devices, against.cuda, self.hardware)
        built_for = BuiltFor.against(against)
        return Build(name, version, artifact, None, built_for, compiled=True, gpu_archs=archs, requires=tuple(requires))

    def build_env(self, name: str, version: Version, archs: Iterable[Arch], disable: Iterable[str]) -> dict[str, str]:
        """The variables for a source build. `archs` are the GPUs', which need not be those that it emits."""
        return build_variables(name, self._build_row(name, version), archs, disable, self.hardware)

    def add_wheels(self, name: str, rows: list[dict[str, Any]]) -> None:
        """For this run alone."""
        self.wheels(name).add(rows)
        self._release_wheels = {key: kept for key, kept in list(self._release_wheels.items()) if key[0] != name}

    def release_wheels(
        self, name: str, target: Target, as_of: datetime | None = None, *, torch: Version | None = None
    ) -> list[Build]:
        """Newest first; within a version, those with a known hash, then those whose label is true.

        `torch` saves time: it leaves out the wheels whose names give another minor.
        """
        minor = torch and minor_of(torch)
        key = name, target.python_minor, target.platform, minor
        if key not in self._release_wheels:
            wheels = [wheel for wheel in self.wheels(name).fitting(target, torch=minor) if wheel.row.url]
            described = [(wheel, self._describe_wheel(name, wheel, target)) for wheel in wheels]
            usable = [pair for pair in described if not _is_for_unknown_image(pair[1])]
            self._release_wheels[key] = sorted(usable, key=lambda pair: _rank(pair[1]), reverse=True)
        return [build for wheel, build in self._release_wheels[key] if wheel.existed_at(as_of)]

    def wheel_fetched_by_setup(
        self, name: str, version: Version, torch: Build, target: Target, as_of: datetime | None = None
    ) -> Build | None:
        """The wheel that the package's setup.py downloads beside that torch; None where it compiles."""
        row = self.package(name, version)
        if not (row and row.build and row.build.downloads_wheel and row.releases and torch.torch):
            return None
        label = self._label_asked_for(row.releases, torch.torch, target)
        if label is None:
            return None
        stem = f"{version.public}+"
        for wheel in self.wheels(name).fitting(target, f"{stem}{label}-"):
            # It looks under the tag of its own version, so a wheel filed under another tag is not found.
            on_github = (wheel.row.url or "").startswith("https://github.com/")
            if wheel.existed_at(as_of) and (not on_github or f"/v{version.public}/" in f"{wheel.row.url}/"):
                return self._describe_wheel(name, wheel, target)
        unlisted = row.releases.unlisted_for
        if not (unlisted and torch.version.base_version in unlisted):
            return None
        if any(f"-{stem}" in listed for listed in self.wheels(name).names):
            return None
        python = f"cp3{target.python.minor}"
        filename = f"{name.replace('-', '_')}-{stem}{label}-{python}-{python}-linux_{target.platform.arch}.whl"
        folder = f"https://github.com/{row.releases.github}/releases/download/v{version.public}"
        artifact = Artifact(Url(wheel_url(folder, filename)), filename)
        return self.describe(name, version, artifact=artifact, requires=row.requires or (), platform=target.platform)

    def wheel_in_place_of_sdist(self, name: str, version: Version, torch: Build, target: Target) -> Build | None:
        """For an sdist that cannot be compiled: the wheel that its setup.py downloads, if built on that very torch."""
        row = self.package(name, version)
        if not (row and row.build and not row.build.sdist_compiles and row.releases and row.releases.built_on):
            return None
        is_built_on = torch.torch and torch.torch.kind == "release" and torch.version in row.releases.built_on
        if not is_built_on or target.platform != Platform.LINUX_64:
            return None
        wheel = self.wheel_fetched_by_setup(name, version, torch, target)
        return wheel and replace(wheel, gpu_archs=wheel.gpu_archs or row.build.archs)

    @cached_property
    def _package_entries(self) -> dict[str, list[WrittenRow]]:
        entries: dict[str, list[WrittenRow]] = {}
        for entry in self.store.entries("package"):
            entries.setdefault(entry.package or "", []).append(entry)
        return entries

    def _unstated_pins(self, torch: Version) -> list[Bound]:
        """A snapshot may fail with anything newer than its release went on to pin. Its metadata does not say so."""
        release = self.torches.releases.get((Version(torch.base_version), Platform.LINUX_64))
        return [
            Bound(
                package=Name(TORCH),
                dependency=name,
                requires=SpecifierSet(f"<{pin.major}.{pin.minor + 1}"),
                effect="may fail",
                when="in torch.compile",
                severity="warning",
                prefer=True,
            )
            for name, pin in (release.pins.items() if release else ())
        ]

    def _build_row(self, name: str, version: Version) -> BuildRow:
        row = self.package(name, version)
        return row.build if row and row.build else BuildRow()

    def _describe_wheel(self, name: str, wheel: ListedWheel, target: Target) -> Build:
        version = wheel.version
        row = self.package(name, version)
        build = Build(name, version, wheel.artifact, requires=(row.requires if row else None) or ())
        return replace(describe_prebuilt(build, row, wheel, self.torches, target.platform), version=version)

    def _label_asked_for(self, releases: ReleasesRow, torch: TorchBuild, target: Target) -> str | None:
        if torch.cuda is None or torch.cxx11_abi is None:
            return None
        torch_label = str(minor_of(torch.version))
        keys = (f"{torch.cuda.major}/{torch_label}", str(torch.cuda.major), "*")
        pattern = next((releases.cuda_labels[key] for key in keys if key in releases.cuda_labels), "cu{major}")
        if releases.image_labels and torch.kind == "vendor":
            base = self.images.find(target.base) if target.base else None
            envs = [base.env] if base else [r.env for r in self.torches.images if same_snapshot(r.torch, torch.version)]
            torch_label = envs[0].get(IMAGE_TAG_VARIABLE, torch_label) if envs else torch_label
        cuda_label = pattern.replace("{major}", str(torch.cuda.major)).replace("{minor}", str(torch.cuda.minor))
        return f"{cuda_label}torch{torch_label}cxx11abi{str(torch.cxx11_abi).upper()}"


def _is_for_unknown_image(build: Build) -> bool:
    image_tag = read_label(label_in(build.filename or "")).image_tag
    return image_tag is not None and build.built_for is not None and build.built_for.torch is None


def _rank(build: Build) -> tuple[Version, bool, bool]:
    labelled_abi = read_label(label_in(build.filename or "")).cxx11_abi
    label_is_true = build.built_for is not None and labelled_abi in (None, build.built_for.cxx11_abi)
    return build.version, build.artifact is not None and build.artifact.sha256 is not None, label_is_true
