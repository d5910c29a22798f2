"""The model's values as tables of plain data, and back. Reading checks every field: a lock may be a stranger's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields, replace
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.catalogue.schema import GpuArch
from lockgen.formats import safe
from lockgen.formats.channels import bound_requirement, parse_channel
from lockgen.formats.index_tables import INDEX_NAME, LockedIndexTable, locked_indexes
from lockgen.formats.last_word import parse_override
from lockgen.formats.lock_rocm import GpuTable, RocmKey, rocm_text
from lockgen.formats.spec_file import BuildSettingsTable, driver_text, settings_table, variables_table
from lockgen.formats.values import as_of_value, parse_as_of, parse_python
from lockgen.model.accelerator import CPU, cuda_or_none
from lockgen.model.build import Artifact, Build, BuiltFor, TorchBuild
from lockgen.model.imports import NeededName
from lockgen.model.lock import CondaPackage, Inputs, Recipe, Resolution
from lockgen.model.origin import Conda, FromImage, FromIndex, Git, Index, Local, Origin, Url, pytorch_index
from lockgen.model.platform import Platform
from lockgen.model.stack import Stack
from lockgen.model.target import Gpu, Target
from lockgen.model.urls import public_text, without_credentials
from lockgen.tables.schema import FieldError, MissingKey, Table, fields_by_key, parsed

Data = dict[str, Any]
Model = TypeVar("Model")


def _written(kind: type, model: object, /, **computed: object) -> Data:
    """The keys of `kind` in their order, less those that have their default.

    A key that is not computed holds the model's attribute of that name, if it has one.
    """
    table = {}
    for key, declared in fields_by_key(kind).items():
        item = computed[declared.name] if declared.name in computed else getattr(model, declared.name, None)
        if item is not None and item != declared.default and (item or not callable(declared.default_factory)):
            table[key] = _plain(item)
    return table


def _plain(item: object) -> object:
    """A tuple's order means nothing, so it is sorted."""
    if isinstance(item, tuple):
        is_text = any(isinstance(part, str) for part in item)
        return sorted(set(map(public_text, item))) if is_text else [_plain(part) for part in sorted(item)]
    return str(item) if isinstance(item, Version) else item


def _read(kind: type[Model], table: Table, /, **computed: object) -> Model:
    """A field that is not computed takes the table's key of that name, if it has one. Lists are sorted."""
    names = {each.name for each in fields(kind)} - computed.keys()  # type: ignore[arg-type]
    shared = {name: item for name, item in vars(table).items() if name in names}
    ordered = {name: tuple(sorted(item)) for name, item in shared.items() if isinstance(item, tuple)}
    return kind(**shared | ordered | computed)


def artifact_table(artifact: Artifact) -> Data:
    origin = artifact.origin
    place = origin.url if isinstance(origin, Url | Git) else origin.path if isinstance(origin, Local) else None
    extra = origin.index if isinstance(origin, FromIndex) and origin.index.url else None
    location = extra.url if extra else artifact.variant if place is None else public_text(place)
    file = {"index": extra and extra.name, "file": artifact.filename, "sha256": artifact.sha256, "size": artifact.size}
    subdirectory = getattr(origin, "subdirectory", None) or None
    return _written(_ArtifactTable, origin, source=origin.kind, location=location, subdirectory=subdirectory, **file)


def _plain_url(url: str) -> str:
    if not safe.is_url(url) or url != without_credentials(url):
        raise ValueError(f"{public_text(url)[:100]!r} is not a plain URL without credentials")
    return url


_LOCATIONS: dict[str, Callable[[str], str]] = {
    "url": _plain_url,
    "git": _plain_url,
    "extra-index": _plain_url,
    "find-links": _plain_url,
    "path": safe.PATH,
    "pytorch": safe.VARIANT,
}
"""The sources that have a location, and the check of each."""


class _ArtifactTable(Table):
    source: Literal["index", "pytorch", "url", "git", "path", "conda", "image", "extra-index", "find-links"] | None = (
        None
    )
    index: Annotated[str, INDEX_NAME] | None = None
    location: safe.Line | None = None
    commit: Annotated[str, safe.COMMIT] | None = None
    subdirectory: Annotated[str, safe.SUBDIRECTORY] | None = None
    editable: bool = False
    file: safe.Word | None = None
    sha256: Annotated[str, safe.SHA256] | None = None
    size: int | None = None

    def __post_init__(self) -> None:
        if self.source in _LOCATIONS:
            if self.location is None:
                raise MissingKey("location")
            parsed(_LOCATIONS[self.source], self.location, ("location",))
            if self.source in ("extra-index", "find-links") and self.index is None:
                raise MissingKey("index")
        elif not self.source and any(getattr(self, key) for key in _ArtifactTable.__annotations__):
            raise MissingKey("source")

    def artifact(self) -> Artifact:
        location = self.location or ""
        origins: dict[str | None, Callable[[], Origin]] = {
            "index": FromIndex,
            "pytorch": lambda: FromIndex(pytorch_index(location)),
            "extra-index": lambda: FromIndex(Index(self.index or "", url=location)),
            "find-links": lambda: FromIndex(Index(self.index or "", url=location, flat=True), self.subdirectory),
            "url": lambda: Url(location, self.subdirectory),
            "git": lambda: Git(location, self.commit, self.subdirectory),
            "path": lambda: Local(location, self.editable),
            "conda": lambda: Conda(CondaPackage.channel),
            "image": FromImage,
        }
        return Artifact(origins[self.source](), self.file, self.sha256, self.size)


def build_table(build: Build) -> Data:
    torch = build.torch and _torch_table(build.torch)
    built_for = build.built_for and _written(
        _BuiltForTable, build.built_for, rocm=rocm_text(build.built_for.accelerator)
    )
    facts = _written(_BuildTable, build, torch=torch, built_for=built_for)
    return {"version": facts["version"], **(artifact_table(build.artifact) if build.artifact else {}), **facts}


def _torch_table(torch: TorchBuild) -> Data:
    cpu_only = torch.accelerator == CPU
    rocm = rocm_text(torch.accelerator)
    return _written(_TorchTable, torch, rocm=rocm, origin=torch.kind, cpu_only=cpu_only, inferred=not torch.catalogued)


class _TorchTable(Table):
    version: Version
    origin: Literal["release", "nightly", "vendor", "conda"]
    cuda: Version | None = None
    rocm: RocmKey | None = None
    cpu_only: bool = False
    cxx11_abi: bool | None = None
    inferred: bool = False

    def value(self) -> TorchBuild:
        accelerator = CPU if self.cpu_only else self.rocm or cuda_or_none(self.cuda)
        return TorchBuild(self.version, accelerator, self.cxx11_abi, kind=self.origin, catalogued=not self.inferred)


def _range(text: str) -> str:
    SpecifierSet(safe.LINE(text))
    return text


class _BuiltForTable(Table):
    torch: Version | None = None
    torch_range: Annotated[str, _range] | None = None
    cxx11_abi: bool | None = None
    cuda: Version | None = None
    rocm: RocmKey | None = None
    works_on: Sequence[Version] = ()
    linked_to: Version | None = None

    def value(self) -> BuiltFor:
        return _read(BuiltFor, self, accelerator=self.rocm or cuda_or_none(self.cuda))


class _BuildTable(_ArtifactTable):
    version: Version
    torch: _TorchTable | None = None
    built_for: _BuiltForTable | None = None
    compiled: bool = False
    gpu_archs: Sequence[GpuArch] | None = None
    glibc: Version | None = None
    requires: Sequence[Annotated[str, safe.REQUIREMENT]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({type(arch) for arch in self.gpu_archs or ()}) > 1:
            raise FieldError("names both AMD's and NVIDIA's", path=("gpu-archs",))

    def build(self, name: str) -> Build:
        artifact = self.artifact() if self.source else None
        torch, built_for = self.torch and self.torch.value(), self.built_for and self.built_for.value()
        return _read(
            Build,
            self,
            name=name,
            artifact=artifact,
            torch=torch,
            built_for=built_for,
            requires=self.requires,
            imports=(),
        )


class NamedBuildTable(_BuildTable):
    name: safe.Name


def recipe_table(recipe: Recipe) -> Data:
    tools = sorted(recipe.requires, key=lambda build: build.name)
    return _written(
        _RecipeTable,
        recipe,
        from_=artifact_table(recipe.source),
        settings=settings_table(recipe.settings),
        env=variables_table(recipe.env),
        requires=[{"name": build.name, **build_table(build)} for build in tools] or None,
    )


class _RecipeTable(Table):
    from_: _ArtifactTable
    toolchain: safe.Word | None = None
    uses_torch: bool = False
    settings: BuildSettingsTable = field(default_factory=BuildSettingsTable)
    env: safe.Variables = field(default_factory=dict)
    requires: Sequence[NamedBuildTable] = ()

    def __post_init__(self) -> None:
        if not self.from_.source:
            raise MissingKey("source", ("from",))

    def value(self) -> Recipe:
        requires = tuple(row.build(row.name) for row in sorted(self.requires, key=lambda row: row.name))
        return Recipe(self.from_.artifact(), requires, self.toolchain, self.settings.value(), self.env, self.uses_torch)


def import_table(need: NeededName) -> Data:
    ranges = {"provided_by": str(need.provided_by), "needed_by": str(need.needed_by)}
    return _written(ImportTable, need, lazy=need.use == "lazy", **ranges)


class ImportTable(Table):
    module: safe.Line
    name: safe.Line | None = None
    file: safe.Line | None = None
    line: int | None = None
    provider: safe.Name
    provided_by: SpecifierSet
    nearest: Version | None = None
    needed_by: SpecifierSet = field(default_factory=SpecifierSet)
    lazy: bool = False
    error: safe.Line | None = None

    def value(self) -> NeededName:
        return _read(NeededName, self, use="lazy" if self.lazy else "import")


class _PackageTable(_BuildTable):
    imports: Sequence[ImportTable] = ()
    dependencies: Sequence[safe.Name] = ()
    groups: Sequence[safe.Name] = ()
    recipe: _RecipeTable | None = None
    seal: Any = None

    def build(self, name: str) -> Build:
        return replace(super().build(name), imports=tuple(each.value() for each in self.imports))


def conda_table(package: CondaPackage) -> Data:
    return _written(_CondaTable, package, file=package.filename)


class _CondaTable(Table):
    version: safe.Word
    build: safe.Word
    build_number: int
    channel: Annotated[str, parse_channel] = CondaPackage.channel
    subdir: Annotated[str, safe.SUBDIR]
    file: safe.Word
    sha256: Annotated[str, safe.SHA256]
    md5: Annotated[str, safe.MD5]
    size: int
    depends: Sequence[Annotated[str, safe.CONDA_SPEC]] = ()
    seal: Any = None


class _CondaGroupTable(Table):
    names: safe.Line = ""
    packages: Mapping[safe.Word, _CondaTable] = field(default_factory=dict)
    seal: Any = None

    def value(self) -> tuple[CondaPackage, ...]:
        return tuple(
            _read(CondaPackage, row, name=name, filename=row.file) for name, row in sorted(self.packages.items())
        )


def target_table(target: Target) -> Data:
    gpus = sorted(set(target.gpus or ()), key=lambda gpu: (gpu.arch, gpu.name))
    rows = (
        None if target.gpus is None else [{"name": gpu.name, "gfx" if gpu.is_amd else "sm": gpu.arch} for gpu in gpus]
    )
    return _written(_TargetTable, target, driver=target.driver and driver_text(target.driver), gpus=rows)


class _TargetTable(Table):
    python: Annotated[Version, parse_python]
    platform: Platform
    glibc: Version | None = None
    macos: Version | None = None
    driver: Version | None = None
    gpus: Sequence[GpuTable] | None = None
    base: Annotated[str, safe.IMAGE] | None = None
    seal: Any = None

    def __post_init__(self) -> None:
        if len({row.gfx is None for row in self.gpus or ()}) > 1:
            raise FieldError("names both AMD's and NVIDIA's", path=("gpus",))

    def value(self) -> Target:
        rows = sorted(self.gpus or (), key=lambda row: (row.sm or 0, row.gfx or "", row.name))
        gpus = None if self.gpus is None else tuple(Gpu(row.name, row.gfx or row.sm or 0) for row in rows)
        return _read(Target, self, gpus=gpus)


def inputs_table(inputs: Inputs) -> Data:
    return _written(
        _InputsTable,
        inputs,
        as_of=inputs.as_of and as_of_value(inputs.as_of),
        requires=_plain(inputs.requires),  # Written even when empty.
        build={name: settings_table(settings) for name, settings in sorted(inputs.build.items())},
        projects={path: _plain(facts) for path, facts in sorted(inputs.projects.items())},
        groups={name: _plain(texts) for name, texts in sorted(inputs.groups.items())},
        allow={name: _plain(codes) for name, codes in sorted(inputs.allow.items())},
        conda_channels=list(inputs.conda_channels) or None,
        indexes=locked_indexes(inputs.indexes),
    )


def _named_requirement(text: str) -> str:
    parse_override(text)
    return text


class _InputsTable(Table):
    as_of: Annotated[datetime, parse_as_of] | None = None
    requires: Sequence[safe.Line] = ()
    conda: Sequence[Annotated[str, bound_requirement]] = ()
    conda_channels: Sequence[Annotated[str, parse_channel]] = ()
    build: Mapping[safe.Name, BuildSettingsTable] = field(default_factory=dict)
    projects: Mapping[Annotated[str, safe.PATH], Sequence[safe.Line]] = field(default_factory=dict)
    constraints: Sequence[Annotated[str, _named_requirement]] = ()
    overrides: Sequence[Annotated[str, _named_requirement]] = ()
    groups: Mapping[safe.Name, Sequence[safe.Line]] = field(default_factory=dict)
    allow: Mapping[safe.Name, Sequence[safe.Word]] = field(default_factory=dict)
    indexes: Sequence[LockedIndexTable] = ()
    seal: Any = None

    def value(self) -> Inputs:
        build = {name: table.value() for name, table in self.build.items()}
        projects = {path: tuple(sorted(facts)) for path, facts in self.projects.items()}
        indexes = tuple(table.value(table.name) for table in self.indexes)
        return _read(
            Inputs, self, conda_channels=tuple(self.conda_channels), indexes=indexes, build=build, projects=projects
        )


class _ResolutionTable(Table):
    roots: Sequence[safe.Name] = ()
    without: Sequence[safe.Name] = ()
    runtime_toolchain: safe.Word | None = None
    target: _TargetTable
    package: Mapping[safe.Name, _PackageTable] = field(default_factory=dict)
    conda: _CondaGroupTable = field(default_factory=_CondaGroupTable)
    toolchain: Mapping[safe.Word, _CondaGroupTable] = field(default_factory=dict)
    seal: Any = None

    def value(self) -> Resolution:
        return Resolution(
            target=self.target.value(),
            stack=Stack(table.build(name) for name, table in self.package.items()),
            roots=tuple(sorted(self.roots)),
            without=tuple(sorted(self.without)),
            dependencies={name: tuple(sorted(table.dependencies)) for name, table in self.package.items()},
            conda=self.conda.value(),
            recipes={name: table.recipe.value() for name, table in self.package.items() if table.recipe},
            toolchains={key: group.value() for key, group in self.toolchain.items()},
            runtime_toolchain=self.runtime_toolchain,
            only_in={name: tuple(sorted(table.groups)) for name, table in self.package.items() if table.groups},
        )


class LockTable(_ResolutionTable):
    format: int
    spec: _InputsTable = field(default_factory=_InputsTable)
    target_names: Sequence[safe.Word] = ()
    targets: Mapping[safe.Word, _ResolutionTable] = field(default_factory=dict)
