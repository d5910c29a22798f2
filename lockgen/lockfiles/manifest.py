"""What a pyproject.toml or a pixi.toml asks of uv, Poetry, PDM or pixi."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidName, canonicalize_name

from lockgen.lockfiles import pixi_manifest
from lockgen.lockfiles.contents import Parts, ProjectTool, Stated, normalised, require_known, well_formed
from lockgen.model.errors import BadInput
from lockgen.model.markers import applies
from lockgen.model.target import Target
from lockgen.model.urls import public_text
from lockgen.projects.poetry import poetry_requirement, poetry_span
from lockgen.runtime.files import read_text
from lockgen.tables.document import Document

Table = Mapping[str, Any]
_TOOLS = ("uv", "poetry", "pdm", "pixi")


class Manifest:
    """`folder` is where the project's other files lie, if they are at hand."""

    def __init__(self, text: str, file: Path, folder: Path | None) -> None:
        self.text, self.file, self.folder = text, file, folder
        data: Table = Document(text, file).data
        self.data: Table = {"tool": {"pixi": data}} if file.name.lower().endswith("pixi.toml") else data
        with well_formed(file):
            self.project: Table = {**self.data.get("project", {})}
            self.tools: Table = {name: {**table} for name, table in self.data.get("tool", {}).items() if name in _TOOLS}
            if folder and (own := folder / "uv.toml").is_file():
                self.tools = {**self.tools, "uv": {**self.tools.get("uv", {}), **Document(read_text(own), own).data}}
            name = self.project.get("name") or self.tools.get("poetry", {}).get("name")
            # Poetry once took any text for a name.
            self.name: str | None = "-".join(re.findall(r"[a-z\d]+", (name or "").lower())) or None
        if "name" in self.project and self.tool == "uv":
            try:
                canonicalize_name(name := str(self.project["name"]), validate=True)
            except InvalidName:
                fix = f'name = "{self.name or "app"}"'
                message = f"{name[:200]!r} is not a valid project name"
                raise BadInput(message, fix=fix, file=file, line=self.line_of(name)) from None

    @property
    def tool(self) -> ProjectTool:
        """The one that it is written for. PDM's table also configures PDM's build backend, which any tool can use."""
        if {"workspace", "project"} & self.tools.get("pixi", {}).keys():
            return "pixi"
        if "uv" not in self.tools and "poetry" in self.tools:
            return "poetry"
        return "pdm" if "uv" not in self.tools and self.tools.get("pdm", {}).keys() - {"build", "version"} else "uv"

    @property
    def is_project(self) -> bool:
        has_workspace = "workspace" in self.tools.get("uv", {}) or "dependency-groups" in self.data
        return bool(self.project) or has_workspace or self.tool in ("poetry", "pixi")

    @property
    def has_dynamic_requirements(self) -> bool:
        return (
            bool({"dependencies", "optional-dependencies"} & {*self.project.get("dynamic", ())})
            and "poetry" not in self.tools
        )

    def is_installed_by(self, tool: ProjectTool) -> bool:
        """Whether the tool installs the project itself, besides what it requires."""
        if tool == "uv":
            return bool(self.project and self.tools.get("uv", {}).get("package", "build-system" in self.data))
        if tool == "poetry":
            return bool(self.name and self.tools.get("poetry", {}).get("package-mode", True))
        return tool == "pdm" and bool(self.name and self.tools.get("pdm", {}).get("distribution", True))

    @property
    def requires_python(self) -> str | None:
        if python := self.tools.get("poetry", {}).get("dependencies", {}).get("python"):
            with well_formed(self.file):
                return str(Requirement(poetry_requirement("python", poetry_span(python))).specifier)
        return str(self.project.get("requires-python") or "") or None

    def default_groups(self, tool: ProjectTool) -> list[str]:
        with well_formed(self.file):
            if tool == "uv":
                named = self.tools.get("uv", {}).get("default-groups", ["dev"])
                return list(self._groups if named == "all" else normalised(named))
            tables = self.tools.get("poetry", {}).get("group", {}) if tool == "poetry" else {}
            optional = normalised(name for name, table in tables.items() if table.get("optional"))
            return [name for name in self._groups if name not in optional]

    def extras(self) -> list[str]:
        with well_formed(self.file):
            return list(self._extras)

    def groups(self) -> list[str]:
        with well_formed(self.file):
            return list(self._groups)

    def stated(self, tool: ProjectTool, parts: Parts, target: Target) -> list[Stated]:
        """What holds on the target, with each source put into its requirement. Paths start at the project."""
        with well_formed(self.file):
            if tool == "pixi":
                return list(self._of_pixi(parts, target))
            parts = self.as_extras(parts) if tool == "pdm" else parts
            members = self.members if tool == "uv" else {}
            require_known("workspace member", parts.members, [*members, self.name or ""], self.file)
            is_virtual = not self.project and not parts.members
            names = [*members] if parts.all_members or is_virtual else [n for n in parts.members if n in members]
            chosen = [members[name] for name in names]
            chosen += [self] if not parts.members or self.name in parts.members else []
            unseen = parts.extras if self.has_dynamic_requirements else ()
            extras = parts.extras_among([*unseen, *(name for each in chosen for name in each._extras)], self.file)
            known = [name for each in chosen for name in each._groups]
            groups = parts.groups_among(known, self.default_groups(tool), self.file)
            waiting = [(each, extras, groups, parts.main) for each in chosen]
            found: list[Stated] = []
            for manifest, extras, groups, main in waiting:
                for each in manifest._own(extras, groups, target, main=main):
                    if (member := members.get(each.requirement.name)) is not None:
                        wanted = (member, [*normalised(sorted(each.requirement.extras))], list[str](), True)
                        waiting += [] if wanted in waiting else [wanted]
                    elif tool == "uv" and self._is_absent_member(each.requirement.name):
                        continue
                    elif manifest is self:
                        found.append(self._sourced(each, tool, (*extras, *groups), target))
                    else:
                        has_own = each.requirement.name in normalised(manifest.tools.get("uv", {}).get("sources", ()))
                        each = (manifest if has_own else self)._sourced(each, tool, (*extras, *groups), target)
                        found.append(replace(each, line=1, member=manifest.name))
            return found

    @property
    def environments(self) -> list[str]:
        with well_formed(self.file):
            return pixi_manifest.environment_names(self.tools.get("pixi", {}))

    def conda(self, parts: Parts, target: Target) -> tuple[list[str], list[str]]:
        """The conda requirements of a pixi environment, and its channels."""
        with well_formed(self.file):
            pixi = self.tools["pixi"]
            return pixi_manifest.conda_specs(
                pixi, pixi_manifest.features_of(pixi, parts.environment, self.file), target
            )

    def task(self, tool: ProjectTool, name: str) -> str | None:
        """The shell code behind `pixi run NAME` or `pdm run NAME`."""
        with well_formed(self.file):
            if tool == "pixi":
                return pixi_manifest.task_script(self.tools["pixi"], name)
            script = self.tools.get("pdm", {}).get("scripts", {}).get(name) if tool == "pdm" else None
            if isinstance(script, dict):
                script = (
                    script.get("shell") or script.get("cmd") or [f"pdm run {e};" for e in script.get("composite", ())]
                )
            return " ".join(script) if isinstance(script, list) else script

    def as_extras(self, parts: Parts) -> Parts:
        """PDM's --group also names extras."""
        extras = tuple(name for name in parts.groups if name in self.extras())
        return replace(
            parts,
            extras=(*parts.extras, *extras),
            groups=tuple(name for name in parts.groups if name in self.groups() or name not in extras),
            without_extras=(*parts.without_extras, *parts.without_groups),
        )

    def _of_pixi(self, parts: Parts, target: Target) -> Iterator[Stated]:
        """In a pyproject.toml, the extras and groups are features too."""
        pixi = self.tools.get("pixi", {})
        features = pixi_manifest.features_of(pixi, parts.environment, self.file)
        named = list(normalised(filter(None, features)))
        yield from self._own(named, named, target, main=None in features)
        for feature, table in pixi_manifest.tables_of(pixi, features, target):
            for name, declared in table.get("pypi-dependencies", {}).items():
                own = {"version": declared} if isinstance(declared, str) else declared
                wanted = self.parsed(f"{name}[{','.join(own.get('extras', ()))}]{own.get('version', '').lstrip('*')}")
                yield Stated(
                    located(wanted, own, self.folder), self.line_of(name), None, feature, None, own.get("index")
                )

    def line_of(self, text: str) -> int:
        """Of a requirement or a key. packaging respells those of a dependency group, so its name may have to do."""
        name = re.escape(re.split(r"[^\w.-]", text)[0])
        for pattern in (
            rf"""["']{re.escape(text)}["']""",
            rf"(?<![^\n])[ \t]*{name} *=",
            rf"""["']{name} *[\[<>=~!@;]""",
        ):
            for found in re.finditer(pattern, self.text):
                if "#" not in self.text[self.text.rfind("\n", 0, found.start()) + 1 : found.start()]:
                    return self.text.count("\n", 0, found.start()) + 1
        return 1

    @cached_property
    def _main(self) -> list[Stated]:
        if "dependencies" in self.project:
            return self._listed(self.project["dependencies"])
        return self._of_poetry(self.tools.get("poetry", {}).get("dependencies", {}), optional=False)

    @cached_property
    def _extras(self) -> dict[str, list[Stated]]:
        poetry, found = self.tools.get("poetry", {}), dict[str, list[Stated]]()
        for extra, names in poetry.get("extras", {}).items():
            optional = self._of_poetry(poetry.get("dependencies", {}), optional=True)
            found[canonicalize_name(extra)] = [each for each in optional if each.requirement.name in normalised(names)]
        listed = self.project.get("optional-dependencies", {})
        return found | {canonicalize_name(extra): self._listed(texts) for extra, texts in listed.items()}

    @cached_property
    def _groups(self) -> dict[str, list[Stated]]:
        from packaging.dependency_groups import resolve_dependency_groups

        poetry, standard = self.tools.get("poetry", {}), self.data.get("dependency-groups", {})
        try:
            lists = [(name, resolve_dependency_groups(standard, name)) for name in standard]
        except Exception as error:
            # An ExceptionGroup, which Python 3.10 has no name for.
            raise ValueError(str(getattr(error, "exceptions", [error])[0])) from None
        lists += self.tools.get("pdm", {}).get("dev-dependencies", {}).items()
        lists += [("dev", old)] if (old := self.tools.get("uv", {}).get("dev-dependencies")) else []
        tables = [(name, table.get("dependencies", {})) for name, table in poetry.get("group", {}).items()]
        tables += [("dev", poetry["dev-dependencies"])] if "dev-dependencies" in poetry else []
        found: dict[str, list[Stated]] = {}
        for name, texts in lists:
            found.setdefault(canonicalize_name(name), []).extend(self._listed(texts))
        for name, table in tables:
            found.setdefault(canonicalize_name(name), []).extend(self._of_poetry(table, optional=False))
        return found

    def _own(self, extras: list[str], groups: list[str], target: Target, *, main: bool) -> Iterator[Stated]:
        waiting = [*(self._main if main else ())]
        waiting += [replace(each, group=name) for name in groups for each in self._groups.get(name, ())]
        waiting += [Stated(Requirement(f"{self.name}[{','.join(extras)}]"))] if main and self.name else []
        seen: set[str] = set()
        for stated in waiting:
            if not applies(stated.requirement, target, extras):
                continue
            if stated.requirement.name != self.name:
                yield stated
                continue
            for extra in sorted({*normalised(stated.requirement.extras)} - seen):
                seen.add(extra)
                waiting += [replace(each, extra=extra) for each in self._extras.get(extra, ())]

    def _listed(self, texts: Iterable[str]) -> list[Stated]:
        if isinstance(texts, str | Mapping):
            raise TypeError("requirements must be a list")
        # PDM writes an editable requirement as pip does, and paths from ${PROJECT_ROOT}.
        plain = (re.sub(r"^-e\s+(?:(\S+?)#egg=(\S+))?", lambda m: f"{m[2]} @ {m[1]}" * bool(m[1]), t) for t in texts)
        return [
            Stated(self.parsed(text.replace("file:///${PROJECT_ROOT}", "file:.")), self.line_of(text)) for text in plain
        ]

    def _of_poetry(self, table: Table, *, optional: bool) -> list[Stated]:
        found = []
        for name, declared in table.items():
            for one in declared if isinstance(declared, list) else [declared]:
                if name != "python" and optional == bool(isinstance(one, dict) and one.get("optional")):
                    index = self.poetry_index(one)
                    found.append(
                        Stated(self.parsed(poetry_requirement(name, poetry_span(one))), self.line_of(name), index=index)
                    )
        return found

    def index_name(self, tool: ProjectTool, url: str) -> str | None:
        tables = self.tools.get(tool, {}).get("index" if tool == "uv" else "source", ())
        return next((each.get("name") for each in tables if each.get("url", "").rstrip("/") == url), None)

    def poetry_index(self, declared: Any) -> str | None:
        urls = {each["name"]: each.get("url") for each in self.tools.get("poetry", {}).get("source", ())}
        return urls.get(declared.get("source")) if isinstance(declared, dict) else None

    def parsed(self, text: str) -> Requirement:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            message = f"{public_text(text)[:200]!r} is not a requirement"
            raise BadInput(message, file=self.file, line=self.line_of(text)) from None
        requirement.name = canonicalize_name(requirement.name)
        return requirement

    def _is_absent_member(self, name: str) -> bool:
        """As in a submodule that is not checked out."""
        sources = self.tools.get("uv", {}).get("sources", {})
        return any("workspace" in each for key, each in sources.items() if canonicalize_name(key) == name)

    def _sourced(self, stated: Stated, tool: ProjectTool, chosen: tuple[str, ...], target: Target) -> Stated:
        name, uv = stated.requirement.name, self.tools.get("uv", {})
        if tool == "poetry" and not stated.index:
            tables = self.tools.get("poetry", {}).get("dependencies", {})
            own = next((table for key, table in tables.items() if canonicalize_name(key) == name), None)
            return replace(stated, index=own and self.poetry_index(own))
        listed: Any = next((each for key, each in uv.get("sources", {}).items() if canonicalize_name(key) == name), [])
        for source in (listed if isinstance(listed, list) else [listed]) if tool == "uv" else ():
            section = source.get("extra") or source.get("group")
            holds = "marker" not in source or applies(self.parsed(f"{name}; {source['marker']}"), target, chosen)
            if not holds or (section and canonicalize_name(section) not in chosen):
                continue
            if "index" in source:
                urls = {each.get("name"): each["url"] for each in uv.get("index", ())}
                return replace(stated, index=urls.get(source["index"]))
            return replace(stated, requirement=located(stated.requirement, source, self.folder))
        return stated

    @cached_property
    def members(self) -> dict[str, "Manifest"]:
        workspace, root = self.tools.get("uv", {}).get("workspace", {}), self.folder
        if root is None:
            return {}
        kept, dropped = (
            {path for each in workspace.get(key, ()) if each.strip("./") for path in root.glob(each.lstrip("/"))}
            for key in ("members", "exclude")
        )
        files = (folder / "pyproject.toml" for folder in sorted(kept - dropped))
        members = (Manifest(read_text(file), file, file.parent) for file in files if file.is_file())
        return {each.name: each for each in members if each.name and each.name != self.name}


def located(requirement: Requirement, source: Table, folder: Path | None) -> Requirement:
    """With the URL, path or repository of a table, as uv and pixi write them."""
    url = source.get("url") or ("path" in source and f"file:{(folder or Path()) / source['path']}")
    if "git" in source:
        reference = source.get("rev") or source.get("tag") or source.get("branch")
        url = f"git+{source['git'].removeprefix('git+')}" + (f"@{reference}" if reference else "")
    if not url:
        return requirement
    moved = Requirement(f"{requirement.name}[{','.join(requirement.extras)}]")
    moved.url = url + (f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else "")
    return moved
