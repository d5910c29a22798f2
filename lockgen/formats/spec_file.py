"""Read and write an env.toml."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.formats import safe, toml_text
from lockgen.formats.channels import bound_requirement, parse_channel
from lockgen.formats.index_tables import IndexTable, index_table, read_indexes
from lockgen.formats.last_word import by_name, parse_allowed, parse_constraint, parse_override
from lockgen.formats.names import SPEC_FILE
from lockgen.formats.spec_targets import MOVE_UP, SpecNamedTarget, SpecTarget, default_target, named_targets
from lockgen.formats.values import (
    as_of_value,
    canonical,
    parse_as_of,
    parse_requirement,
    parse_wanted,
)
from lockgen.model.lock import CondaPackage
from lockgen.model.problem import Problem
from lockgen.model.spec import BuildSettings, Spec, Wanted
from lockgen.model.target import DEFAULT_TARGET, Target
from lockgen.model.urls import public_text
from lockgen.runtime.files import read_text
from lockgen.tables.document import Document
from lockgen.tables.schema import FieldError, Table, structure

if TYPE_CHECKING:
    from lockgen.catalogue.catalogue import Catalogue
    from lockgen.model.lock import Lock


def _conda_side(table: "_SpecConda") -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The requirements and the channels. conda-forge alone goes without saying."""
    channels = tuple(dict.fromkeys(table.channels)) or (CondaPackage.channel,)
    for position, text in enumerate(table.requires):
        if (channel := text.rpartition("::")[0]) and channel not in channels:
            fix = f"drop the channel, or set channels = {json.dumps([*channels, channel])}"
            raise FieldError(f"{text!r} names a channel that is not listed", fix, ("requires", position))
    if channels == (CondaPackage.channel,):
        return tuple(text.rpartition("::")[2] for text in table.requires), ()
    return tuple(table.requires), channels


class BuildSettingsTable(Table):
    advice = MOVE_UP
    disable: Sequence[safe.Word] = ()
    env: safe.Variables = field(default_factory=dict)
    requires: Sequence[Annotated[Requirement, parse_requirement]] = ()

    def value(self) -> BuildSettings:
        return BuildSettings(tuple(map(str.lower, self.disable)), self.env, tuple(map(canonical, self.requires)))


class _SpecConda(Table):
    advice = MOVE_UP
    requires: Sequence[Annotated[str, bound_requirement]] = ()
    channels: Sequence[Annotated[str, parse_channel]] = ()


class _SpecFile(Table):
    advice = dict.fromkeys(SpecTarget.__annotations__, "move it under [target]") | dict.fromkeys(
        ("dependencies", "packages"), "did you mean requires?"
    )
    as_of: Annotated[datetime, parse_as_of] | None = None
    requires: Sequence[Annotated[Wanted, parse_wanted]] = ()
    constraints: Sequence[Annotated[Requirement, parse_constraint]] = ()
    overrides: Sequence[Annotated[Requirement, parse_override]] = ()
    groups: Mapping[str, Sequence[Annotated[Wanted, parse_wanted]]] = field(default_factory=dict)
    allow: Mapping[str, Sequence[Annotated[str, parse_allowed]]] = field(default_factory=dict)
    target: SpecTarget = field(default_factory=SpecTarget)
    targets: Mapping[str, SpecNamedTarget] = field(default_factory=dict)
    conda: _SpecConda = field(default_factory=_SpecConda)
    build: Mapping[str, BuildSettingsTable] = field(default_factory=dict)
    indexes: Mapping[str, IndexTable] = field(default_factory=dict)


def read_spec(folder: Path, catalogue: "Catalogue", lock: "Lock | None" = None) -> Spec:
    """With `lock`, an image or a GPU that only the locking user's catalogue has is taken as it was locked."""
    return parse_spec(read_text(folder / SPEC_FILE), folder, catalogue, lock)


def read_spec_text(folder: Path) -> str:
    """The file with its byte-order mark and line ends, which an edit keeps."""
    read_text(folder / SPEC_FILE)
    return (folder / SPEC_FILE).read_bytes().decode(errors="replace")


def placed_in_spec(problem: Problem, folder: Path) -> Problem:
    """With the line that asks for its package, if one does."""
    if problem.file is None and problem.package:
        for number, line in enumerate(read_text(folder / SPEC_FILE).split("\n"), 1):
            names = re.findall(r"""["']\s*([\w.-]+)""", line.partition("#")[0])
            if any(canonicalize_name(name) == problem.package for name in names):
                return replace(problem, file=str(folder / SPEC_FILE), line=number)
    return problem


def parse_spec(text: str, folder: Path, catalogue: "Catalogue", lock: "Lock | None" = None) -> Spec:
    return spec_in(Document(text, folder / SPEC_FILE), folder, catalogue, lock)


def spec_in(document: Document, folder: Path, catalogue: "Catalogue", lock: "Lock | None" = None) -> Spec:
    top = document.read(_SpecFile)
    locked = {name: resolution.target for name, resolution in lock.resolutions.items()} if lock else {}
    with document.at("target"):
        target = default_target(top.target, catalogue, locked.get(DEFAULT_TARGET))
    with document.at("targets"):
        targets = named_targets(top.targets, top.target, target, catalogue, locked)
    build: dict[str, BuildSettings] = {}
    for key, table in top.build.items():
        name = canonicalize_name(key)
        with document.at("build", key):
            if not safe.NAME.fits(name):
                raise FieldError("not a package name", "write [build.PACKAGE]")
            if name in build:
                raise FieldError(f"a second table for {name}", "merge the two")
        build[name] = table.value()
    with document.at():
        groups, allow = by_name("groups", top.groups), by_name("allow", top.allow)
    with document.at("conda"):
        conda, channels = _conda_side(top.conda)
    spec = Spec(target, tuple(top.requires), top.as_of, conda, build, folder, targets=targets, conda_channels=channels)
    with document.at("indexes"):
        spec = replace(spec, indexes=read_indexes(top.indexes))
    return replace(spec, constraints=tuple(top.constraints), overrides=tuple(top.overrides), groups=groups, allow=allow)


def check_requires(text: str, folder: Path) -> None:
    """All that an edit of the requirements needs of a spec."""
    document = Document(text, folder / SPEC_FILE)
    with document.at():
        structure(_SpecFile, {key: document.data[key] for key in document.data.keys() & {"requires", "groups"}})


def settings_table(settings: BuildSettings) -> dict[str, object]:
    table = {
        "disable": sorted(set(settings.disable)),
        "env": variables_table(settings.env),
        "requires": sorted(map(public_text, settings.requires)),
    }
    return {key: item for key, item in table.items() if item}


def variables_table(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: public_text(text) for name, text in sorted(variables.items())}


def render_spec(
    spec: Spec, header: Sequence[str] = (), comments: Mapping[str, str] | None = None, footer: Sequence[str] = ()
) -> str:
    """`comments` go above the requirement whose text they are keyed by, or the key: "as-of", "gpus" and so on."""
    notes = comments or {}

    def note(key: str, indent: str = "") -> str:
        lines = toml_text.comment(notes[key]).splitlines(keepends=True) if key in notes else []
        return "".join(indent + line for line in lines)

    text = "".join(map(toml_text.comment, header)) + ("\n" if header else "")
    if spec.as_of:
        text += note("as-of") + toml_text.assignment("as-of", as_of_value(spec.as_of))
    items = "".join(f"{note(str(wanted), '    ')}    {toml_text.value(str(wanted))},\n" for wanted in spec.requires)
    text += f"{note('requires')}requires = [\n{items}]\n"
    for key, listed in (("constraints", spec.constraints), ("overrides", spec.overrides)):
        text += note(key) + toml_text.assignment(key, list(map(str, listed))) if listed else ""
    text += f"\n{note('target')}[target]\n"
    for key, item in spec_target_table(spec.target).items():
        text += note(key) + ("" if item is None else toml_text.assignment(key, item))
    for key, lists in (("groups", spec.groups), ("allow", spec.allow)):
        text += toml_text.section((key,), {name: list(map(str, lists[name])) for name in lists}) if lists else ""
    if spec.conda or spec.conda_channels:
        table = {"channels": spec.conda_channels or None, "requires": spec.conda or None}
        text += toml_text.section(("conda",), toml_text.present(table))
    for index in spec.indexes:
        text += toml_text.section(("indexes", index.name), index_table(index))
    for name, settings in spec.build.items():
        text += toml_text.section(("build", name), settings_table(settings))
    return text + ("\n" if footer else "") + "".join(map(toml_text.comment, footer))


def spec_target_table(target: Target) -> dict[str, object]:
    return {
        "python": str(target.python),
        "platform": target.platform,
        "glibc": target.glibc and str(target.glibc),
        "macos": target.macos and str(target.macos),
        "driver": target.driver and driver_text(target.driver),
        "gpus": None if target.gpus is None else [gpu.name for gpu in target.gpus],
        "base": target.base,
    }


def driver_text(driver: Version) -> str:
    """As NVIDIA spells it: 535.104.05."""
    return ".".join(f"{part:02}" for part in driver.release)
