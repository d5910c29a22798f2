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

from lockgen.formats import lock_tables, safe, toml_text
from lockgen.formats.fields import Fields, line_of, load_toml
from lockgen.formats.lock_tables import Table
from lockgen.formats.names import LOCK_FILE
from lockgen.model.build import Build
from lockgen.model.lock import CondaPackage, Edit, Lock
from lockgen.model.stack import Stack
from lockgen.runtime.files import read_text

FORMAT = 1
_HEADER = "Written by `lockgen lock` from env.toml. Change that file, not this one."
_RESTORE = f"restore {LOCK_FILE} from version control (either side of a merge) or delete it; then run `lockgen lock`"
_MAX_LOCATED_EDITS = 20


def read_lock(folder: Path) -> Lock | None:
    file = folder / LOCK_FILE
    return parse_lock(read_text(file), file) if file.exists() else None


def build_to_table(build: Build) -> dict[str, Any]:
    """Plain data, fit for JSON."""
    return {"name": build.name, **lock_tables.build_table(build)}


def build_from_table(table: Mapping[str, Any], file: Path | str = "a build record") -> Build:
    fields = Fields({"build": table}, str(file)).table("build")
    return lock_tables.read_build(fields.required("name", safe.NAME), fields, "name")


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


def _is_conda_group(path: tuple[str, ...]) -> bool:
    return path[:1] in (("conda",), ("toolchain",))


def _sections(lock: Lock) -> list[tuple[tuple[str, ...], Table]]:
    top = {"format": FORMAT, "roots": sorted(set(lock.roots)), "runtime-toolchain": lock.runtime_toolchain}
    return [
        ((), toml_text.present(top)),
        (("target",), lock_tables.target_table(lock.target)),
        (("spec",), lock_tables.inputs_table(lock.inputs)),
        *((("package", name), _package_table(lock, build)) for name, build in lock.stack.items()),
        (("conda",), _conda_rows(lock.conda)),
        *((("toolchain", key), _conda_rows(packages)) for key, packages in sorted(lock.toolchains.items())),
    ]


def _package_table(lock: Lock, build: Build) -> Table:
    artifact = build.artifact
    from_an_index = artifact is not None and artifact.source == "index" and artifact.is_wheel
    table = lock_tables.build_table(
        replace(build, requires=()) if from_an_index and not (build.torch or build.built_for) else build
    )
    if dependencies := lock.dependencies.get(build.name):
        table["dependencies"] = sorted(set(dependencies))
    if recipe := lock.recipes.get(build.name):
        requires = tuple(replace(tool, requires=()) for tool in recipe.requires)
        table["recipe"] = lock_tables.recipe_table(replace(recipe, requires=requires))
    return table


def _conda_rows(packages: Iterable[CondaPackage]) -> Table:
    return {package.name: lock_tables.conda_table(package) for package in sorted(packages, key=lambda one: one.name)}


def _sealed(path: tuple[str, ...], table: Table) -> Table:
    return {**table, "seal": _seal(path, table)}


def _seal(path: tuple[str, ...], table: Table) -> str:
    content = unordered({key: item for key, item in table.items() if key != "seal"})
    return hashlib.sha256(json.dumps([path, content], default=str).encode()).hexdigest()[:8]


def unordered(item: object) -> object:
    if isinstance(item, dict):
        return {key: unordered(item[key]) for key in sorted(item)}
    return sorted(map(unordered, item), key=str) if isinstance(item, list) else item


def parse_lock(text: str, file: Path | str = LOCK_FILE) -> Lock:
    top = load_toml(text, file, fix=_RESTORE)
    found = top.need("format", top.number("format"))
    if found != FORMAT:
        fix = "upgrade lockgen" if found > FORMAT else None
        raise top.error("format", f"this lock has format {found}, and this lockgen reads format {FORMAT}", fix)
    top.only("format", "roots", "runtime-toolchain", "seal", "target", "spec", "package", "conda", "toolchain")
    packages = dict(top.table("package").tables(safe.NAME))
    builds = [lock_tables.read_build(name, table, "dependencies", "recipe", "seal") for name, table in packages.items()]
    lock = Lock(
        target=lock_tables.read_target(top.table("target")),
        inputs=lock_tables.read_inputs(top.table("spec")),
        stack=Stack(builds),
        roots=tuple(sorted(top.texts("roots", safe.NAME))),
        dependencies={name: tuple(sorted(table.texts("dependencies", safe.NAME))) for name, table in packages.items()},
        conda=_read_conda_group(top.table("conda")),
        recipes={
            name: lock_tables.read_recipe(table.table("recipe"))
            for name, table in packages.items()
            if "recipe" in table
        },
        toolchains={key: _read_conda_group(group) for key, group in top.table("toolchain").tables(safe.WORD)},
        runtime_toolchain=top.text("runtime-toolchain", safe.WORD),
    )
    return replace(lock, edits=_edits(top, text))


def _read_conda_group(group: Fields) -> tuple[CondaPackage, ...]:
    rows = dict(group.only("names", "seal", "packages").table("packages").tables(safe.WORD))
    return tuple(lock_tables.read_conda(name, rows[name]) for name in sorted(rows))


def _edits(top: Fields, text: str) -> tuple[Edit, ...]:
    edits: list[Edit] = []

    def examine(path: tuple[str, ...], table: Table, package: str | None = None) -> None:
        if table.get("seal") != _seal(path, table):
            edits.append(Edit(path, package, "edited" if "seal" in table or not package else "added"))

    examine((), {key: item for key, item in top.raw.items() if not isinstance(item, dict)})
    for key in ("target", "spec"):
        examine((key,), top.table(key).raw)
    for name, table in top.table("package").tables():
        examine(("package", name), table.raw, name)
    groups: dict[tuple[str, ...], Fields] = {("toolchain", key): one for key, one in top.table("toolchain").tables()}
    groups["conda",] = top.table("conda")
    for path, group in groups.items():
        names, rows = (group.text("names") or "").split(), dict(group.table("packages").tables())
        examine(path, {key: item for key, item in group.raw.items() if key != "packages"})
        for name, row in rows.items():
            examine((*path, name), row.raw, name)
        edits += [Edit((*path, name), name, "removed") for name in names if name not in rows]
        edits += [Edit((*path, name), name, "added") for name in rows if name not in names]
    return tuple(_located(edit, text) if count < _MAX_LOCATED_EDITS else edit for count, edit in enumerate(edits))


def _located(edit: Edit, text: str) -> Edit:
    path = edit.section
    if edit.package and _is_conda_group(path):
        path = (*path[:-1], "packages", path[-1])
    return replace(edit, line=line_of(text, path))


def without_edits(lock: Lock) -> Lock:
    """What a new solve may keep of this lock, so that locking again never seals an edit."""
    if not lock.edits:
        return lock
    names = {edit.package for edit in lock.edits if edit.section[:1] == ("package",)}
    groups = {edit.section[:2] if edit.section[:1] == ("toolchain",) else edit.section[:1] for edit in lock.edits}
    conda_names = {edit.package for edit in lock.edits if edit.section[:1] == ("conda",)}
    toolchains = {key: packages for key, packages in lock.toolchains.items() if ("toolchain", key) not in groups}
    return replace(
        lock,
        stack=Stack(build for build in lock.stack.values() if build.name not in names),
        conda=tuple(package for package in lock.conda if package.name not in conda_names),
        recipes={
            name: recipe
            for name, recipe in lock.recipes.items()
            if name not in names and recipe.toolchain in (None, *toolchains)
        },
        toolchains=toolchains,
        runtime_toolchain=lock.runtime_toolchain if lock.runtime_toolchain in toolchains else None,
    )
