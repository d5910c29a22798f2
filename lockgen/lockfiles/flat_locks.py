"""poetry.lock and pdm.lock.

Neither has a library apart from its whole tool, and poetry-core does not read locks. Recent ones mark each package with
its groups and its marker. In older ones, what is installed follows from the project's requirements.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.lockfiles.contents import (
    LockContents,
    LockEntry,
    Parts,
    Stated,
    best_file,
    locked_file,
    locked_repository,
    normalised,
    package_lines,
)
from lockgen.lockfiles.manifest import Manifest
from lockgen.model.build import Artifact
from lockgen.model.markers import active_requirements, applies, parse_requirement
from lockgen.model.origin import Local
from lockgen.model.target import Target
from lockgen.model.urls import public_text
from lockgen.projects.poetry import poetry_requirement
from lockgen.tables.document import Document

Table = Mapping[str, Any]


@dataclass(frozen=True)
class _Node:
    name: str
    version: Version
    line: int
    artifact: Callable[[], Artifact | None]
    needs: Callable[[Iterable[str]], Iterable[Requirement]]
    """With these extras, on the target."""
    mentions: tuple[str, ...]
    """What it may need on any system."""
    index: str | None = None


def read_poetry_lock(text: str, file: Path, target: Target, parts: Parts, manifest: Manifest | None) -> LockContents:
    lock = Document(text, file, fix="run `poetry lock` again").data
    packages, old_files = lock.get("package", []), lock["metadata"].get("files", {})
    names = [str(canonicalize_name(each["name"])) for each in packages]
    offered = {str(canonicalize_name(extra)): normalised(listed) for extra, listed in lock.get("extras", {}).items()}
    extras = parts.extras_among([*offered, *(manifest.extras() if manifest else ())], file)
    known = {canonicalize_name(g) for each in packages for g in each.get("groups", [each.get("category", "main")])}
    known = {*known, *(manifest.groups() if manifest else ())} - {"main"}
    groups = parts.groups_among(known, manifest.default_groups("poetry") if manifest else (), file)
    groups += ["main"] if parts.main else []
    is_marked, twins = all("groups" in each for each in packages), {n for n, k in Counter(names).items() if k > 1}

    def is_chosen(package: Table, name: str) -> bool:
        if not is_marked:
            is_wanted = not package.get("optional") or any(name in offered.get(extra, ()) for extra in extras)
            return manifest is not None or (package.get("category", "main") in groups and is_wanted)
        markers = package.get("markers", {})
        by_group = (markers if isinstance(markers, str) else markers.get(group) for group in package["groups"])
        chosen = (m for m, group in zip(by_group, normalised(package["groups"]), strict=True) if group in groups)
        return any(_holds(marker, target, extras) for marker in chosen)

    nodes = [
        _poetry_node(package, name, line, old_files, target, twins)
        for package, name, line in zip(packages, names, package_lines(text, len(packages)), strict=True)
        if is_chosen(package, name)
    ]
    python = lock["metadata"].get("python-versions", "*")
    limit = None if python == "*" or "|" in python else Requirement(poetry_requirement("python", python)).specifier
    stated = manifest.stated("poetry", parts, target) if manifest else []
    alone = f"With no pyproject.toml beside {file.name}, " + (
        "only its main group is checked (--group)." if is_marked or known else "all its packages count as installed."
    )
    return LockContents(
        _entries(nodes, stated if manifest else None, keep_all=is_marked),
        requires_python=str(limit) if limit else None,
        assumptions=() if manifest else (alone,),
    )


def _poetry_node(package: Table, name: str, line: int, old_files: Table, target: Target, twins: set[str]) -> _Node:
    source = package.get("source", {})

    def artifact() -> Artifact | None:
        listed = package.get("files") or old_files.get(package["name"]) or old_files.get(name, ())
        match source.get("type"):
            case "git":
                return locked_repository(source["url"], source.get("resolved_reference"), source.get("subdirectory"))
            case "directory":
                return Artifact(Local(source["url"], bool(package.get("develop"))))
            case "url" | "file":
                return best_file([locked_file(source["url"], listed[0]["hash"] if listed else None)], target)
        files = [locked_file("", each["hash"], name=each["file"]) for each in listed]
        return best_file(files, target) if files else locked_file("", name="")

    def needs(extras: Iterable[str]) -> Iterator[Requirement]:
        offered = {str(canonicalize_name(extra)): texts for extra, texts in package.get("extras", {}).items()}
        asked = normalised(text.split()[0].partition("[")[0] for each in extras for text in offered.get(each, ()))
        for key, declared in package.get("dependencies", {}).items():
            for one in declared if isinstance(declared, list) else [declared]:
                table = {"version": one} if isinstance(one, str) else one
                if table.get("optional") and canonicalize_name(key) not in asked:
                    continue
                # Poetry's versions are slow to convert, and matter only where the lock has several.
                if canonicalize_name(key) in twins or {"python", "platform"} & table.keys():
                    text = poetry_requirement(key, table)
                else:
                    text = f"{key}[{','.join(table.get('extras', ()))}];{table.get('markers', '')}".rstrip(";")
                yield from active_requirements([text], target, tuple(extras))

    index = public_text(source["url"]) if source.get("type") == "legacy" else None
    return _Node(
        name, Version(package["version"]), line, artifact, needs, normalised(package.get("dependencies", ())), index
    )


def read_pdm_lock(text: str, file: Path, target: Target, parts: Parts, manifest: Manifest | None) -> LockContents:
    lock = Document(text, file, fix="run `pdm lock` again").data
    packages, metadata = lock.get("package", []), lock["metadata"]
    # PDM calls extras groups too.
    known = {*normalised(metadata.get("groups", ())), *([*manifest.groups(), *manifest.extras()] if manifest else ())}
    defaults = manifest.default_groups("pdm") if manifest else ()
    groups = {*parts.groups_among(known - {"default"}, defaults, file), *(["default"] if parts.main else ())}
    groups |= {*parts.extras_among(manifest.extras() if manifest else known, file)}
    is_marked = all("groups" in each for each in packages)
    with_extras: dict[tuple[str, str], list[Table]] = {}
    for package in packages:
        with_extras.setdefault((canonicalize_name(package["name"]), package["version"]), []).append(package)
    nodes = [
        _pdm_node(with_extras[canonicalize_name(package["name"]), package["version"]], line, metadata, target)
        for package, line in zip(packages, package_lines(text, len(packages)), strict=True)
        if not package.get("extras") and _holds(package.get("marker"), target)
        if not is_marked or groups & {*normalised(package["groups"])}
    ]
    stated = manifest.stated("pdm", parts, target) if manifest else []
    pythons = {each.get("requires_python") for each in metadata.get("targets", ())}
    alone = f"With no pyproject.toml beside {file.name}, " + (
        "only its default group is checked (--group)." if is_marked else "all its packages count as installed."
    )
    return LockContents(
        _entries(nodes, stated if manifest and not manifest.has_dynamic_requirements else None, keep_all=is_marked),
        requires_python=pythons.pop() if len(pythons) == 1 else None,
        assumptions=() if manifest else (alone,),
    )


def _pdm_node(tables: list[Table], line: int, metadata: Table, target: Target) -> _Node:
    """A package has one table of its own, and one more for each set of extras."""
    package = next(each for each in tables if not each.get("extras"))
    name = canonicalize_name(package["name"])

    def artifact() -> Artifact | None:
        listed = package.get("files") or metadata.get("files", {}).get(f"{name} {package['version']}", ())
        location = (package.get("url") or package.get("path") or "").replace("file:///${PROJECT_ROOT}", ".")
        if "git" in package:
            return locked_repository(package["git"], package.get("revision"), package.get("subdirectory"))
        if location and "://" not in location and not location.endswith((".whl", ".gz", ".zip")):
            return Artifact(Local(location, bool(package.get("editable"))))
        if location:
            return best_file([locked_file(location, listed[0]["hash"] if listed else None)], target)
        files = [locked_file(each.get("url", ""), each["hash"], name=each.get("file")) for each in listed]
        return best_file(files, target) if files else locked_file("", name="")

    def needs(extras: Iterable[str]) -> list[Requirement]:
        chosen = (each for each in tables if {*normalised(each.get("extras", ()))} <= {*extras})
        return active_requirements((text for each in chosen for text in each.get("dependencies", ())), target)

    named = (re.split(r"[^\w.-]", text)[0] for text in package.get("dependencies", ()))
    return _Node(name, Version(package["version"]), line, artifact, needs, normalised(named))


def _holds(marker: str | None, target: Target, extras: Sequence[str] = ()) -> bool:
    """`extra != "cpu"` is false as soon as that extra is among those chosen."""

    def decided(match: re.Match[str]) -> str:
        return f'os_name {"!=" if (canonicalize_name(match[2]) in extras) == (match[1] == "=") else "=="} ""'

    requirement = marker and parse_requirement("any;" + re.sub(r"""\bextra ([=!])= ["'](.*?)["']""", decided, marker))
    if marker and not requirement:
        raise ValueError(f"{marker!r} is not a marker")
    return not requirement or applies(requirement, target)


def _entries(nodes: list[_Node], stated: Sequence[Stated] | None, *, keep_all: bool) -> dict[str, LockEntry]:
    """Walks from the project's requirements, or else from the packages that nothing needs."""
    by_name: dict[str, list[_Node]] = {}
    for node in nodes:
        by_name.setdefault(node.name, []).append(node)
    reached: dict[str, tuple[_Node, set[str], set[str]]] = {}

    def walk(waiting: list[Requirement]) -> None:
        for wanted in (each for each in waiting if each.name in by_name):
            extras, versions = {*normalised(wanted.extras)}, by_name[wanted.name]
            if wanted.name in reached and extras <= reached[wanted.name][1]:
                continue
            fitting = [each for each in versions if wanted.specifier.contains(each.version, prereleases=True)]
            if len(fitting) > 1:
                fitting = [each for each in fitting if each.artifact()] or fitting
            node = max(fitting or versions, key=lambda each: each.version)
            node, active, needs = reached.setdefault(wanted.name, (node, set(), set()))
            active |= extras
            further = [each for each in node.needs(sorted(active)) if each.name in by_name]
            needs |= {each.name for each in further}
            waiting += further

    walk([each.requirement for each in stated or ()])
    if stated is None or keep_all:
        # What another package needs only on other systems is no root.
        needed = set() if keep_all else {name for node in nodes for name in node.mentions}
        # Two packages may need each other, as torch and triton once did.
        mutual = {a.name for a in nodes for n in a.mentions for b in by_name.get(n, ()) if a.name in b.mentions}
        walk([Requirement(name) for name in by_name if name not in needed - mutual and name not in reached])
    return {
        name: LockEntry(
            name,
            node.version,
            node.line,
            node.artifact(),
            tuple(sorted(needs - {name})),
            tuple(sorted(extras)),
            node.index,
        )
        for name, (node, extras, needs) in reached.items()
    }
