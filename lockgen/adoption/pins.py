"""The settings that make stock uv choose what the solver chose."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lockgen.adoption.project import RECORD, Adopted, Combination
from lockgen.formats.foreign.packages import PipPackage, packages_of
from lockgen.formats.foreign.uv_project import build_tools
from lockgen.formats.lock_tables import import_table
from lockgen.formats.marked_toml import Item, Key, MarkedToml
from lockgen.formats.names import PYPROJECT_FILE, UV_CONFIG_FILE
from lockgen.lockfiles.contents import normalised
from lockgen.model.build import TORCH, Build
from lockgen.model.lock import Resolution
from lockgen.model.markers import active_requirements
from lockgen.model.origin import FROM_DEFAULT_INDEX, PYTORCH_INDEX_URL, FromIndex, Local, Url
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import Spec
from lockgen.model.target import Target
from lockgen.model.urls import public_text
from lockgen.solver.search.learnt import providers

_UV = ("tool", "uv")
_HOW = "change with `lockgen add` or `lockgen lock --upgrade`"


@dataclass(frozen=True)
class SolvedSelection:
    selection: Combination
    spec: Spec
    resolution: Resolution


@dataclass(frozen=True)
class _Pin:
    name: str
    versions: str
    """A specifier, or " @ URL"."""
    reason: str = field(compare=False)
    is_exact: bool = False


def marker_of(target: Target, *, python: bool = True) -> str:
    return target.platform.marker + (f" and python_version == '{target.python_minor}'" if python else "")


class Pins:
    """`narrow` keeps every pin to its target. Otherwise a plain version holds for the whole team."""

    def __init__(
        self, project: Adopted, solved: Sequence[SolvedSelection], build: Sequence[str], *, narrow: bool
    ) -> None:
        self._project, self._solved, self._narrow, self._session = project, solved, narrow, project.session
        self._files = {name: MarkedToml(text, project.folder / name) for name, text in project.users_texts.items()}
        self._pyproject = self._files[PYPROJECT_FILE]
        self._config = self._files.get(UV_CONFIG_FILE, self._pyproject)
        self._prefix: Key = _UV if self._config is self._pyproject else ()
        self.problems: list[Problem] = []
        self._constraints()
        self._overrides()
        self._indexes()
        self._builds()
        self._record(build)

    @property
    def texts(self) -> dict[str, str]:
        return {name: each.text for name, each in self._files.items()}

    def _constraints(self) -> None:
        project, by_name = self._project, dict[str, list[tuple[Target, list[_Pin]]]]()
        for each in self._solved:
            pins = list(dict.fromkeys(self._pins(each)))
            for name in each.resolution.stack:
                by_name.setdefault(name, []).append((each.spec.target, [pin for pin in pins if pin.name == name]))
        items: list[Item] = [(str(each), "from [tool.lockgen]") for each in project.settings.constraints]
        items += [(str(each), f"from {UV_CONFIG_FILE}") for each in self._of_config()[0]]
        for name in sorted(by_name, key=lambda name: (name != TORCH, name)):
            items += self._agreed(name, by_name[name])
        self._extend(self._pyproject, (*_UV, "constraint-dependencies"), items)

    def _of_config(self) -> tuple[list[Requirement], list[Requirement]]:
        """`uv lock` reads these from pyproject.toml alone."""
        return self._project.uv.limits(self._project.settings.target, only_config=True)

    def _agreed(self, name: str, cases: list[tuple[Target, list[_Pin]]]) -> Iterator[Item]:
        """A marker can tell platforms and Pythons apart, but neither GPUs nor extras."""
        first = cases[0][1]
        is_plain = not any("+" in pin.versions or "@" in pin.versions for pin in first)
        if is_plain and not self._narrow and all(pins == first for _, pins in cases):
            yield from ((f"{name}{pin.versions}", pin.reason) for pin in first)
            return
        by_marker: dict[str, list[list[_Pin]]] = {}
        for target, pins in cases:
            by_marker.setdefault(self._marker(target, any("@" in pin.versions for pin in pins)), []).append(pins)
        for marker, lists in by_marker.items():
            shared = [pin for pin in lists[0] if all(pin in others for others in lists)]
            exact = [pin for pins in lists for pin in pins if pin.is_exact]
            if exact and not shared:
                versions = {pin.versions.partition("+")[0] for pin in exact}
                if len(versions) == 1 and "@" not in min(versions):
                    shared = [_Pin(name, min(versions), exact[0].reason)]
                else:
                    message = f"{name} differs between extras or targets of one platform, so uv cannot be held to it"
                    fix = "run `lockgen lock --check` in CI, which catches a bad move"
                    self.problems.append(Problem.plain(Code.NOT_PORTABLE, message, "warning", name, fix))
            yield from ((f"{name}{pin.versions} ; {marker}", pin.reason) for pin in shared)

    def _marker(self, target: Target, for_one_python: bool = False) -> str:
        pythons = {
            each.spec.target.python_minor for each in self._solved if each.spec.target.platform == target.platform
        }
        return marker_of(target, python=self._narrow or for_one_python or len(pythons) > 1)

    def _pins(self, solved: SolvedSelection) -> Iterator[_Pin]:
        stack, exact = solved.resolution.stack, set[str]()
        for package in packages_of(solved.resolution):
            build = stack[package.name]
            if isinstance(build.origin, Url) and not self._is_placed(solved, build):
                url = package.direct(public_text(self._session.settings.rewrite(package.url or "")))
                yield _Pin(build.name, f" @ {url}", _reason(build, solved), is_exact=True)
            elif isinstance(build.origin, FromIndex):
                if not (build.torch or build.depends_on_torch_build or package.recipe or self._source(solved, build)):
                    continue
                yield _Pin(build.name, f"=={build.version}", _reason(build, solved), is_exact=True)
            exact.add(build.name)
        for build in stack.values():
            for need in build.imports:
                provider = stack.get(need.provider or "")
                holds = provider and need.has_range and need.applies(build.version) and need.is_met_by(provider.version)
                if provider and holds and need.provided_by and provider.name not in exact:
                    yield _Pin(provider.name, str(need.provided_by), f"{build} imports {need.dotted}")
            for bound in self._session.catalogue.bounds_of(build.name, build.version):
                held = stack.get(bound.dependency) if bound.dependency not in exact else None
                if held and bound.severity == "error" and bound.allows(held.version):
                    yield _Pin(held.name, str(bound.requires), f"{build} {bound.effect} otherwise")

    def _is_placed(self, solved: SolvedSelection, build: Build) -> bool:
        """The project or a package gives its URL, so uv has it already."""
        spec = solved.spec
        stated = [
            each for each in (*spec.all_requires, *spec.constraints, *spec.overrides) if isinstance(each, Requirement)
        ]
        stated += [
            need
            for each in solved.resolution.stack.values()
            for need in active_requirements(each.requires, spec.target)
        ]
        return any(each.url and canonicalize_name(each.name) == build.name for each in stated)

    def _source(self, solved: SolvedSelection, build: Build) -> dict[str, object] | None:
        """The table of an index that uv would not ask for it."""
        if not isinstance(build.origin, FromIndex):
            return None
        index = build.origin.index
        if own := next((each for each in self._project.settings.indexes if build.name in each.packages), None):
            return {"name": own.name}
        if index.variant and not index.url:
            url = public_text(self._session.settings.rewrite(f"{PYTORCH_INDEX_URL}/{index.variant}"))
            if not any(
                each.url.rstrip("/") == url and build.name in (each.packages or [build.name])
                for each in solved.spec.indexes
            ):
                return {"name": f"lockgen-{index.variant}".replace("/", "-"), "url": url, "explicit": True}
        return None

    def _overrides(self) -> None:
        settings = self._project.settings
        items: list[Item] = [(str(each), "from [tool.lockgen]") for each in settings.overrides]
        items += [(str(each), f"from {UV_CONFIG_FILE}") for each in self._of_config()[1]]
        for name in sorted({name for each in settings.targets.values() for name in each.without}):
            lacking = {each.target.platform for each in settings.targets.values() if name in each.without}
            having = [each for each in self._solved if name in each.resolution.stack]
            if any(each.spec.target.platform in lacking for each in having):
                message = f"uv cannot leave {name} out for one of two targets of the same platform"
                fix = f"uv sync --no-install-package {name}"
                self.problems.append(Problem.plain(Code.NOT_PORTABLE, message, "warning", name, fix))
            elif having:
                stated = (each for each in having[0].spec.all_requires if isinstance(each, Requirement))
                extras = ",".join(sorted({extra for each in stated if each.name == name for extra in each.extras}))
                others = (platform.marker.replace("==", "!=").replace(" and ", " or ") for platform in sorted(lacking))
                marker = " and ".join(f"({each})" for each in others)
                items.append((f"{name}{f'[{extras}]' * bool(extras)} ; {marker}", "a target goes without it"))
        self._extend(self._pyproject, (*_UV, "override-dependencies"), items)

    def _indexes(self) -> None:
        own, uv = self._project.settings, self._project.uv
        if own.as_of and not uv.as_of:
            moment = own.as_of.strftime("%Y-%m-%dT%H:%M:%SZ")
            self._config.put((*self._prefix, "exclude-newer"), moment, "as-of in [tool.lockgen]")
        for index in own.indexes:
            table = {
                "name": index.name,
                "url": index.url,
                "format": index.flat and "flat",
                "explicit": bool(index.packages),
            }
            file, prefix = (self._pyproject, _UV) if index.packages else (self._config, self._prefix)
            file.append_table(
                (*prefix, "index"), {key: item for key, item in table.items() if item}, "from [tool.lockgen]"
            )
        sources, tables = dict[str, dict[str | None, Item]](), dict[object, dict[str, object]]()
        for each in self._solved:
            for build in each.resolution.stack.values():
                if found := self._source(each, build):
                    tables |= {found["name"]: found} if "url" in found else {}
                    # A variant is for one target. An index that the user names is for everyone.
                    marker = self._marker(each.spec.target) if "url" in found else None
                    source = {"index": found["name"], **({"marker": marker} if marker else {})}
                    sources.setdefault(build.name, {}).setdefault(marker, (source, ""))
        for needed in tables.values():
            self._pyproject.append_table((*_UV, "index"), needed)
        for name, items in sorted(sources.items()):
            self._extend(self._pyproject, self._key(self._pyproject, (*_UV, "sources"), name), [*items.values()])

    def _builds(self) -> None:
        config, prefix, done = self._config, self._prefix, set[object]()
        declared = normalised(each.get("name", "") for each in config.get((*prefix, "dependency-metadata")) or ())
        for each in self._solved:
            packages = packages_of(each.resolution)
            for package in packages:
                if package.name not in declared and (package.name, package.version) not in done:
                    if found := self._metadata(each, package):
                        config.append_table((*prefix, "dependency-metadata"), *found)
                        done.add((package.name, package.version))
                    if found and (package.name, None) not in done and self._has_twin(each, package):
                        table = {key: item for key, item in found[0].items() if key != "version"}
                        config.append_table((*prefix, "dependency-metadata"), table, "for other platforms and Pythons")
                        done.add((package.name, None))
                elif package.name in declared and (added := self._undeclared(each, package)[1]):
                    message = (
                        f"{package.name} needs {', '.join(added)}, and its dependency-metadata is the project's own"
                    )
                    self.problems.append(Problem.plain(Code.UNUSED_SETTINGS, message, "note", package.name))
                if package.recipe and package.name not in done:
                    self._build_settings(package, packages)
                    done.add(package.name)

    def _has_twin(self, solved: SolvedSelection, package: PipPackage) -> bool:
        """Beyond its pin's marker uv takes an sdist, whose setup.py fails where there is no torch."""
        if isinstance(package.origin, Url):
            return not self._is_placed(solved, solved.resolution.stack[package.name])
        return self._narrow and package.needs_torch_to_build and isinstance(package.origin, FromIndex)

    def _undeclared(self, solved: SolvedSelection, package: PipPackage) -> tuple[Sequence[str], list[str]]:
        """What it declares, and the packages that it needs besides."""
        build, stack = solved.resolution.stack[package.name], solved.resolution.stack
        needed = [*providers(build.imports, build.version), *([TORCH] if build.built_for else [])]
        requires = build.requires
        if needed and not requires and isinstance(build.origin, FromIndex):
            source = self._session.source(build.origin.index)
            files = (file for file in source.files(build.name) if file.filename == build.filename)
            requires = next((source.metadata(file).requires for file in files), ())
        declared = {each.name for each in active_requirements(requires, solved.spec.target)}
        return requires, [name for name in needed if name in stack and name not in declared]

    def _metadata(self, solved: SolvedSelection, package: PipPackage) -> tuple[dict[str, object], str] | None:
        """It adds what nobody declares, and spares uv a build or a download just to learn the requirements."""
        requires, added = self._undeclared(solved, package)
        build = solved.resolution.stack[package.name]
        if isinstance(build.origin, Local):
            return None
        if package.recipe and not requires:
            # Only its build backend could tell them, and the solver has asked it.
            requires = [name for name in package.dependencies if name not in added]
        if added:
            reason = f"it needs {', '.join(added)} and does not say so"
        elif package.recipe:
            reason = "spares uv a build while it locks"
        elif isinstance(build.origin, Url) and not self._is_placed(solved, build):
            reason = "spares uv a download while it locks"
        else:
            return None
        extras = sorted({extra for text in requires for extra in re.findall(r"""extra *== *["']([^"']+)""", text)})
        table = {"name": package.name, "version": str(package.version), "requires-dist": [*requires, *added]}
        return {**table, **({"provides-extras": extras} if extras else {})}, reason

    def _build_settings(self, package: PipPackage, packages: Sequence[PipPackage]) -> None:
        config, prefix, name = self._config, self._prefix, package.name
        assert package.recipe
        general = self._project.uv.config
        is_unisolated = general.get("no-build-isolation") or name in normalised(
            general.get("no-build-isolation-package", ())
        )
        if is_unisolated and package.needs_torch_to_build:
            message = f"{name} is built without isolation, so uv may reuse a wheel that it built for another torch"
            fix = "remove no-build-isolation for it, and lock again: lockgen then has uv build it for the locked torch"
            self.problems.append(Problem.plain(Code.STALE_BUILD, message, "warning", name, fix))
        elif not is_unisolated:
            key = self._key(config, (*prefix, "extra-build-dependencies"), name)
            theirs = {_tool_name(each) for each in config.get(key) or ()}
            tools = [each for each in build_tools(self._session, package, packages) if _tool_name(each) not in theirs]
            config.extend(key, [(each, "") for each in tools])
        key = self._key(config, (*prefix, "extra-build-variables"), name)
        if package.recipe.env and config.get(key) is None:
            config.put(key, dict(package.recipe.env))
        if package.compiled and package.origin == FROM_DEFAULT_INDEX:
            self._extend(config, (*prefix, "no-binary-package"), [(name, "no wheel of it is for this torch")])
        if package.compiled:
            message = f"`uv sync` compiles {name} only where a matching nvcc and C++ compiler are installed"
            self.problems.append(
                Problem.plain(Code.NOT_PORTABLE, message, "warning", name, "`lockgen create` brings both")
            )

    def _record(self, build: Sequence[str]) -> None:
        builds = (each for solved in self._solved for each in solved.resolution.stack.values())
        rows = [
            {"package": one.name, "version": str(one.version), **import_table(need)}
            for one in builds
            for need in one.imports
        ]
        self._pyproject.put((*RECORD, "settings"), self._project.settings_hash)
        self._pyproject.put((*RECORD, "seal"), "")
        self._extend(self._pyproject, (*RECORD, "build"), [(name, "") for name in sorted(build)])
        self._extend(self._pyproject, (*RECORD, "imports"), [(row, "") for row in sorted(rows, key=str)])

    @staticmethod
    def _key(file: MarkedToml, table: Key, name: str) -> Key:
        """As the user has spelt the package, if it is there."""
        return (*table, next((key for key in file.get(table) or () if canonicalize_name(key) == name), name))

    @staticmethod
    def _extend(file: MarkedToml, path: Key, items: Sequence[Item]) -> None:
        there = {str(each) for each in file.get(path) or ()}
        unique = {str(value): (value, reason) for value, reason in reversed(items) if str(value) not in there}
        file.extend(path, [unique[text] for text in dict.fromkeys(str(value) for value, _ in items) if text in unique])


def _tool_name(tool: object) -> str:
    text = tool["requirement"] if isinstance(tool, dict) else tool
    return canonicalize_name(re.split(r"[^\w.-]", str(text))[0])


def _reason(build: Build, solved: SolvedSelection) -> str:
    torch = solved.resolution.stack.torch
    if build.torch:
        return _HOW
    if build.depends_on_torch_build and torch:
        return f"fits {torch}"
    return "is built from source" if build.name in solved.resolution.recipes else "from another index"
