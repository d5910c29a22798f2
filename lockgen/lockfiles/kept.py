"""The contents of a lock as JSON, since parsing a large one takes longer than checking it."""

from dataclasses import astuple
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.lockfiles.contents import LockContents, LockEntry, Stated
from lockgen.model.build import Artifact
from lockgen.model.origin import Conda, Git, Local, Url

# Raise the number when what is read, or how it is kept, changes.
STORE = "lock-contents-1"
_ORIGINS: dict[str, Any] = {each.kind: each for each in (Conda, Git, Local, Url)}


def to_json(contents: LockContents) -> list[Any]:
    return [
        [_entry_row(each) for each in contents.entries.values()],
        [[str(e.requirement), e.line, e.extra, e.group, e.member, e.index] for e in contents.stated],
        [_entry_row(each) for each in contents.conda],
        contents.python and str(contents.python),
        contents.requires_python,
        [*map(str, contents.constraints)],
        [*map(str, contents.overrides)],
        contents.excludes,
        contents.assumptions,
    ]


def from_json(row: list[Any]) -> LockContents:
    entries, stated, conda, python, requires_python, constraints, overrides, excludes, assumptions = row
    return LockContents(
        {each[0]: _entry(each) for each in entries},
        tuple(Stated(Requirement(each[0]), *each[1:]) for each in stated),
        tuple(map(_entry, conda)),
        Version(python) if python else None,
        requires_python,
        tuple(map(Requirement, constraints)),
        tuple(map(Requirement, overrides)),
        tuple(excludes),
        tuple(assumptions),
    )


def _entry_row(entry: LockEntry) -> list[Any]:
    file = entry.artifact
    described = file and [file.origin.kind, astuple(file.origin), file.filename, file.sha256, file.size]
    return [entry.name, str(entry.version), entry.line, described, entry.dependencies, entry.extras, entry.index]


def _entry(row: list[Any]) -> LockEntry:
    name, version, line, file, dependencies, extras, index = row
    artifact = Artifact(_ORIGINS[file[0]](*file[1]), *file[2:]) if file else None
    return LockEntry(name, Version(version), line, artifact, tuple(dependencies), tuple(extras), index)
