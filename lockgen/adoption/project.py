"""An adopted project's files, and the specs that they come to."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.formats import safe
from lockgen.formats.lock_tables import ImportTable
from lockgen.formats.marked_toml import MarkedToml, without_marked
from lockgen.formats.names import PYPROJECT_FILE, UV_CONFIG_FILE, UV_LOCK_FILE
from lockgen.formats.spec_file import spec_in
from lockgen.formats.transaction import Snapshot, snapshot
from lockgen.formats.uv_settings import UvProject, starting_stack
from lockgen.lockfiles.contents import LockContents, Parts, well_formed
from lockgen.lockfiles.manifest import Manifest
from lockgen.lockfiles.reading import LARGEST_LOCK
from lockgen.model.errors import BadInput
from lockgen.model.lock import Inputs, Lock, Resolution
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import LocalRequirement, Spec, name_in
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.runtime.files import read_text
from lockgen.session import Session
from lockgen.tables.document import Document
from lockgen.tables.schema import FieldError, Table, structure

TABLE = ("tool", "lockgen")
RECORD = (*TABLE, "locked")
UNREAD = "-no-import-check"
"""Ends the seal of a lock whose code was not read."""
PYTHON_FILE = ".python-version"
FILES = (PYPROJECT_FILE, UV_CONFIG_FILE, UV_LOCK_FILE, PYTHON_FILE)
_ELSEWHERE = {"requires": "[project] dependencies", "groups": "[dependency-groups]"}


class RecordedImport(ImportTable):
    package: safe.Name
    version: safe.Line


class Record(Table):
    """[tool.lockgen.locked]: what the next solve needs, and uv.lock cannot hold."""

    settings: str = ""
    """A hash of the rest of [tool.lockgen]."""
    seal: str = ""
    """A hash of uv.lock and all that it follows from, as they were last checked."""
    build: Sequence[safe.Name] = ()
    imports: Sequence[RecordedImport] = ()


@dataclass(frozen=True)
class Combination:
    """One way to install the project: a target, and as many extras and groups as go together."""

    target_name: str
    target: Target
    parts: Parts


@dataclass(frozen=True)
class Adopted:
    session: Session
    folder: Path
    texts: Mapping[str, str]
    """Of those FILES that are there, with their byte-order marks and line ends."""
    read: Snapshot = field(default_factory=dict)

    @classmethod
    def at(cls, session: Session, folder: Path) -> "Adopted":
        read = snapshot(folder, *FILES)
        for name in (name for name in FILES if read[name] is not None):
            read_text(folder / name, limit=LARGEST_LOCK)
        return cls(session, folder, {name: data.decode() for name, data in read.items() if data is not None}, read)

    def with_texts(self, texts: Mapping[str, str]) -> "Adopted":
        return replace(self, texts={**self.texts, **texts})

    @cached_property
    def users_texts(self) -> dict[str, str]:
        """The two that hold settings, without lockgen's lines."""
        names = self.texts.keys() & {PYPROJECT_FILE, UV_CONFIG_FILE}
        return {name: without_marked(self.texts[name], self.folder / name) for name in sorted(names)}

    @cached_property
    def uv(self) -> UvProject:
        return UvProject(self.folder, self.users_texts[PYPROJECT_FILE], self.users_texts.get(UV_CONFIG_FILE))

    @cached_property
    def as_written(self) -> UvProject:
        return UvProject(self.folder, self.texts[PYPROJECT_FILE], self.texts.get(UV_CONFIG_FILE))

    @cached_property
    def _own_table(self) -> Document:
        document = Document(self.texts[PYPROJECT_FILE], self.folder / PYPROJECT_FILE).within(*TABLE)
        document.data.pop(RECORD[-1], None)
        return document

    @cached_property
    def settings(self) -> Spec:
        """[tool.lockgen], which has no requirements."""
        document = self._own_table
        with document.at():
            for key in _ELSEWHERE.keys() & document.data.keys():
                raise FieldError("not a key of a project", f"keep requirements in {_ELSEWHERE[key]}", (key,))
            spec = spec_in(document, self.folder, self.session.catalogue)
            if any(each.target.base for each in spec.every_target.values()):
                fix = "use `lockgen init NAME -e . --base IMAGE`, which layers the project on the image"
                raise FieldError("uv cannot install on top of an image's torch", fix, ("target", "base"))
        return spec

    @cached_property
    def record(self) -> Record:
        file = self.folder / PYPROJECT_FILE
        document = Document(self.texts[PYPROJECT_FILE], file, fix="delete [tool.lockgen.locked], and lock again")
        with document.at(*RECORD):
            return structure(Record, MarkedToml(document.text, file).get(RECORD) or {})

    @property
    def pinned_python(self) -> Version | None:
        found = re.search(r"(?m)^\ufeff?\s*(?:c?python[-@]?)?(3\.\d+)", self.texts.get(PYTHON_FILE, ""))
        return Version(found[1]) if found else None

    @property
    def other_python(self) -> Problem | None:
        """`uv sync` would install for a Python that no target has, and so nothing has checked."""
        pinned, target = self.pinned_python, self.settings.target
        if not pinned or any(str(pinned) == each.target.python_minor for each in self.settings.every_target.values()):
            return None
        message = f"uv would use Python {pinned}, and the target's is {target.python}"
        fix = f"put {target.python_minor} in {PYTHON_FILE}, or run `lockgen adopt --python {pinned}`"
        return Problem.plain(Code.DRIFT, message, fix=fix, file=str(self.folder / PYTHON_FILE))

    @cached_property
    def _by_path(self) -> list[Manifest | None]:
        """The projects that uv.lock takes from folders outside the workspace. None where no pyproject.toml tells."""
        found = re.findall(
            r'(?m)^source = { (?:editable|directory|virtual) = "(.+?)" }', self.texts.get(UV_LOCK_FILE, "")
        )
        own = {each.file.resolve() for each in (self.uv.manifest, *self.uv.members.values())}
        files = (file for each in found if (file := self.folder / each / PYPROJECT_FILE).resolve() not in own)
        return [Manifest(read_text(file), file, file.parent) if file.is_file() else None for file in files]

    @property
    def settings_hash(self) -> str:
        return _hash([self._own_table.data, list(self._own_table.data.get("indexes", ()))])

    @property
    def seal(self) -> str:
        """Blind to comments, line ends and other tools' tables."""
        uv = self.as_written
        kept = ("name", "version", "requires-python", "dependencies", "optional-dependencies")
        projects = [
            [list(map(each.project.get, kept)), each.data.get("dependency-groups"), each.tools.get("uv")]
            for each in (uv.manifest, *uv.members.values(), *filter(None, self._by_path))
        ]
        return _hash([projects, uv.config, self.settings_hash, self.texts.get(UV_LOCK_FILE, "").split()])

    @property
    def is_sealed(self) -> bool:
        """Requirements that lie in other files are not under the seal."""
        manifests = (self.uv.manifest, *self.uv.members.values(), *filter(None, self._by_path))
        is_dynamic = not all(each and each.project for each in self._by_path) or any(
            {"dependencies", "optional-dependencies"} & {*each.project.get("dynamic", ())} for each in manifests
        )
        return self.record.seal.removesuffix(UNREAD) == self.seal and not is_dynamic

    @cached_property
    def selections(self) -> list[Combination]:
        """The first is for the default target, and holds what plain `uv sync` installs."""
        with well_formed(self.folder / PYPROJECT_FILE):
            every = list(self._parts())
        return [
            Combination(name, each.target, parts)
            for name, each in self.settings.every_target.items()
            for parts in every
        ]

    def _parts(self) -> Iterator[Parts]:
        whole = Parts(all_extras=True, all_groups=True, all_members=True)
        conflicts = [
            {(kind, canonicalize_name(item[kind])) for item in conflict for kind in ("extra", "group") if kind in item}
            for manifest in (self.uv.manifest, *self.uv.members.values())
            for conflict in manifest.tools.get("uv", {}).get("conflicts", ())
        ]
        if not (waiting := sorted({item for conflict in conflicts for item in conflict})):
            yield whole
            return
        yield Parts()
        rivals = list(waiting)
        while waiting:
            chosen: set[tuple[str, Any]] = set()
            for item in (*waiting, *rivals):
                chosen |= {item} if all(len(each & {item, *chosen}) < 2 for each in conflicts) else set()
            waiting = [item for item in waiting if item not in chosen]
            extras, groups = (
                (*(n for k, n in rivals if k == kind and (k, n) not in chosen),) for kind in ("extra", "group")
            )
            yield replace(whole, without_extras=extras, without_groups=groups)

    def spec(self, selection: Combination) -> Spec:
        """What is optional goes into groups, so that the project has to load without it."""
        uv, target, own = self.uv, selection.target, self.settings
        whole = uv.request(selection.parts, target)
        has = {*map(str, whole.wanted)}
        narrower = (uv.request(parts, target).wanted for parts in (Parts(default_groups=False), Parts()))
        main, usual = ([each for each in wanted if str(each) in has] for wanted in narrower)
        manifests = [*([uv.manifest] if uv.manifest.project else []), *uv.members.values()]
        projects = [LocalRequirement(uv.path_to(each.folder), editable=True) for each in manifests if each.folder]
        # The members have to be there for whoever needs one, and their own code is checked like any package's.
        groups, seen = {}, {*map(str, main)}
        for name, wanted in (("default", usual), ("optional", whole.wanted)):
            if added := tuple(each for each in wanted if str(each) not in seen):
                groups[name] = added
            seen |= {*map(str, wanted)}
        constraints, overrides = uv.limits(target)
        spec = replace(
            own,
            requires=(*main, *projects),
            groups=groups,
            constraints=(*own.constraints, *constraints),
            overrides=(*own.overrides, *overrides),
            indexes=(*own.indexes, *uv.indexes(self.session, whole.bound)),
            as_of=min(filter(None, (own.as_of, uv.as_of)), default=None),
            conda=(),
        )
        return spec.for_target(selection.target_name)

    def locked(self, parts: Parts, target: Target) -> LockContents:
        if UV_LOCK_FILE not in self.texts:
            raise BadInput(f"there is no {UV_LOCK_FILE} yet", fix="lockgen lock", file=self.folder / PYPROJECT_FILE)
        return self.uv.locked(self.session, parts, target, self.texts[UV_LOCK_FILE].removeprefix("\ufeff"))

    def versions(self, selection: Combination) -> Stack:
        """Of uv.lock, which may be absent, or from before this target or these conflicts."""
        for parts in (selection.parts, Parts()) if UV_LOCK_FILE in self.texts else ():
            try:
                return starting_stack(self.session, self.locked(parts, selection.target), selection.target)
            except BadInput as error:
                if error.problems[0].line:
                    raise
        return Stack()

    def stack(self, selection: Combination) -> Stack:
        return self.described(self.versions(selection), selection.target)

    def described(self, stack: Stack, target: Target | None = None) -> Stack:
        """With what the catalogue knows of each build."""
        describe, platform = self.session.catalogue.describe, (target or self.settings.target).platform
        return Stack(
            describe(name, each.version, artifact=each.artifact, platform=platform) for name, each in stack.items()
        )

    def as_lock(self) -> Lock:
        """What uv.lock holds for each target, with no more than the catalogue knows of each build."""
        firsts, resolutions = {each.target_name: each for each in reversed(self.selections)}, {}
        for name, named in self.settings.every_target.items():
            wanted = self.uv.request(firsts[name].parts, named.target).wanted
            stack = self.stack(firsts[name]).without(*named.without)
            resolutions[name] = Resolution(named.target, stack, tuple(filter(None, map(name_in, wanted))))
        return Lock(Inputs(allow=self.settings.allow), resolutions)

    def with_imports(self, stack: Stack) -> Stack:
        """A need that is met is not found again."""
        for row in self.record.imports:
            if (build := stack.get(row.package)) and str(build.version) == row.version:
                stack = stack.with_builds(replace(build, imports=(*build.imports, row.value())))
        return stack


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:16]
