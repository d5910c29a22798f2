"""The kinds of row. A field's name and type are its format in a catalogue file; docs/catalogue.md describes each."""

from collections.abc import Mapping
from dataclasses import field
from datetime import datetime
from typing import Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.catalogue.schema import Gfx, GpuArch, Name, RequirementText, Sha256, VersionOrRange, WheelName
from lockgen.model.accelerator import CPU, Accelerator, cuda_or_none
from lockgen.model.picks import PickedBy
from lockgen.model.platform import Platform
from lockgen.tables.schema import Row

TORCH_ARCHS_VARIABLE = "TORCH_CUDA_ARCH_LIST"


class Sourced(Row):
    source: tuple[str, ...] = ()
    confidence: Literal["read", "derived", "recalled"] | None = None
    note: str | None = None


class BuildRow(Row):
    """How a package compiles."""

    requires: tuple[RequirementText, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    force_compile: Mapping[str, str] = field(default_factory=dict)
    """What stops setup.py from downloading a wheel. `Catalogue.build_env` adds it to `env`."""
    skip_compile: Mapping[str, str] = field(default_factory=dict)
    """What makes setup.py leave out its extension."""
    disable: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each switch, what to append to which variable."""
    archs: tuple[int, ...] | None = None
    """The only GPU architectures that it can emit."""
    archs_variable: str = TORCH_ARCHS_VARIABLE
    """Empty where setup.py emits all of `archs` whatever it is told."""
    archs_format: Literal["8.0", "80"] = "8.0"
    rocm: bool | None = None
    """False where it compiles with nvcc alone."""
    rocm_archs: tuple[Gfx, ...] | None = None
    rocm_elsewhere: str | None = None
    """The setting, as NAME=VALUE, with which it serves other GPUs than `rocm_archs`."""
    rocm_archs_variable: str | None = None
    """Where setup.py reads one of its own, beside torch's."""
    rocm_archs_separator: str = ";"
    memory_per_job_gb: float = 2.0
    files: int | None = None
    minutes_per_file: float | None = None
    """For one architecture, on one core."""
    minutes_per_file_disabled: float | None = None
    """The same with its switches turned off."""
    imports_torch: bool = True
    downloads_wheel: bool = False
    min_nvcc: Version | None = None
    min_torch: Version | None = None
    torch: SpecifierSet | None = None
    """The torches that it compiles against."""
    torch_reason: str | None = None
    sdist_compiles: bool = True


class ReleasesRow(Row):
    """A package's wheels on GitHub, named NAME-VERSION+cuXXtorchY.Zcxx11abiTRUE."""

    github: str | None = None
    cuda_labels: Mapping[str, str] = field(default_factory=dict)
    """The label that setup.py asks for, by "CUDA major/torch minor", then CUDA major, then "*"."""
    image_labels: bool = False
    """In an NGC image, setup.py asks for the image's tag in place of the torch minor."""
    new_abi_labels: tuple[str, ...] = ()
    """Labels whose cxx11abiFALSE wheels have the new ABI."""
    unlisted_for: SpecifierSet | None = None
    """The torches that it may have wheels for, though no row lists them."""
    built_on: SpecifierSet | None = None
    """Those of them whose wheels were built on the release itself, and not on a nightly."""
    glibc: Version | None = None


class PicksRow(Row):
    """How a package picks one of its libraries, which it cannot do without. Its files tell which there are."""

    prefix: str
    """The library's name, up to the version."""
    rocm_prefix: str | None = None
    by: PickedBy
    variable: str | None = None


class PackageRow(Sourced):
    name: Name
    versions: SpecifierSet | None = None
    links_torch: bool = False
    binary_optional: bool = False
    """It catches the failure to load its binary, and runs without."""
    loads_binary_on: SpecifierSet | None = None
    """The torch releases on which it tries its binary at all."""
    compiles_at_run_time: bool = False
    unrelated_on_index: bool = False
    elsewhere: str | None = None
    """Where to get it, since the default index has no usable release."""
    imports: tuple[str, ...] = ()
    requires: tuple[RequirementText, ...] | None = None
    requires_by_cuda: tuple[int, ...] = ()
    """Its setup.py requires a package such as NAME-cu12 for whichever of these it is built with."""
    gpu_test: str | None = None
    min_gpu_arch: int | None = None
    torch: VersionOrRange | None = None
    """What its official wheels were built for."""
    follows_torch: bool = False
    """Its wheels have the CUDA major and C++ ABI of the torch beside them on the same index."""
    from_torchs_index: bool = False
    """It links no torch, but comes from the same part of the PyTorch index as the torch that requires it."""
    ptxas: Version | None = None
    """The CUDA of the ptxas that it bundles, and compiles its kernels with at run time."""
    ptxas_variable: str | None = None
    """Names another ptxas to use."""
    broken_archs: tuple[int, ...] = ()
    """The GPUs that it cannot compile for with any ptxas."""
    # These six hold for the default index's linux-64 wheels alone.
    cuda: Version | None = None
    cxx11_abi: bool | None = None
    glibc: Version | None = None
    gpu_archs: tuple[int, ...] | None = None
    ptx: Version | None = None
    """The ISA version of its PTX."""
    ptx_archs: tuple[int, ...] = ()
    """The GPUs for which it has some kernels only as PTX."""
    picks: PicksRow | None = None
    build: BuildRow | None = None
    releases: ReleasesRow | None = None


class Bound(Sourced):
    """A limit on a dependency that the package's metadata leaves out."""

    package: Name
    versions: SpecifierSet = field(default_factory=SpecifierSet)
    dependency: Name
    requires: SpecifierSet
    in_images: str | None = None
    """For torch: it holds only for the builds in the images of this repository."""
    errors: tuple[str, ...] = ()
    """Text that a log of the failure holds."""
    beside: str | None = None
    """For errors that any program may raise: text that the log must hold too, unless it gives both versions."""
    when: str = "on import"
    effect: str = "fails"
    severity: Literal["error", "warning"] = "error"
    optional: bool = False
    """The package works without the dependency."""
    prefer: bool = False
    """On a warning: the solver keeps to it where it can."""

    @property
    def error(self) -> str | None:
        return self.errors[0] if self.errors else None

    def applies(self, version: Version) -> bool:
        return self.versions.contains(version, prereleases=True)

    def allows(self, version: Version) -> bool:
        return self.requires.contains(version, prereleases=True)


class LockstepRow(Sourced):
    """A package that fails on import unless its followers, where installed, have its own version."""

    package: Name
    versions: SpecifierSet = field(default_factory=SpecifierSet)
    followers: tuple[Name, ...]

    def bounds(self, version: Version) -> list[Bound]:
        same = SpecifierSet(f"=={version.public}")
        followers = self.followers if self.versions.contains(version, prereleases=True) else ()
        return [
            Bound(package=self.package, versions=same, dependency=name, requires=same, optional=True)
            for name in followers
        ]


class TorchFacts(Sourced):
    platform: Platform = Platform.LINUX_64
    cxx11_abi: bool | None = None
    glibc: Version | None = None
    gpu_archs: tuple[GpuArch, ...] | None = None
    doubtful_archs: tuple[Gfx, ...] = ()
    """Those that its sources disagree on."""
    from_metadata: bool = False

    @property
    def is_measured(self) -> bool:
        """A refreshed row is not, until another row gives what no metadata does."""
        return not self.from_metadata or self.gpu_archs is not None


class TorchRow(TorchFacts):
    """A release as the default index has it."""

    version: Version
    released: datetime | None = None
    python: SpecifierSet | None = None
    cuda: Version | None = None
    cpu_only: bool = False
    companions: Mapping[Name, Version] = field(default_factory=dict)
    pins: Mapping[Name, Version] = field(default_factory=dict)
    """What it compiles with, and pins in its metadata."""

    @property
    def accelerator(self) -> Accelerator | None:
        return CPU if self.cpu_only else cuda_or_none(self.cuda)


class VariantRow(TorchFacts):
    """A torch minor as one folder of the PyTorch index has it."""

    torch: Version
    name: str
    confirmed: bool = True


class WheelFile(Row):
    name: WheelName
    sha256: Sha256 | None = None
    size: int | None = None
    published: datetime | None = None


class WheelRow(Sourced):
    """Wheels in one folder outside the default index. What is not given is read from their names."""

    package: Name
    url: str | None = None
    variant: str | None = None
    files: tuple[WheelFile, ...]
    published: datetime | None = None
    torch: VersionOrRange | None = None
    cuda: Version | None = None
    cxx11_abi: bool | None = None
    glibc: Version | None = None
    gpu_archs: tuple[int, ...] | None = None
    works_on: tuple[Version, ...] = ()


class GpuRow(Sourced):
    names: tuple[str, ...]
    arch: int
    data_centre: tuple[str, ...] = ()
    """Those of the names that the forward-compatibility package works on."""
    aarch64: tuple[str, ...] = ()
    """Those of the names that come joined to an Arm processor."""


class AmdGpuRow(Sourced):
    arch: Gfx
    names: tuple[str, ...] = ()
    integrated: bool = False
    runs_as: Gfx | None = None
    """A sibling whose code it runs under HSA_OVERRIDE_GFX_VERSION."""


class ArchRow(Sourced):
    arch: int
    first_cuda: Version | None = None
    dropped_in_cuda: Version | None = None
    own_code: bool = False
    """It does not run the code of older minors."""
    own_code_before_cuda: Version | None = None
    same_as: int | None = None


class CudaRow(Sourced):
    version: Version
    driver_floor: Version | None = None
    driver: Version | None = None
    """The driver that shipped with this toolkit."""
    max_gcc: int | None = None
    ptx: Version | None = None
    """The PTX ISA version that it emits."""
    compat_drivers: tuple[int, ...] = ()
    """The older driver branches that its forward-compatibility package works on."""


class ImageRow(Sourced):
    reference: str
    python: Version
    torch: Version
    vendor: bool = False
    """Its torch was compiled for the image, though the version reads like a release's."""
    cuda: Version | None = None
    rocm: Version | None = None
    cpu_only: bool = False
    cxx11_abi: bool | None = None
    gpu_archs: tuple[GpuArch, ...] | None = None
    glibc: Version | None = None
    has_nvcc: bool = False
    packages: Mapping[Name, Version] = field(default_factory=dict)
    companions: tuple[Name, ...] = ()
    """Packages that it holds in a version that is not on record, and is presumed from its torch."""
    extensions: tuple[Name, ...] = ()
    requires: Mapping[Name, tuple[RequirementText, ...]] = field(default_factory=dict)
    complete: bool = False
    env: Mapping[str, str] = field(default_factory=dict)
    pip_constraint: str | None = None
    """The file that its PIP_CONSTRAINT names."""
    constraints: tuple[RequirementText, ...] | None = None
    """What that file holds."""
    recalled: tuple[str, ...] = ()


class ImageFamilyRow(Sourced):
    """Images whose tag, TORCH-cudaX.Y-cudnnN-devel or -runtime, says what they hold.

    With `package` the tag is vVERSION or vVERSION-cuXYZ, `versions` are that package's, and the row gives the rest.
    """

    repository: str
    versions: SpecifierSet = field(default_factory=SpecifierSet)
    package: Name | None = None
    torch: Version | None = None
    cuda: Version | None = None
    has_nvcc: bool = False
    python: Version
    glibc: Version | None = None
    tags: tuple[str, ...] = ()
    """Some that exist, to suggest."""


KINDS: dict[str, tuple[type, tuple[str, ...]]] = {
    # Each kind's type, and the fields that say which earlier row a later one overrides.
    "package": (PackageRow, ("name",)),
    "bound": (Bound, ("package", "versions", "dependency")),
    "lockstep": (LockstepRow, ("package", "versions")),
    "torch": (TorchRow, ("version", "platform")),
    "variant": (VariantRow, ("torch", "name", "platform")),
    "wheel": (WheelRow, ("package",)),
    "gpu": (GpuRow, ("names", "arch")),
    "amd_gpu": (AmdGpuRow, ("arch", "names")),
    "arch": (ArchRow, ("arch",)),
    "cuda": (CudaRow, ("version",)),
    "image": (ImageRow, ("reference",)),
    "image_family": (ImageFamilyRow, ("repository", "versions")),
}
