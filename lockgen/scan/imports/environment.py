"""The import check of an environment that exists: its code is read from disk, and the index only gives ranges."""

import hashlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from lockgen.model.build import Build
from lockgen.model.imports import PYTHON, NeededName
from lockgen.model.markers import active_requirements
from lockgen.model.origin import Git, Local
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.scan.distribution import Distribution
from lockgen.scan.imports.files import Files, InstalledFiles, ProjectFiles
from lockgen.scan.imports.history import History
from lockgen.scan.imports.report import Need
from lockgen.scan.imports.stack import ImportCheck
from lockgen.scan.installed import Environment
from lockgen.session import Session

Dependencies = Mapping[str, Collection[str]]


@dataclass(frozen=True)
class InstalledCode:
    session: Session
    environment: Environment
    stack: Stack
    target: Target

    def read(self, *, offline: bool = False) -> Stack:
        """With `imports` and `placeholder`. Asks the index only about what is missing, and may raise Unreachable."""
        return self._check(self.stack, offline=offline).read(self.stack, self._starts, self._dependencies)

    def read_changed(
        self,
        solved: Stack,
        dependencies: Dependencies,
        named: Collection[str],
        mending: Collection[str],
        as_of: datetime | None,
    ) -> Stack:
        """As `read`, for `solved` laid over the environment, and without the faults that it has already.

        Those of the importers in `mending` are kept, if other versions would end them.
        """
        whole, old = self.stack.with_builds(*solved.values()), self._faults
        known = {(name, need.dotted) for name in old for need in old[name].imports}
        check = replace(self._check(whole), as_of=as_of, excused={pair for pair in known if pair[0] not in mending})
        read = check.read(whole, {*named, *self._starts} & whole.keys(), {**self._dependencies, **dependencies})

        def news(build: Build) -> Build:
            needs = (need for need in build.imports if (build.name, need.dotted) not in known or _can_be_met(need))
            is_old = build.name in old and old[build.name].placeholder and build.name not in named
            return replace(build, imports=tuple(needs), placeholder=None if is_old else build.placeholder)

        return Stack(news(read[name]) for name in solved)

    def _check(self, stack: Stack, *, offline: bool = False) -> "_InstalledCheck":
        def stays(build: Build) -> bool:
            there = self.stack.get(build.name)
            return there is not None and (there.version, there.artifact) == (build.version, build.artifact)

        files = {build: self._files[build.name] for build in stack.values() if stays(build)}
        return _InstalledCheck(
            self.session, self.target, installed=files, sites=self.environment.site_dirs, offline=offline
        )

    @cached_property
    def _faults(self) -> Stack:
        return self.read(offline=True)

    @cached_property
    def _files(self) -> dict[str, Files | None]:
        return {name: _files_of(self.environment.distributions[name], build) for name, build in self.stack.items()}

    @cached_property
    def _dependencies(self) -> dict[str, set[str]]:
        return {
            name: {each.name for each in active_requirements(build.requires, self.target)} & self.stack.keys() - {name}
            for name, build in self.stack.items()
        }

    @cached_property
    def _starts(self) -> set[str]:
        """What the user asked for or works on, and what nothing else needs, but for the others of a cycle."""

        def needed_by(name: str) -> set[str]:
            found = {name}
            while more := {one for each in found for one in self._dependencies[each]} - found:
                found |= more
            return found

        below = {name: needed_by(name) for name in self.stack}
        needed = {each for name in below for each in below[name] if name not in below[each]}
        return {name for name, each in self.environment.distributions.items() if name not in needed or _is_chosen(each)}


@dataclass(frozen=True)
class _InstalledCheck(ImportCheck):
    sites: Sequence[Path] = ()
    offline: bool = False
    excused: Collection[tuple[str, str]] = ()
    """Pairs of an importer and what it lacks."""

    def _explained(self, history: History, stack: Stack, unmet: Sequence[Need]) -> list[NeededName]:
        importer = stack[unmet[0].importer]
        needs = [need for need in unmet if (need.importer, need.dotted) not in self.excused]
        needs = [need for need in needs if not self._is_unlisted(stack, need)]
        # The index knows nothing of a provider that came from a folder or a repository.
        apart = [need for need in needs if self.offline or _is_private(stack.get(need.provider or ""))]
        if asked := [need for need in needs if need not in apart]:
            history.require_index()
            asked = [need for need in asked if not self._came_out_beside(history, stack, need)]
        ranged = super()._explained(history, stack, asked) if asked else []
        return ranged + [self._unranged(history, importer, need) for need in apart if need.required]

    def _is_unlisted(self, stack: Stack, need: Need) -> bool:
        """A module that no RECORD has: copied in by hand, or on PYTHONPATH."""
        if (provider := stack.get(need.provider or "")) and provider not in self.installed:
            return False
        paths = (site.joinpath(*need.dotted.split(".")) for site in self.sites)
        return any(_holds_module(path) for path in paths)

    def _came_out_beside(self, history: History, stack: Stack, need: Need) -> bool:
        """Its authors ran it with this very release, so the name is there by some means."""
        provider, when = stack.get(need.provider or ""), self._date(stack[need.importer])
        then = history.current_at(provider.name, when) if provider and when else None
        return bool(provider and then and then.version.public == provider.version.public)

    def _unranged(self, history: History, importer: Build, found: Need) -> NeededName:
        need = NeededName(found.module, found.name, found.file, found.line, found.provider)
        if found.provider == PYTHON:
            return history.with_pythons(need)
        if found.provider is None:
            need = replace(need, provider=self.session.catalogue.provider_of(need.module))
            return replace(need, use="doubtful") if isinstance(importer.origin, Local) else need
        return need


def _can_be_met(need: NeededName) -> bool:
    return need.use == "import" and (need.has_range or bool(need.needed_by))


def _is_private(build: Build | None) -> bool:
    return build is not None and isinstance(build.origin, Local | Git)


def _is_chosen(distribution: Distribution) -> bool:
    """uv marks every package as requested."""
    return distribution.is_editable or (distribution.installer == "pip" and (distribution.info / "REQUESTED").exists())


def _holds_module(path: Path) -> bool:
    """An uninstall may leave a folder with only __pycache__ in it."""
    files = (*path.parent.glob(f"{path.name}.*"), *path.glob("*.*"))
    return any(file.suffix in (".py", ".so") for file in files)


def _files_of(distribution: Distribution, build: Build) -> Files | None:
    if isinstance(build.origin, Local) and build.origin.editable:
        return ProjectFiles(Path(build.origin.path)) if os.path.isdir(build.origin.path) else None
    listed = [path for path, _, _ in distribution.record()] or list(distribution.paths())
    paths = [path for path in listed if "__pycache__" not in path]
    # People mend installed files by hand, so RECORD's hashes would not do as a key.
    stamps = repr((str(distribution.info), paths, list(_stamps(distribution.root, paths))))
    return InstalledFiles(distribution.root, paths, hashlib.sha256(stamps.encode()).hexdigest()) if paths else None


def _stamps(root: Path, paths: Sequence[str]) -> Iterator[tuple[int, int]]:
    for path in paths:
        if path.endswith((".py", ".pyi", ".pth")):
            with suppress(OSError):
                status = os.stat(f"{root}/{path}")
                yield status.st_mtime_ns, status.st_size
