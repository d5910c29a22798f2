"""pixi.lock and conda-lock.yml, which hold conda's packages and pip's for each platform."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.lockfiles.contents import (
    NO_VERSION,
    LockContents,
    LockEntry,
    Parts,
    lines_of,
    locked_file,
    locked_repository,
    normalised,
    require_known,
)
from lockgen.model.build import Artifact
from lockgen.model.errors import BadInput
from lockgen.model.markers import active_requirements
from lockgen.model.origin import Conda, Local
from lockgen.model.target import Target
from lockgen.model.versions import version_or_none

_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tgz", ".tar.bz2")
_CONDA_FILE = re.compile(r".*?([^/]+)(?:/label/[^/]+)?/[^/]+/([^/]+?)-([^/-]+)-[^/-]+\.(?:conda|tar\.bz2)")


def read_pixi_lock(text: str, file: Path, target: Target, parts: Parts, scratch: Path) -> LockContents:
    import rattler

    # rattler reads only files, and the text may be one that a plan has edited.
    (copy := scratch / "pixi.lock").write_text(text, encoding="utf-8")
    try:
        lock = rattler.LockFile.from_path(copy)
    except Exception as error:
        # Its errors have no common class.
        raise ValueError(str(error)) from None
    environments, name = dict(lock.environments()), parts.environment or "default"
    require_known("environment", [name], environments, file)
    platforms = environments[name].platforms()
    platform = next((each for each in platforms if str(each.subdir) == target.platform.value), None)
    if platform is None:
        raise _other_platform(file, target, (str(each.subdir) for each in platforms))
    found = re.finditer(r"(?m)^- (?:conda|pypi): (\S+)|^  (?:url|path): (\S+)", text)
    starts = {match[1] or match[2]: match.start() for match in found}
    conda, entries, requires = [], {}, {}
    for package in environments[name].packages(platform) or ():
        location = str(package.location)
        line = text.count("\n", 0, starts.get(location, 0)) + 1
        if isinstance(package, rattler.PypiLockedPackage):
            digest = None
            # rattler raises this for a package with no hash.
            with suppress(AttributeError):
                digest = package.hashes and package.hashes.sha256
            entry = _pip_entry(package.name, str(package.version), line, location, digest.hex() if digest else None)
            entries[entry.name], requires[entry.name] = entry, package.requires_dist
        elif isinstance(package, rattler.CondaLockedBinaryPackage):
            needs = (re.split(r"[ =<>\[]", spec)[0] for spec in package.repo_data_record().depends)
            conda.append(_conda_entry(package.name, str(package.version), line, location, needs))
    python = _python_of(conda)
    for key, lines in requires.items():
        needed = active_requirements(
            (each for each in lines if "extra ==" not in each), replace(target, python=python or target.python)
        )
        entries[key] = replace(entries[key], dependencies=tuple(each.name for each in needed))
    others = ", ".join(sorted(environments.keys() - {name}))
    note = f"Only the default environment is checked, and not {others} (--environment)."
    return LockContents(
        entries, (), tuple(conda), python, assumptions=(note,) if others and not parts.environment else ()
    )


def read_conda_lock(text: str, file: Path, target: Target, parts: Parts) -> LockContents:
    """conda-lock's own models take a second to import, which is most of what a whole check may cost."""
    import yaml

    try:
        # The base loader leaves every value as text, so that Python 3.10 is not read as 3.1.
        lock: Any = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise BadInput(
            f"not valid YAML: {getattr(error, 'problem', '')}", file=file, line=mark and mark.line + 1
        ) from None
    packages = lock["package"]
    if target.platform.value not in lock["metadata"]["platforms"]:
        raise _other_platform(file, target, lock["metadata"]["platforms"])
    known = {*normalised(each.get("category", "main") for each in packages)}
    # `conda-lock install` takes the dev category unless told otherwise, and calls the others extras.
    chosen = {"main", *parts.extras_among(known, file), *parts.groups_among(known, ["dev"], file)}
    conda, entries = {}, {}
    for package, line in zip(packages, lines_of(text, r"^ *- name:", len(packages)), strict=True):
        if (
            package["platform"] != target.platform.value
            or canonicalize_name(package.get("category", "main")) not in chosen
        ):
            continue
        name, version, needs = package["name"], package["version"], package.get("dependencies") or ()
        if package["manager"] == "conda":
            conda[name] = _conda_entry(name, version, line, package["url"], needs)
        elif package["manager"] != "pip":
            raise ValueError(f"the manager of {name} is {package['manager']!r}, and not conda or pip")
        else:
            entry = _pip_entry(name, version, line, package["url"], (package.get("hash") or {}).get("sha256"))
            entries[entry.name] = replace(entry, dependencies=normalised(needs))
    return LockContents(entries, (), tuple(conda.values()), _python_of(conda.values()))


def _conda_entry(name: str, version: str, line: int, url: str, needs: Iterable[str]) -> LockEntry:
    parts = _CONDA_FILE.fullmatch(url)
    artifact = Artifact(Conda(parts[1] if parts else None), url.rpartition("/")[2])
    return LockEntry(name, version_or_none(version) or NO_VERSION, line, artifact, tuple(needs))


def _pip_entry(name: str, version: str, line: int, location: str, digest: str | None) -> LockEntry:
    location = location.removeprefix("direct+")
    if location.startswith("git+"):
        artifact = locked_repository(location)
    elif not (artifact := locked_file(location, digest)).filename or not str(artifact.filename).endswith(_ARCHIVES):
        artifact = Artifact(artifact.origin) if isinstance(artifact.origin, Local) else artifact
    return LockEntry(canonicalize_name(name), version_or_none(version) or NO_VERSION, line, artifact)


def _python_of(conda: Iterable[LockEntry]) -> Version | None:
    return next((Version(each.version.base_version) for each in conda if each.name == "python"), None)


def _other_platform(file: Path, target: Target, platforms: Iterable[str]) -> BadInput:
    fix = f"it has {', '.join(sorted(platforms)) or 'none'}; choose with --platform"
    return BadInput(f"{file.name} has no packages for {target.platform}", fix=fix, file=file)
