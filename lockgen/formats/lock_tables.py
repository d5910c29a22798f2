"""The model's values as tables of plain data, and back. Reading checks every field: a lock may be a stranger's."""

from collections.abc import Iterable
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.formats import safe
from lockgen.formats.fields import Fields
from lockgen.formats.spec_file import (
    driver_text,
    read_build_settings,
    read_build_tables,
    read_variables,
    settings_table,
    variables_table,
)
from lockgen.formats.toml_text import present
from lockgen.formats.values import as_of_value, parse_as_of, parse_python
from lockgen.model.accelerator import CPU, cuda_or_none
from lockgen.model.build import Artifact, Build, BuiltFor, TorchBuild
from lockgen.model.lock import CondaPackage, Inputs, Recipe
from lockgen.model.origin import Conda, FromImage, FromIndex, Git, Local, Origin, Url, pytorch_index
from lockgen.model.platform import Platform
from lockgen.model.target import Gpu, Target
from lockgen.model.urls import public_text, without_credentials

Table = dict[str, Any]

_ARTIFACT_KEYS = ("source", "location", "commit", "subdirectory", "editable", "file", "sha256", "size")
_BUILD_KEYS = ("version", *_ARTIFACT_KEYS, "torch", "built-for", "compiled", "gpu-archs", "glibc", "requires")


def _text(version: Version | None) -> str | None:
    return None if version is None else str(version)


def _sorted(texts: Iterable[str]) -> list[str] | None:
    return sorted({public_text(text) for text in texts}) or None


def artifact_table(artifact: Artifact) -> Table:
    where: Table = {}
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


def read_artifact(fields: Fields) -> Artifact:
    file, sha256 = fields.text("file", safe.WORD), fields.text("sha256", safe.SHA256)
    return Artifact(_read_origin(fields), file, sha256, fields.number("size"))


def _read_origin(fields: Fields) -> Origin:
    source = fields.choice("source", ("index", "pytorch", "url", "git", "path", "conda", "image"))
    if source in ("url", "git"):
        url, subdirectory = fields.required("location"), fields.text("subdirectory", safe.SUBDIRECTORY)
        if not safe.is_url(url) or url != without_credentials(url):
            raise fields.error("location", f"{url[:100]!r} is not a plain URL without credentials")
        return Git(url, fields.text("commit", safe.COMMIT), subdirectory) if source == "git" else Url(url, subdirectory)
    if source == "path":
        return Local(fields.required("location", safe.PATH), bool(fields.flag("editable")))
    if source == "pytorch":
        return FromIndex(pytorch_index(fields.required("location", safe.VARIANT)))
    return FromIndex() if source == "index" else Conda(CondaPackage.channel) if source == "conda" else FromImage()


def build_table(build: Build) -> Table:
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


def read_build(name: str, fields: Fields, *more_keys: str) -> Build:
    fields.only(*_BUILD_KEYS, *more_keys)
    return Build(
        name=name,
        version=fields.need("version", fields.version("version")),
        artifact=read_artifact(fields) if any(key in fields for key in _ARTIFACT_KEYS) else None,
        torch=_read_torch(fields.table("torch")) if "torch" in fields else None,
        built_for=_read_built_for(fields.table("built-for")) if "built-for" in fields else None,
        compiled=bool(fields.flag("compiled")),
        gpu_archs=tuple(sorted(fields.each_parsed("gpu-archs", int))) if "gpu-archs" in fields else None,
        glibc=fields.version("glibc"),
        requires=fields.texts("requires", safe.REQUIREMENT),
    )


def _torch_table(torch: TorchBuild) -> Table:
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


def _read_torch(fields: Fields) -> TorchBuild:
    fields.only("version", "origin", "cuda", "cpu-only", "cxx11-abi", "inferred")
    origins: tuple[Any, ...] = ("release", "nightly", "vendor", "conda")
    return TorchBuild(
        version=fields.need("version", fields.version("version")),
        accelerator=CPU if fields.flag("cpu-only") else cuda_or_none(fields.version("cuda")),
        cxx11_abi=fields.flag("cxx11-abi"),
        kind=fields.choice("origin", origins),
        catalogued=not fields.flag("inferred"),
    )


def _built_for_table(built_for: BuiltFor) -> Table:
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


def _read_built_for(fields: Fields) -> BuiltFor:
    fields.only("torch", "torch-range", "cxx11-abi", "cuda", "works-on", "linked-to")
    fields.parsed("torch-range", SpecifierSet)
    return BuiltFor(
        torch=fields.version("torch"),
        torch_range=fields.text("torch-range"),
        cxx11_abi=fields.flag("cxx11-abi"),
        accelerator=cuda_or_none(fields.version("cuda")),
        works_on=tuple(sorted(fields.each_parsed("works-on", Version))),
        linked_to=fields.version("linked-to"),
    )


def recipe_table(recipe: Recipe) -> Table:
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


def read_recipe(fields: Fields) -> Recipe:
    fields.only("from", "toolchain", "uses-torch", "settings", "env", "requires")
    requires = [read_build(row.required("name", safe.NAME), row, "name") for row in fields.rows("requires")]
    return Recipe(
        source=read_artifact(fields.table("from").only(*_ARTIFACT_KEYS)),
        requires=tuple(sorted(requires, key=lambda build: build.name)),
        toolchain=fields.text("toolchain", safe.WORD),
        settings=read_build_settings(fields.table("settings")),
        env=read_variables(fields.table("env")),
        uses_torch=bool(fields.flag("uses-torch")),
    )


def conda_table(package: CondaPackage) -> Table:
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


def read_conda(name: str, fields: Fields) -> CondaPackage:
    fields.only(
        "version", "build", "build-number", "channel", "subdir", "file", "sha256", "md5", "size", "depends", "seal"
    )
    return CondaPackage(
        name=name,
        version=fields.required("version", safe.WORD),
        build=fields.required("build", safe.WORD),
        build_number=fields.need("build-number", fields.number("build-number")),
        subdir=fields.choice("subdir", ("noarch", *Platform)),
        filename=fields.required("file", safe.WORD),
        sha256=fields.required("sha256", safe.SHA256),
        md5=fields.required("md5", safe.MD5),
        size=fields.need("size", fields.number("size")),
        depends=tuple(sorted(fields.texts("depends", safe.CONDA_SPEC))),
        channel=fields.text("channel", safe.WORD) or CondaPackage.channel,
    )


def target_table(target: Target) -> Table:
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


def read_target(fields: Fields) -> Target:
    fields.only("python", "platform", "glibc", "driver", "gpus", "base", "seal")
    rows = [row.only("name", "sm") for row in fields.rows("gpus")]
    gpus = [Gpu(row.required("name"), row.need("sm", row.number("sm"))) for row in rows]
    return Target(
        python=fields.need("python", fields.parsed("python", parse_python)),
        platform=Platform(fields.choice("platform", Platform)),
        glibc=fields.version("glibc"),
        driver=fields.version("driver"),
        gpus=tuple(sorted(gpus, key=lambda gpu: (gpu.arch, gpu.name))) if "gpus" in fields else None,
        base=fields.text("base", safe.IMAGE),
    )


def inputs_table(inputs: Inputs) -> Table:
    return present(
        {
            "as-of": inputs.as_of and as_of_value(inputs.as_of),
            "requires": _sorted(inputs.requires) or [],
            "conda": _sorted(inputs.conda),
            "build": {name: settings_table(settings) for name, settings in sorted(inputs.build.items())} or None,
            "projects": {path: _sorted(facts) or [] for path, facts in sorted(inputs.projects.items())} or None,
        }
    )


def read_inputs(fields: Fields) -> Inputs:
    fields.only("as-of", "requires", "conda", "build", "projects", "seal")
    projects = fields.table("projects")
    return Inputs(
        requires=tuple(sorted(fields.texts("requires"))),
        conda=tuple(sorted(fields.texts("conda", safe.CONDA_SPEC))),
        build=read_build_tables(fields.table("build")),
        as_of=fields.parsed("as-of", parse_as_of),
        projects={path: tuple(sorted(projects.texts(path))) for path in projects.keys(safe.PATH)},
    )
