"""Read and write lockgen.lock.

Each table carries a seal: a short hash of its own data, blind to comments and order. It shows an edit by hand or by a
merge, and which package it touched. It is no signature: whoever can write the file can compute one.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lockgen.formats import lock_tables, toml_text
from lockgen.formats.lock_rocm import names_rocm
from lockgen.formats.lock_tables import Data
from lockgen.formats.names import LOCK_FILE
from lockgen.model.build import Build
from lockgen.model.lock import DEFAULT_TARGET, CondaPackage, Edit, Lock, Resolution
from lockgen.model.origin import FROM_DEFAULT_INDEX
from lockgen.model.stack import Stack
from lockgen.runtime.files import read_text
from lockgen.tables.document import Document, line_of
from lockgen.tables.schema import FieldError, MissingKey, Unrecognised, structure

FORMAT = 2
"""The newest. It is written only for what format 1 cannot express: several resolutions, import bounds, newer keys."""
_HEADER = "Written by `lockgen lock` from env.toml. Change that file, not this one."
_RESTORE = f"restore {LOCK_FILE} from version control (either side of a merge) or delete it; then run `lockgen lock`"
_MAX_LOCATED_EDITS = 20

TablePath = tuple[str, ...]


def read_lock(folder: Path) -> Lock | None:
    file = folder / LOCK_FILE
    return parse_lock(read_text(file), file) if file.exists() else None


def build_to_table(build: Build) -> dict[str, Any]:
    """Plain data, fit for JSON."""
    return {"name": build.name, **lock_tables.build_table(build)}


def build_from_table(table: Mapping[str, Any], file: Path | str = "a build record") -> Build:
    with Document("", file).at("build"):
        row = structure(lock_tables.NamedBuildTable, table)
    return row.build(row.name)


def lock_digest(lock: Lock) -> str:
    """The same for two locks exactly when they would be written the same."""
    return hashlib.sha256(json.dumps(_sections(lock), default=str).encode()).hexdigest()


def render_lock(lock: Lock) -> str:
    text = [toml_text.comment(_HEADER)]
    for path, table in _sections(lock):
        if _is_conda_group(path):
            rows = {name: _sealed((*path, name), row) for name, row in table.items()}
            text += [toml_text.section(path, _sealed(path, {"names": " ".join(table)}))]
            text += [toml_text.section((*path, "packages"), rows)]
        else:
            sealed = _sealed(path, table)
            nested = {key: sealed.pop(key) for key in ("recipe", "projects") if key in sealed}
            text += [toml_text.section(path, sealed)]
            text += [toml_text.section((*path, key), part) for key, part in nested.items()]
    return "".join(text)


def _prefix(target: str) -> TablePath:
    return () if target == DEFAULT_TARGET else ("targets", target)


def _is_conda_group(path: TablePath) -> bool:
    return (path[2:] if path[:1] == ("targets",) else path)[:1] in (("conda",), ("toolchain",))


def _sections(lock: Lock) -> list[tuple[TablePath, Data]]:
    lock = lock.focused(DEFAULT_TARGET)
    further = sorted(lock.resolutions.keys() - {DEFAULT_TARGET})
    (_, head), target, *rest = _resolution_sections(lock.resolutions[DEFAULT_TARGET])
    has_imports = any(build.imports for build in lock.pick().stack.values())
    is_for_mac = not lock.pick().target.platform.is_linux
    is_for_amd = names_rocm(lock.pick())
    is_newer = further or is_for_amd or is_for_mac or has_imports or lock.inputs.has_last_word or lock.inputs.indexes
    top = toml_text.present(
        {"format": 2 if is_newer or lock.inputs.conda_channels else 1, "target-names": further or None}
    )
    sections = [((), top | head), target, (("spec",), lock_tables.inputs_table(lock.inputs)), *rest]
    for name in further:
        sections += [(_prefix(name) + path, table) for path, table in _resolution_sections(lock.resolutions[name])]
    return sections


def _resolution_sections(resolution: Resolution) -> list[tuple[TablePath, Data]]:
    head = {"roots": sorted(set(resolution.roots)), "runtime-toolchain": resolution.runtime_toolchain}
    head["without"] = sorted(resolution.without) or None
    return [
        ((), toml_text.present(head)),
        (("target",), lock_tables.target_table(resolution.target)),
        *((("package", name), _package_table(resolution, build)) for name, build in resolution.stack.items()),
        (("conda",), _conda_rows(resolution.conda)),
        *((("toolchain", key), _conda_rows(packages)) for key, packages in sorted(resolution.toolchains.items())),
    ]


def _package_table(resolution: Resolution, build: Build) -> Data:
    from_an_index = build.artifact is not None and build.origin == FROM_DEFAULT_INDEX and build.artifact.is_wheel
    table = lock_tables.build_table(
        replace(build, requires=()) if from_an_index and not (build.torch or build.built_for) else build
    )
    if dependencies := resolution.dependencies.get(build.name):
        table["dependencies"] = sorted(set(dependencies))
    if groups := resolution.only_in.get(build.name):
        table["groups"] = sorted(groups)
    if build.imports:
        table["imports"] = sorted(map(lock_tables.import_table, build.imports), key=str)
    if recipe := resolution.recipes.get(build.name):
        requires = tuple(replace(tool, requires=()) for tool in recipe.requires)
        table["recipe"] = lock_tables.recipe_table(replace(recipe, requires=requires))
    return table


def _conda_rows(packages: Iterable[CondaPackage]) -> Data:
    return {package.name: lock_tables.conda_table(package) for package in sorted(packages, key=lambda one: one.name)}


def _sealed(path: TablePath, table: Data) -> Data:
    return {**table, "seal": _seal(path, table)}


def _seal(path: TablePath, table: Data) -> str:
    content = unordered({key: item for key, item in table.items() if key != "seal"})
    return hashlib.sha256(json.dumps([path, content], default=str).encode()).hexdigest()[:8]


def unordered(item: object) -> object:
    if isinstance(item, dict):
        return {key: unordered(item[key]) for key in sorted(item)}
    return sorted(map(unordered, item), key=str) if isinstance(item, list) else item


def parse_lock(text: str, file: Path | str = LOCK_FILE) -> Lock:
    document = Document(text, file, fix=_RESTORE)
    data = document.data
    with document.at():
        _check_format(data)
        top = structure(lock_tables.LockTable, data)
        if DEFAULT_TARGET in top.targets:
            raise FieldError("the default target's tables take no prefix", path=("targets", DEFAULT_TARGET))
    resolutions = {name: table.value() for name, table in {DEFAULT_TARGET: top, **top.targets}.items()}
    tables = {DEFAULT_TARGET: data, **data.get("targets", {})}
    edits = [edit for name, table in tables.items() for edit in _edits(name, table)]
    for name in sorted(top.targets.keys() ^ set(top.target_names)):
        edits.append(Edit((), change="added" if name in top.targets else "removed", target=name))
    edits[:_MAX_LOCATED_EDITS] = [_located(edit, text) for edit in edits[:_MAX_LOCATED_EDITS]]
    return Lock(top.spec.value(), resolutions, tuple(edits))


def _check_format(data: Data) -> None:
    """Before any other field, since a newer format may have any."""
    if "format" not in data:
        raise MissingKey("format")
    found = structure(int, data["format"], ("format",))
    problem = f"this lock has format {found}, and this lockgen reads formats 1 to {FORMAT}"
    if found > FORMAT:
        raise Unrecognised(problem, "upgrade lockgen", ("format",))
    if found < 1:
        raise FieldError(problem, path=("format",))
    if found == 1 and (later := data.keys() & {"target-names", "targets"}):
        raise FieldError("unknown key in format 1", path=(min(later),))


def _edits(target: str, top: Data) -> list[Edit]:
    edits: list[Edit] = []

    def examine(path: TablePath, table: Data, package: str | None = None) -> None:
        if table.get("seal") != _seal(_prefix(target) + path, table):
            edits.append(Edit(path, package, "edited" if "seal" in table or not package else "added"))

    examine((), {key: item for key, item in top.items() if not isinstance(item, dict)})
    for key in ("target", "spec") if target == DEFAULT_TARGET else ("target",):
        examine((key,), top.get(key, {}))
    for name, table in top.get("package", {}).items():
        examine(("package", name), table, name)
    groups: dict[TablePath, Data] = {("toolchain", key): one for key, one in top.get("toolchain", {}).items()}
    groups["conda",] = top.get("conda", {})
    for path, group in groups.items():
        names, rows = str(group.get("names", "")).split(), group.get("packages", {})
        examine(path, {key: item for key, item in group.items() if key != "packages"})
        for name, row in rows.items():
            examine((*path, name), row, name)
        edits += [Edit((*path, name), name, "removed") for name in names if name not in rows]
        edits += [Edit((*path, name), name, "added") for name in rows if name not in names]
    return [replace(edit, target=target) for edit in edits]


def _located(edit: Edit, text: str) -> Edit:
    path = edit.section
    if edit.package and _is_conda_group(path):
        path = (*path[:-1], "packages", path[-1])
    return replace(edit, line=line_of(text, _prefix(edit.target) + path))


def without_edits(lock: Lock, target: str = DEFAULT_TARGET) -> Resolution:
    """What a new solve may keep of a resolution, so that locking again never seals an edit."""
    old, edited = lock.pick(target), {edit.section[:2] for edit in lock.edits if edit.target == target}
    toolchains = {key: packages for key, packages in old.toolchains.items() if ("toolchain", key) not in edited}
    return replace(
        old,
        stack=Stack(build for build in old.stack.values() if ("package", build.name) not in edited),
        conda=tuple(package for package in old.conda if ("conda", package.name) not in edited),
        recipes={
            name: recipe
            for name, recipe in old.recipes.items()
            if ("package", name) not in edited and recipe.toolchain in (None, *toolchains)
        },
        toolchains=toolchains,
        runtime_toolchain=old.runtime_toolchain if old.runtime_toolchain in toolchains else None,
    )
