"""uv.lock.

`uv export --frozen` is not used. It refuses most locks unless the whole workspace lies beside them, and tells neither
lines nor which edges hold on one target. The tests compare this reader with it.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.lockfiles.contents import (
    NO_VERSION,
    LockContents,
    LockEntry,
    Parts,
    Stated,
    best_file,
    locked_file,
    locked_repository,
    package_lines,
    require_known,
)
from lockgen.model.build import Artifact
from lockgen.model.errors import BadInput, Undecided
from lockgen.model.markers import marker_environment
from lockgen.model.origin import Local
from lockgen.model.problem import Code, Problem
from lockgen.model.target import Target
from lockgen.model.urls import public_text
from lockgen.tables.document import Document

Table = Mapping[str, Any]
_COMPARISON = re.compile(r"""(?:\w+|'[^']*'|"[^"]*") (?:[=!<>~]=+|[<>]|not in|in) (?:\w+|'[^']*'|"[^"]*")""")
_SWITCH = re.compile(r"extra ([=!])= '(.*)'")


def read_uv_lock(
    text: str, file: Path, target: Target, parts: Parts, default_groups: Collection[str] | None = ("dev",)
) -> LockContents:
    """What `uv sync --frozen` installs. `default_groups` None is all of them."""
    lock = Document(text, file, fix="run `uv lock` again").data
    if type(lock["version"]) is not int:
        raise ValueError("its version is not a number")
    if lock["version"] != 1:
        message = f"{file.name} is in format {lock['version']}, and lockgen reads format 1"
        raise Undecided(Problem.plain(Code.UNSUPPORTED, message, fix="upgrade lockgen", file=str(file), line=1))
    return _UvLock(lock, text, file, target).select(parts, default_groups)


class _UvLock:
    def __init__(self, lock: Table, text: str, file: Path, target: Target) -> None:
        self._lock, self._file, self._target = lock, file, target
        self._packages: list[Table] = lock.get("package", [])
        self._lines = package_lines(text, len(self._packages))
        self._manifest: Table = lock.get("manifest", {})
        self._by_name: dict[str, list[int]] = {}
        for number, package in enumerate(self._packages):
            self._by_name.setdefault(package["name"], []).append(number)
        self._switches: set[str] = set()
        """The extras and groups that are on, as the markers of conflicts spell them."""
        self._holds = _evaluator(target, self._switches)

    def select(self, parts: Parts, default_groups: Collection[str] | None) -> LockContents:
        members = self._members(parts)
        extras = parts.extras_among(self._sections(members, "optional-dependencies", "provides-extras"), self._file)
        # A workspace whose root is no project keeps that root's groups in the manifest.
        loose: Table = self._manifest.get("dependency-groups", {})
        known = [*self._sections(members, "dev-dependencies", "requires-dev"), *loose]
        groups = parts.groups_among(known, known if default_groups is None else default_groups, self._file)
        for name in (self._packages[number]["name"] for number in members):
            self._switches |= {_switch("project", name)} if parts.main else set()
            self._switches |= {_switch("extra", name, each) for each in extras}
            self._switches |= {_switch("group", name, each) for each in groups}
        self._refuse_conflicts()
        if (supported := self._lock.get("supported-markers")) and not any(map(self._holds, supported)):
            message = f"{self._file.name} is not for Python {self._target.python} on {self._target.platform}"
            raise BadInput(message, fix="choose another target, or widen tool.uv.environments", file=self._file)

        start = [(number, extra) for number in members for extra in ("", *extras) if parts.main]
        tables = [self._packages[number].get("dev-dependencies", {}) for number in members]
        edges = [edge for table in (*tables, loose) for group in groups for edge in table.get(group, ())]
        edges += self._manifest.get("requirements", ())
        reached = self._walk([*start, *(node for edge in edges for node in self._follow(edge))])
        installed = (each for each in reached.items() if "virtual" not in self._packages[each[0]]["source"])
        entries = {entry.name: entry for entry in (self._entry(*each) for each in installed)}
        stated = [each for number in reached if parts.main for each in self._stated(number, reached[number][0])]
        for number, group in ((number, group) for number in members for group in groups):
            listed = self._packages[number].get("metadata", {}).get("requires-dev", {}).get(group, ())
            member = self._member_name(number)
            stated += [Stated(each, group=group, member=member) for each in self._requirements(listed)]
        stated += [Stated(each, group=name) for name in groups for each in self._requirements(loose.get(name, ()))]
        stated += map(Stated, self._requirements(self._manifest.get("requirements", ())))
        overrides = self._manifest.get("overrides", ())
        kept = tuple(self._requirements(each for each in overrides if "name" in each))
        dropped = {each.get("name") for each in overrides} - {None, *(each.name for each in kept)}
        return LockContents(
            entries,
            tuple(each for each in stated if each.requirement.name in entries),
            requires_python=self._lock.get("requires-python"),
            constraints=tuple(self._requirements(self._manifest.get("constraints", ()))),
            overrides=kept,
            excludes=(
                *sorted(dropped),
                *(each for each in self._manifest.get("excludes", ()) if isinstance(each, str)),
            ),
        )

    def _members(self, parts: Parts) -> list[int]:
        root = [number for number in range(len(self._packages)) if self._is_root(number)]
        named = {name: self._by_name[name][0] for name in self._manifest.get("members", ()) if name in self._by_name}
        named |= {self._packages[number]["name"]: number for number in root}
        require_known("workspace member", parts.members, named, self._file)
        if parts.members:
            return [named[name] for name in parts.members]
        return root if root and not parts.all_members else list(named.values())

    def _is_root(self, number: int) -> bool:
        source = self._packages[number]["source"]
        return source.get("editable", source.get("virtual")) in (".", "")

    def _member_name(self, number: int) -> str | None:
        return None if self._is_root(number) else self._packages[number]["name"]

    def _sections(self, members: list[int], locked: str, declared: str) -> list[str]:
        """An empty extra or group is in the metadata alone."""
        packages = [self._packages[number] for number in members]
        names = (
            name for each in packages for name in (*each.get(locked, ()), *each.get("metadata", {}).get(declared, ()))
        )
        return list(dict.fromkeys(names))

    def _refuse_conflicts(self) -> None:
        for conflict in self._lock.get("conflicts", ()):
            on = []
            for item in conflict:
                kind = next((kind for kind in ("extra", "group") if kind in item), "project")
                if _switch(kind, item["package"], item.get(kind)) in self._switches:
                    on.append(f"the {kind} {item.get(kind, item['package'])}")
            if len(on) > 1:
                message = f"{self._file.name} declares that {' and '.join(on)} conflict"
                raise BadInput(message, fix="choose one of them", file=self._file)

    def _walk(self, start: list[tuple[int, str]]) -> dict[int, tuple[set[str], set[str]]]:
        """The extras and the dependencies of each package that is reached."""
        switchable = {
            _switch("extra", i["package"], i.get("extra")) for c in self._lock.get("conflicts", ()) for i in c
        }
        reached: dict[int, tuple[set[str], set[str]]] = {}
        waiting = list(start)
        for number, extra in waiting:
            package, (extras, needs) = self._packages[number], reached.setdefault(number, (set(), set()))
            if extra in extras:
                continue
            extras.add(extra)
            if extra and (switch := _switch("extra", package["name"], extra)) in switchable - self._switches:
                # One member asks for a conflicting extra of another, which changes the edges already followed.
                self._switches.add(switch)
                self._refuse_conflicts()
                return self._walk(start)
            edges = package.get("optional-dependencies", {}).get(extra) if extra else package.get("dependencies")
            for edge in edges or ():
                if nodes := self._follow(edge):
                    needs.add(edge["name"])
                    waiting += nodes
        return reached

    def _follow(self, edge: Table) -> list[tuple[int, str]]:
        if "marker" in edge and not self._holds(edge["marker"]):
            return []
        named = [
            number
            for number in self._by_name[edge["name"]]
            if all(self._packages[number].get(key) == edge[key] for key in ("version", "source") if key in edge)
        ]
        if len(named) > 1:
            named = [
                each for each in named if any(map(self._holds, self._packages[each].get("resolution-markers", ())))
            ]
        if not named:
            raise ValueError(f"it lacks the version of {edge['name']} that it refers to")
        return [(named[0], extra) for extra in ("", *edge.get("extra", edge.get("extras", ())))]

    def _entry(self, number: int, reached: tuple[set[str], set[str]]) -> LockEntry:
        package, (extras, needs) = self._packages[number], reached
        index = package["source"].get("registry")
        return LockEntry(
            package["name"],
            Version(package["version"]) if "version" in package else NO_VERSION,
            self._lines[number],
            self._artifact(package),
            tuple(sorted(needs - {package["name"]})),
            tuple(sorted(extras - {""})),
            index and public_text(index),
        )

    def _artifact(self, package: Table) -> Artifact | None:
        source = package["source"]
        if "git" in source:
            return locked_repository(source["git"])
        if kind := next((kind for kind in ("editable", "directory") if kind in source), None):
            return Artifact(Local(source[kind] or ".", editable=kind == "editable"))
        files = []
        for table in filter(None, (*package.get("wheels", ()), package.get("sdist"))):
            inside = f"{source['registry']}/{table['path']}" if "registry" in source and "path" in table else None
            location = table.get("url") or inside or source.get("url") or source["path"]
            files.append(locked_file(location, table.get("hash"), table.get("size"), table.get("filename")))
        direct = source.get("url") or source.get("path")
        return best_file(files or ([locked_file(direct)] if direct else []), self._target)

    def _stated(self, number: int, extras: set[str]) -> Iterator[Stated]:
        package = self._packages[number]
        if not (self._is_root(number) or package["name"] in self._manifest.get("members", ())):
            return
        # Locks of the first releases have no metadata.
        for table in package.get("metadata", {}).get("requires-dist", package.get("dependencies", ())):
            holding = (each for each in sorted(extras) if self._holds(table.get("marker", ""), each))
            if (extra := next(holding, None)) is not None and table["name"] != package["name"]:
                index = public_text(table["index"]) if isinstance(table.get("index"), str) else None
                yield Stated(_requirement(table), extra=extra or None, member=self._member_name(number), index=index)

    def _requirements(self, tables: Any) -> Iterator[Requirement]:
        return (_requirement(table) for table in tables if self._holds(table.get("marker", "")))


def _requirement(table: Table) -> Requirement:
    return Requirement(f"{table['name']}[{','.join(table.get('extras', ()))}]{table.get('specifier', '')}")


def _switch(kind: str, package: str, name: str | None = None) -> str:
    return f"{kind}-{len(package)}-{package}" + (f"-{name}" if name else "")


def _evaluator(target: Target, switches: Collection[str]) -> Callable[..., bool]:
    """In uv's markers `extra` is a set, which packaging cannot evaluate, so it gets one comparison at a time."""
    environment = marker_environment(target)

    @cache
    def compare(text: str) -> bool:
        return Marker(text).evaluate(environment)

    def holds(marker: str, extra: str = "") -> bool:
        def digit(match: re.Match[str]) -> str:
            if switch := _SWITCH.fullmatch(match[0]):
                return str(int((switch[2] == extra or switch[2] in switches) == (switch[1] == "=")))
            return str(int(compare(match[0])))

        def reduced(flat: str) -> str:
            if re.sub("[01]| and | or ", "", flat):
                raise ValueError(f"{marker!r} is not a marker")
            return str(int(any("0" not in clause for clause in flat.split(" or "))))

        text, count = _COMPARISON.sub(digit, marker), 1
        while count:
            text, count = re.subn(r"\(([^()]*)\)", lambda group: reduced(group[1]), text)
        return reduced(text) == "1"

    return holds
