"""The model's values as tables of plain data, and back. Reading checks every field: a lock may be a stranger's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from datetime import datetime
from typing import Annotated, Any, Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.formats import safe
from lockgen.formats.spec_file import BuildSettingsTable, driver_text, settings_table, variables_table
from lockgen.formats.toml_text import present
from lockgen.formats.values import as_of_value, parse_as_of, parse_python
from lockgen.model.accelerator import CPU, cuda_or_none
from lockgen.model.build import Artifact, Build, BuiltFor, TorchBuild
from lockgen.model.lock import CondaPackage, Inputs, Recipe, Resolution
from lockgen.model.origin import Conda, FromImage, FromIndex, Git, Local, Origin, Url, pytorch_index
from lockgen.model.platform import Platform
from lockgen.model.stack import Stack
from lockgen.model.target import Gpu, Target
from lockgen.model.urls import public_text, without_credentials
from lockgen.tables.schema import MissingKey, Table, parsed

Data = dict[str, Any]


def _text(version: Version | None) -> str | None:
    return None if version is None else str(version)


def _sorted(texts: Iterable[str]) -> list[str] | None:
    return sorted({public_text(text) for text in texts}) or None


def artifact_table(artifact: Artifact) -> Data:
    where: Data = {}
    match artifact.origin:
        case FromIndex(index):
            where = {"location": index.variant}
        case Url(url, subdirectory):
            where = {"location": public_text(url), "subdirectory": subdirectory or None}
        case Git(url, commit, subdirectory):
            where = {"location": public_text(url), "commit": commit, "subdirectory": subdirectory or None}
        case Local(path, editable):
            where = {"location": public_text(path), "editable": editable or None}
    file = {"file": artifact.filename, "sha256": artifact.sha256, "size": artifact.size}
    return present({"source": artifact.origin.kind, **where, **file})


def _plain_url(url: str) -> str:
    if not safe.is_url(url) or url != without_credentials(url):
        raise ValueError(f"{public_text(url)[:100]!r} is not a plain URL without credentials")
    return url


_LOCATIONS: dict[str, Callable[[str], str]] = {
    "url": _plain_url,
    "git": _plain_url,
    "path": safe.PATH,
    "pytorch": safe.VARIANT,
}
"""The sources that have a location, and the check of each."""


class _ArtifactTable(Table):
    source: Literal["index", "pytorch", "url", "git", "path", "conda", "image"] | None = None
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
        elif not self.source and any(getattr(self, key) for key in _ArtifactTable.__annotations__):
            raise MissingKey("source")

    def artifact(self) -> Artifact:
        location = self.location or ""
        origins: dict[str | None, Callable[[], Origin]] = {
            "index": FromIndex,
            "pytorch": lambda: FromIndex(pytorch_index(location)),
            "url": lambda: Url(location, self.subdirectory),
            "git": lambda: Git(location, self.commit, self.subdirectory),
            "path": lambda: Local(location, self.editable),
            "conda": lambda: Conda(CondaPackage.channel),
            "image": FromImage,
        }
        return Artifact(origins[self.source](), self.file, self.sha256, self.size)


def build_table(build: Build) -> Data:
    return present(
        {
            "version": str(build.version),
            **(artifact_table(build.artifact) if build.artifact else {}),
            "torch": build.torch and _torch_table(build.torch),
            "built-for": build.built_for and _built_for_table(build.built_for),
            "compiled": build.compiled or None,
            "gpu-archs": None if build.gpu_archs is None else sorted(build.gpu_archs),
            "glibc": _text(build.glibc),
            "requires": _sorted(build.requires),
        }
    )


def _torch_table(torch: TorchBuild) -> Data:
    return present(
        {
            "version": str(torch.version),
            "origin": torch.kind,
            "cuda": _text(torch.cuda),
            "cpu-only": torch.accelerator == CPU or None,
            "cxx11-abi": torch.cxx11_abi,
            "inferred": not torch.catalogued or None,
        }
    )


class _TorchTable(Table):
    version: Version
    origin: Literal["release", "nightly", "vendor", "conda"]
    cuda: Version | None = None
    cpu_only: bool = False
    cxx11_abi: bool | None = None
    inferred: bool = False

    def value(self) -> TorchBuild:
        accelerator = CPU if self.cpu_only else cuda_or_none(self.cuda)
        return TorchBuild(self.version, accelerator, self.cxx11_abi, kind=self.origin, catalogued=not self.inferred)


def _built_for_table(built_for: BuiltFor) -> Data:
    return present(
        {
            "torch": _text(built_for.torch),
            "torch-range": built_for.torch_range,
            "cxx11-abi": built_for.cxx11_abi,
            "cuda": _text(built_for.cuda),
            "works-on": [str(version) for version in sorted(built_for.works_on)] or None,
            "linked-to": _text(built_for.linked_to),
        }
    )


def _range(text: str) -> str:
    SpecifierSet(safe.LINE(text))
    return text


class _BuiltForTable(Table):
    torch: Version | None = None
    torch_range: Annotated[str, _range] | None = None
    cxx11_abi: bool | None = None
    cuda: Version | None = None
    works_on: Sequence[Version] = ()
    linked_to: Version | None = None

    def value(self) -> BuiltFor:
        return BuiltFor(
            torch=self.torch,
            torch_range=self.torch_range,
            cxx11_abi=self.cxx11_abi,
            accelerator=cuda_or_none(self.cuda),
            works_on=tuple(sorted(self.works_on)),
            linked_to=self.linked_to,
        )


class _BuildTable(_ArtifactTable):
    version: Version
    torch: _TorchTable | None = None
    built_for: _BuiltForTable | None = None
    compiled: bool = False
    gpu_archs: Sequence[int] | None = None
    glibc: Version | None = None
    requires: Sequence[Annotated[str, safe.REQUIREMENT]] = ()

    def build(self, name: str) -> Build:
        return Build(
            name=name,
            version=self.version,
            artifact=self.artifact() if self.source else None,
            torch=self.torch.value() if self.torch else None,
            built_for=self.built_for.value() if self.built_for else None,
            compiled=self.compiled,
            gpu_archs=None if self.gpu_archs is None else tuple(sorted(self.gpu_archs)),
            glibc=self.glibc,
            requires=tuple(self.requires),
        )


class NamedBuildTable(_BuildTable):
    name: safe.Name


def recipe_table(recipe: Recipe) -> Data:
    requires = sorted(recipe.requires, key=lambda build: build.name)
    return present(
        {
            "from": artifact_table(recipe.source),
            "toolchain": recipe.toolchain,
            "uses-torch": recipe.uses_torch or None,
            "settings": settings_table(recipe.settings) or None,
            "env": variables_table(recipe.env) or None,
            "requires": [{"name": build.name, **build_table(build)} for build in requires] or None,
        }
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


class _PackageTable(_BuildTable):
    dependencies: Sequence[safe.Name] = ()
    recipe: _RecipeTable | None = None
    seal: Any = None


def conda_table(package: CondaPackage) -> Data:
    return present(
        {
            "version": package.version,
            "build": package.build,
            "build-number": package.build_number,
            "channel": None if package.channel == CondaPackage.channel else package.channel,
            "subdir": package.subdir,
            "file": package.filename,
            "sha256": package.sha256,
            "md5": package.md5,
            "size": package.size,
            "depends": _sorted(package.depends),
        }
    )


class _CondaTable(Table):
    version: safe.Word
    build: safe.Word
    build_number: int
    channel: safe.Word = CondaPackage.channel
    subdir: Annotated[str, safe.SUBDIR]
    file: safe.Word
    sha256: Annotated[str, safe.SHA256]
    md5: Annotated[str, safe.MD5]
    size: int
    depends: Sequence[Annotated[str, safe.CONDA_SPEC]] = ()
    seal: Any = None

    def value(self, name: str) -> CondaPackage:
        file = self.subdir, self.file, self.sha256, self.md5, self.size
        depends = tuple(sorted(self.depends))
        return CondaPackage(name, self.version, self.build, self.build_number, *file, depends, self.channel)


class _CondaGroupTable(Table):
    names: safe.Line = ""
    packages: Mapping[safe.Word, _CondaTable] = field(default_factory=dict)
    seal: Any = None

    def value(self) -> tuple[CondaPackage, ...]:
        return tuple(self.packages[name].value(name) for name in sorted(self.packages))


def target_table(target: Target) -> Data:
    gpus = sorted(set(target.gpus or ()), key=lambda gpu: (gpu.arch, gpu.name))
    return present(
        {
            "python": str(target.python),
            "platform": target.platform,
            "glibc": _text(target.glibc),
            "driver": target.driver and driver_text(target.driver),
            "gpus": None if target.gpus is None else [{"name": gpu.name, "sm": gpu.arch} for gpu in gpus],
            "base": target.base,
        }
    )


class _GpuTable(Table):
    name: safe.Line
    sm: int


class _TargetTable(Table):
    python: Annotated[Version, parse_python]
    platform: Platform
    glibc: Version | None = None
    driver: Version | None = None
    gpus: Sequence[_GpuTable] | None = None
    base: Annotated[str, safe.IMAGE] | None = None
    seal: Any = None

    def value(self) -> Target:
        rows = sorted(self.gpus or (), key=lambda row: (row.sm, row.name))
        gpus = None if self.gpus is None else tuple(Gpu(row.name, row.sm) for row in rows)
        return Target(self.python, self.platform, self.glibc, driver=self.driver, gpus=gpus, base=self.base)


def inputs_table(inputs: Inputs) -> Data:
    return present(
        {
            "as-of": inputs.as_of and as_of_value(inputs.as_of),
            "requires": _sorted(inputs.requires) or [],
            "conda": _sorted(inputs.conda),
            "build": {name: settings_table(settings) for name, settings in sorted(inputs.build.items())} or None,
            "projects": {path: _sorted(facts) or [] for path, facts in sorted(inputs.projects.items())} or None,
        }
    )


class _InputsTable(Table):
    as_of: Annotated[datetime, parse_as_of] | None = None
    requires: Sequence[safe.Line] = ()
    conda: Sequence[Annotated[str, safe.CONDA_SPEC]] = ()
    build: Mapping[safe.Name, BuildSettingsTable] = field(default_factory=dict)
    projects: Mapping[Annotated[str, safe.PATH], Sequence[safe.Line]] = field(default_factory=dict)
    seal: Any = None

    def value(self) -> Inputs:
        build = {name: table.value() for name, table in self.build.items()}
        projects = {path: tuple(sorted(facts)) for path, facts in self.projects.items()}
        return Inputs(tuple(sorted(self.requires)), tuple(sorted(self.conda)), build, self.as_of, projects)


class _ResolutionTable(Table):
    roots: Sequence[safe.Name] = ()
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
            dependencies={name: tuple(sorted(table.dependencies)) for name, table in self.package.items()},
            conda=self.conda.value(),
            recipes={name: table.recipe.value() for name, table in self.package.items() if table.recipe},
            toolchains={key: group.value() for key, group in self.toolchain.items()},
            runtime_toolchain=self.runtime_toolchain,
        )


class LockTable(_ResolutionTable):
    format: int
    spec: _InputsTable = field(default_factory=_InputsTable)
    target_names: Sequence[safe.Word] = ()
    targets: Mapping[safe.Word, _ResolutionTable] = field(default_factory=dict)
