"""How a prefix differs from a selection. `verify` reports the result, and `create` acts on it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lockgen.install.integrity import HashPolicy, damaged_files
from lockgen.install.selection import Item, Selection
from lockgen.install.state import State
from lockgen.model.lock import CondaPackage
from lockgen.model.origin import Local
from lockgen.model.problem import Code, Problem
from lockgen.scan.conda_meta import CondaRecord, conda_records
from lockgen.scan.distribution import Distribution, Listed, distribution_name
from lockgen.scan.installed import pip_packages

Owner = tuple[str | None, str]
"""A package: the place of its conda prefix, or None on pip's side, and its name."""

_FILES_SHOWN = 5


@dataclass
class Drift:
    problems: list[Problem] = field(default_factory=list)
    install: set[str] = field(default_factory=set)
    remove: list[Distribution] = field(default_factory=list)
    """What is extra, and what is in the way of `install`."""
    conda: set[str] = field(default_factory=set)
    """The conda prefixes that differ."""
    damaged: dict[Owner, list[str]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.problems)

    def note(self, name: str, message: str, detail: Sequence[str] = ()) -> None:
        self.problems.append(Problem.plain(Code.DRIFT, message, package=name, detail=tuple(detail)))


def compare(
    prefix: Path, selection: Selection, state: State, hash_policy: HashPolicy, fresh: Collection[Owner] = ()
) -> Drift:
    drift = Drift()
    listed: dict[Owner, Sequence[Listed]] = {}
    condas_own: set[str] = set()
    for place, packages in selection.conda.items():
        records = conda_records(prefix, place)
        condas_own.update(*(record.python_metadata for record in records.values() if not place))
        for record in _compare_conda(drift, place, packages, records):
            listed[place, record.name] = _not_replaced(record, selection) if not place else record.files

    installed = defaultdict(list)
    for package in pip_packages(prefix):
        installed[package.name].append(package)
    for name, item in selection.items.items():
        if problem := _problem(item, installed[name], selection, state):
            drift.note(name, problem)
            drift.install.add(name)
        else:
            listed[None, name] = list(installed[name][0].files())
    for name in sorted(installed.keys() - selection.items.keys()):
        for package in installed[name]:
            if package.info.name not in condas_own or state.records.get(name) == package.fingerprint:
                drift.note(name, f"{name} {package.folder_version}".strip() + " is installed but is not in the lock")
                drift.remove.append(package)

    drift.damaged = damaged_files(prefix, listed, hash_policy, fresh)
    for (within, name), paths in drift.damaged.items():
        count = "1 file that is" if len(paths) == 1 else f"{len(paths)} files that are"
        label = name if within is None else f"the conda package {name}"
        drift.note(name, f"{label} has {count} missing or changed", paths[:_FILES_SHOWN])
        if within is None:
            drift.install.add(name)
        else:
            drift.conda.add(within)
    drift.remove += [package for name in sorted(drift.install) for package in installed[name]]
    return drift


def _compare_conda(
    drift: Drift, place: str, packages: Sequence[CondaPackage], records: dict[str, CondaRecord]
) -> list[CondaRecord]:
    """Returns the records that agree with the lock."""
    locked = {package.name: package for package in packages}
    where = f" in {place}" if place else ""
    agreeing = []
    for name in sorted(locked.keys() | records.keys()):
        package, record = locked.get(name), records.get(name)
        if package and record and package.sha256 == record.sha256:
            agreeing.append(record)
            continue
        if record is None:
            problem = "is missing"
        elif package is None:
            problem = "is installed but is not in the lock"
        elif (package.version, package.build) == (record.version, record.build):
            problem = "is not the locked file"
        else:
            problem = f"is {record.version} {record.build}, but the lock has {package.version} {package.build}"
        drift.note(name, f"the conda package {name}{where} {problem}")
        drift.conda.add(place)
    return agreeing


def _not_replaced(record: CondaRecord, selection: Selection) -> Sequence[Listed]:
    """Where both sides lock a package, as they may setuptools, the wheel takes the place of conda's files."""
    if any(distribution_name(folder) in selection.items for folder in record.python_metadata):
        return [file for file in record.files if "/site-packages/" not in file.path and file.path[:4] != "bin/"]
    return record.files


def _problem(item: Item, found: Sequence[Distribution], selection: Selection, state: State) -> str | None:
    build = item.build
    if not found:
        return f"{build} is missing"
    if len(found) > 1:
        return f"{build.name} is installed {len(found)} times: {', '.join(package.info.name for package in found)}"
    (package,) = found
    if f"python{selection.resolution.target.python_minor}" not in (package.info.parts[-3], package.info.parts[-3][:-1]):
        return f"{build.name} is installed for another Python"
    same_source = state.sources.get(build.name) == item.identity
    same_files = state.records.get(build.name) == package.fingerprint
    if same_source and same_files:
        return None
    if package.folder_version.partition("+")[0] != build.version.public and not item.from_source:
        return f"{build.name} is {package.folder_version}, but the lock has {build.version}"
    if not package.rows:
        return f"{build} has no RECORD of its files"
    if same_files and isinstance(origin := item.artifact.origin, Local) and item.from_source:
        return f"{build} was built from another state of {origin.path}, or for another stack"
    return f"{build.name} {package.folder_version} is another build than the locked one"
