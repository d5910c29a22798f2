"""What to import to try an installed package."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lockgen.model.build import TORCH, Build
from lockgen.model.origin import Local
from lockgen.model.stack import Stack
from lockgen.scan.distribution import Distribution
from lockgen.scan.imports.files import InstalledFiles
from lockgen.scan.imports.graph import Graph, entry_modules, resembles
from lockgen.scan.imports.lookup import Lookup, Module
from lockgen.scan.imports.release import Reader, ReleaseCode
from lockgen.scan.installed import read_environment


@dataclass(frozen=True)
class Entry:
    package: str
    module: str
    role: Literal["import", "command", "lazy"] = "import"
    """Lazy: it is behind a name that the package exports on demand."""
    first: tuple[str, ...] = ()
    """Modules to import before it: an extension finds torch's libraries only once they are loaded."""

    def __str__(self) -> str:
        return f"import {self.module}"


def entries_of(prefix: Path, stack: Stack, names: Collection[str], *, lazy: bool = False) -> list[Entry]:
    """With `lazy`, the modules behind their lazy exports instead."""
    installed = read_environment(prefix, outside=False).distributions
    with Reader() as reader:
        code = [reader.release(name, _files(installed[name])) for name in names if name in installed]
        find = _lazy_entries if lazy else _entries
        return [entry for release in code for entry in find(release, stack[release.name])]


def _entries(release: ReleaseCode, build: Build) -> Iterator[Entry]:
    first = (TORCH,) if build.built_for else ()
    for module in entry_modules(release):
        # A loose file of the user's own may be a script that starts work when it is imported.
        is_script = "/__init__." not in module.path and not resembles(module.name, release)
        if not (is_script and isinstance(build.origin, Local)) and all(map(str.isidentifier, module.name.split("."))):
            yield Entry(build.name, module.name, first=first)
    if command := release.scripts.get(build.name):
        yield Entry(build.name, command, "command", first=first)


def _lazy_entries(release: ReleaseCode, build: Build) -> Iterator[Entry]:
    graph = Graph(Lookup([release]), lambda _: True)
    for entry in _entries(release, build):
        behind = graph.exports(Module(release, entry.module)) if entry.role == "import" else ()
        yield from (replace(entry, module=name, role="lazy") for name in sorted(each.name for each in behind))


def _files(package: Distribution) -> InstalledFiles:
    paths = package.paths()
    # An editable install keeps its code in the project.
    roots = (file.parents[path.count("/")] for path, file in paths.items() if package.is_editable)
    return InstalledFiles(next(roots, package.root), paths)
