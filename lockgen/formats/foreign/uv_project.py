"""The pyproject.toml from which uv makes uv.lock.

Every package is pinned and has its dependencies declared. So uv has nothing to choose, runs no build backend, and
contacts no host but the indexes.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any
from urllib.parse import quote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lockgen.formats import toml_text
from lockgen.formats.consistency import drift, in_target
from lockgen.formats.foreign.packages import (
    Facts,
    PipPackage,
    build_tools_of,
    differences,
    filename_in,
    packages_of,
    short_hash,
    urls_of,
)
from lockgen.formats.foreign.uv_markers import project_for
from lockgen.formats.lock_format import unordered
from lockgen.formats.names import LOCK_FILE, PYPROJECT_FILE
from lockgen.formats.safe import normal_path
from lockgen.model.build import TORCH
from lockgen.model.lock import Resolution
from lockgen.model.origin import PYTORCH_INDEX_URL, FromIndex, Index, is_editable
from lockgen.model.problem import Problem
from lockgen.model.urls import public_text
from lockgen.session import Session

PROJECT_NAME = "lockgen-environment"
_HEADER = "Written by `lockgen lock` so that `uv sync --locked` works here. Change env.toml, not this file."

Table = dict[str, Any]


def uv_project(session: Session, resolution: Resolution, python: str) -> Table:
    """`python` is the requires-python."""
    packages = packages_of(resolution)
    urls = urls_of(session, [package for package in packages if package.url or _is_on_a_page(package)])
    built = [package for package in packages if package.recipe]
    tools_elsewhere = [tool for tool in build_tools_of(built) if tool.name not in resolution.stack]
    has_torch = any(package.name == TORCH for package in packages)
    settings = {
        "package": False,
        "environments": [resolution.target.platform.marker],
        "no-binary-package": [package.name for package in built if isinstance(package.origin, FromIndex)],
        "no-build-isolation-package": [one.name for one in built if one.needs_torch_to_build and not has_torch],
        "dependency-metadata": [_metadata(package) for package in packages],
        "index": _indexes(session, [*packages, *tools_elsewhere]),
        "sources": {one.name: _tools_source(one) for one in tools_elsewhere}
        | {package.name: source for package in packages if (source := _source(package))},
        "extra-build-dependencies": {
            package.name: tools for package in built if (tools := build_tools(session, package, packages))
        },
        "extra-build-variables": {one.name: dict(one.recipe.env) for one in built if one.recipe and one.recipe.env},
    }
    pins = {package.name: _requirement(package, urls.get(package.name)) for package in packages}
    names = sorted({group for package in packages for group in package.groups})
    groups = {name: [pins[one.name] for one in packages if name in one.groups] for name in names}
    return {
        **({"dependency-groups": groups} if groups else {}),
        "project": {
            "name": PROJECT_NAME,
            "version": "0",
            "requires-python": python,
            "dependencies": [pins[package.name] for package in packages if not package.groups],
        },
        "tool": {
            "uv": {key: item for key, item in settings.items() if item or item is False}
            | ({"default-groups": []} if groups else {})
        },
    }


def _requirement(package: PipPackage, url: str | None) -> str:
    if url:
        return f"{package.name} @ {package.direct(url)}"
    return package.name if package.path else f"{package.name}=={package.version}"


def _metadata(package: PipPackage) -> Table:
    requires = {"requires-dist": list(package.dependencies)} if package.dependencies else {}
    return {"name": package.name, "version": str(package.version), **requires}


def further_index(package: PipPackage) -> Index | None:
    origin = package.origin
    return origin.index if isinstance(origin, FromIndex) and origin.index.url else None


def _is_on_a_page(package: PipPackage) -> bool:
    """uv is given such a file's own URL. From the page it would lock no hash, and any file of that name."""
    return bool((index := further_index(package)) and index.flat)


def _index_name(variant: str) -> str:
    return f"pytorch-{variant}".replace("/", "-")


def _source(package: PipPackage) -> Table | None:
    if package.path:
        return {"path": package.path} | ({"editable": True} if is_editable(package.origin) else {})
    if index := further_index(package):
        return None if index.flat else {"index": index.name}
    return {"index": _index_name(package.artifact.variant)} if package.artifact.variant else None


def _tools_source(tool: PipPackage) -> Table | None:
    return {"index": index.name} if (index := further_index(tool)) else _source(tool)


def _indexes(session: Session, packages: Sequence[PipPackage]) -> list[Table]:
    import tomli

    indexes: list[Table] = tomli.loads(session.uv.index_config())["index"]
    for variant in sorted({one.artifact.variant for one in packages if one.artifact.variant}):
        url = public_text(session.settings.rewrite(f"{PYTORCH_INDEX_URL}/{variant}"))
        indexes.append({"name": _index_name(variant), "url": url, "explicit": True})
    # Under the spec's names, by which uv finds their logins.
    for index in sorted(set(filter(None, map(further_index, packages))), key=lambda each: each.name):
        url, kind = public_text(session.settings.rewrite(str(index.url))), {"format": "flat"} if index.flat else {}
        indexes.append({"name": index.name, "url": url, "explicit": True, **kind})
    return indexes


def build_tools(session: Session, package: PipPackage, packages: Sequence[PipPackage]) -> list[object]:
    """The locked build requirements. With match-runtime, uv builds for the locked torch and keys its cache on it."""
    if package.recipe is None:
        return []
    row = session.catalogue.package(package.name, package.version)
    undeclared = [*package.recipe.settings.requires, *(row.build.requires if row and row.build else ())]
    names = {canonicalize_name(Requirement(text).name) for text in undeclared}
    pins = {tool.name: f"{tool.name}=={tool.version}" for tool in package.recipe.requires}
    pins |= {one.name: f"{one.name}=={one.version}" for one in packages if one.name in names - {TORCH, *pins}}
    uses_torch = package.needs_torch_to_build and any(one.name == TORCH for one in packages)
    return [*([{"requirement": TORCH, "match-runtime": True}] if uses_torch else []), *sorted(pins.values())]


def render_uv_project(project: Table, digest: str, files: Sequence[str] = ()) -> str:
    """`files` are short hashes of the files that uv.lock lists, most of which lockgen.lock does not know."""
    settings = project["tool"]["uv"]
    tables = {key: item for key, item in settings.items() if isinstance(item, dict)}
    record = {
        "lock": digest[:16],
        "seal": _seal(project),
        "files": [" ".join(group) for _, group in groupby(sorted(files), key=lambda mark: mark[0])],
    }
    return "".join(
        [
            toml_text.comment(_HEADER),
            toml_text.section(("project",), project["project"]),
            *(toml_text.section((key,), project[key]) for key in project.keys() & {"dependency-groups"}),
            toml_text.section(("tool", "uv"), {key: item for key, item in settings.items() if key not in tables}),
            *(toml_text.section(("tool", "uv", key), table) for key, table in tables.items()),
            toml_text.section(("tool", "lockgen"), record),
        ]
    )


def _seal(project: Table) -> str:
    """Of all that is not compared package by package, and with no URL in it."""
    settings = dict(project["tool"]["uv"])
    settings["index"] = [{**index, "url": None} for index in settings.get("index", ())]
    rest = {key: item for key, item in project.items() if key not in ("project", "tool")}
    if groups := rest.get("dependency-groups"):
        rest["dependency-groups"] = {name: [Requirement(text).name for text in groups[name]] for name in groups}
    content = [{**project["project"], "dependencies": None}, settings, rest]
    return short_hash(json.dumps(unordered(content), default=str))


def recorded_files(project: Table) -> set[str]:
    return set(" ".join(project["tool"]["lockgen"]["files"]).split())


def uv_project_drift(project: Table, parts: Mapping[str, Resolution], digest: str | None) -> list[Problem]:
    record, problems = project["tool"]["lockgen"], []
    for name, resolution in parts.items():
        seen = project_for(project, resolution.target) if len(parts) > 1 else project
        if found := _package_drift(seen, resolution):
            return [in_target(name, problem) for problem in found]
    if record["seal"] != _seal(project):
        problems.append(drift(f"the settings in {PYPROJECT_FILE} were edited"))
    if digest and record["lock"] != digest[:16]:
        problems.append(drift(f"{PYPROJECT_FILE} was written for another {LOCK_FILE}"))
    return problems


def _package_drift(project: Table, resolution: Resolution) -> list[Problem]:
    settings = project["tool"]["uv"]
    locked = {(one.name, str(one.version)) for one in packages_of(resolution)}
    # Another target may have another version of a package.
    told = sorted(settings.get("dependency-metadata", ()), key=lambda one: (one["name"], one.get("version")) in locked)
    declared = {entry["name"]: entry for entry in told}
    grouped = {text for group in project.get("dependency-groups", {}).values() for text in group}
    pins = (*project["project"]["dependencies"], *sorted(grouped))
    found = [_facts(text, settings.get("sources", {}), declared) for text in pins]
    expected = dict(
        _facts(
            _requirement(one, quote(str(one.artifact.filename)) if _is_on_a_page(one) else one.url),
            {one.name: _source(one)},
            {one.name: _metadata(one)},
        )
        for one in packages_of(resolution)
    )
    return list(differences(PYPROJECT_FILE, found, expected))


def _facts(text: str, sources: Mapping[str, Table | None], declared: Mapping[str, Table]) -> tuple[str, Facts]:
    """All that another mirror leaves the same."""
    requirement = Requirement(text)
    name = canonicalize_name(requirement.name)
    url, _, fragment = (requirement.url or "").partition("#")
    fragments = dict(part.partition("=")[::2] for part in fragment.split("&"))
    source = sources.get(name)
    return name, {
        "pin": str(requirement.specifier),
        "version": declared.get(name, {}).get("version"),
        "file": filename_in(url) if filename_in(url).endswith(".whl") else None,
        "sha256": fragments.get("sha256"),
        "commit": url.rpartition("@")[2] if url.startswith("git+") else None,
        "subdirectory": fragments.get("subdirectory"),
        "source": {**source, "path": normal_path(source["path"])} if source and "path" in source else source,
        "dependency list": sorted(declared.get(name, {}).get("requires-dist", ())),
        "condition": str(requirement.marker or "") or ",".join(requirement.extras) or None,
    }
