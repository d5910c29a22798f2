"""pylock.toml, through packaging."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging import pylock
from packaging.utils import parse_sdist_filename, parse_wheel_filename

from lockgen.lockfiles.contents import (
    NO_VERSION,
    LockContents,
    LockEntry,
    Parts,
    best_file,
    locked_file,
    locked_repository,
    normalised,
    package_lines,
)
from lockgen.model.build import Artifact
from lockgen.model.errors import BadInput
from lockgen.model.markers import marker_environment
from lockgen.model.origin import Local
from lockgen.model.target import Target
from lockgen.model.urls import public_text
from lockgen.tables.document import Document


def read_pylock(text: str, file: Path, target: Target, parts: Parts) -> LockContents:
    """`Pylock.select` stops at the first package with no file for the target, so the markers are evaluated here."""
    data = Document(text, file).data
    for package in data.get("packages", ()):
        _drop_misnamed(package)
    try:
        lock = pylock.Pylock.from_dict(data)
    except pylock.PylockValidationError as error:
        raise BadInput(f"{file.name} is malformed: {public_text(str(error))}", file=file) from None
    defaults = normalised(lock.default_groups or ())
    environment: dict[str, Any] = marker_environment(target)
    if lock.environments and not any(marker.evaluate(environment) for marker in lock.environments):
        message = f"{file.name} is not for Python {target.python} on {target.platform}"
        raise BadInput(message, fix="name its target with --python and --platform", file=file)
    environment["extras"] = frozenset(parts.extras_among(lock.extras or (), file))
    groups = parts.groups_among({*defaults, *normalised(lock.dependency_groups or ())}, defaults, file)
    environment["dependency_groups"] = frozenset(groups)
    entries: dict[str, LockEntry] = {}
    for package, line in zip(lock.packages, package_lines(text, len(lock.packages)), strict=True):
        if package.marker and not package.marker.evaluate(environment, "lock_file"):
            continue
        if package.name in entries:
            raise BadInput(f"{file.name} has two entries of {package.name} for this target", file=file, line=line)
        artifact, version = _artifact(package, target), package.version
        if version is None and artifact and artifact.is_wheel:
            version = parse_wheel_filename(artifact.filename or "")[1]
        needs = normalised(each["name"] for each in package.dependencies or ())
        index = package.index and public_text(package.index)
        entries[package.name] = LockEntry(package.name, version or NO_VERSION, line, artifact, needs, index=index)
    kept = {name: tuple(need for need in each.dependencies if need in entries) for name, each in entries.items()}
    return LockContents(
        {name: replace(each, dependencies=kept[name]) for name, each in entries.items()},
        requires_python=str(lock.requires_python) if lock.requires_python else None,
    )


def _drop_misnamed(package: dict[str, Any]) -> None:
    """packaging refuses a whole lock over an old sdist's name, or a label that only a wheel's name has."""
    if "sdist" in package:
        sdist = package["sdist"]
        try:
            parse_sdist_filename(sdist.get("name") or locked_file(sdist.get("url") or sdist["path"]).filename or "")
        except ValueError:
            del package["sdist"]
            package |= {} if package.get("wheels") else {"archive": sdist}
    names = (each.get("name") or each.get("url", "") for each in package.get("wheels", ()))
    if any("+" in name or "%2B" in name for name in names):
        package.pop("version", None)


def _artifact(package: pylock.Package, target: Target) -> Artifact | None:
    if vcs := package.vcs:
        return locked_repository(vcs.url or f"file://{vcs.path}", vcs.commit_id, vcs.subdirectory)
    if folder := package.directory:
        return Artifact(Local(folder.path, bool(folder.editable)))
    files = [
        locked_file(each.url or each.path or "", each.hashes.get("sha256"), each.size, getattr(each, "name", None))
        for each in (*(package.wheels or ()), package.sdist, package.archive)
        if each
    ]
    return best_file(files, target)
