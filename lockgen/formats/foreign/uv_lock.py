"""uv.lock. The format is uv's own, so uv writes it, in a scratch folder; lockgen only reads it."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import tomli
from packaging.version import Version

from lockgen.formats.consistency import drift, in_target
from lockgen.formats.foreign.limits import limit
from lockgen.formats.foreign.packages import Facts, PipPackage, differences, filename_in, packages_of, short_hash
from lockgen.formats.foreign.uv_markers import joined, lock_for, markers_of
from lockgen.formats.foreign.uv_project import PROJECT_NAME, Table, further_index, render_uv_project, uv_project
from lockgen.formats.names import LOCK_FILE, PYPROJECT_FILE, UV_LOCK_FILE
from lockgen.formats.safe import normal_path
from lockgen.indexes.extra import admit
from lockgen.model.completion import UvConflict
from lockgen.model.errors import Refusal
from lockgen.model.lock import Resolution
from lockgen.model.origin import FromIndex, Git, is_editable
from lockgen.model.problem import Problem
from lockgen.model.target import Target
from lockgen.runtime.logins import login_from_variables, login_in, login_variables
from lockgen.session import Session

UvFiles = tuple[dict[str, str], dict[str, str]]
"""The texts by file name, and the URLs of the files in uv.lock by their names."""


class UvDisagrees(Refusal):
    """uv cannot express this lock. That is no fault of the lock, and trying again will not help."""


def make_uv_files(session: Session, folder: Path, parts: Mapping[str, Resolution], digest: str) -> UvFiles:
    """`parts` are targets that markers can tell apart."""
    make, minors = (
        partial(_make, session, folder, parts, digest),
        {Version(one.target.python_minor) for one in parts.values()},
    )
    oldest, after = min(minors), f"<3.{max(minors).minor + 1}"
    first = [one for one in parts.values() if Version(one.target.python_minor) == oldest]
    try:
        return make(
            replace(first[0].target, python=oldest), f">={oldest},{after}" if minors - {oldest} else f"=={oldest}.*"
        )
    except UvDisagrees:
        # Some package rules out the first patch releases of this Python.
        exact = min(
            next((Version(one.version) for one in each.conda if one.name == "python"), each.target.python)
            for each in first
        )
        if len(exact.release) < 3:
            raise
        return make(replace(first[0].target, python=exact), f">={exact},{after}" if minors - {oldest} else f"~={exact}")


def _make(
    session: Session, folder: Path, parts: Mapping[str, Resolution], digest: str, target: Target, python: str
) -> UvFiles:
    markers = markers_of([resolution.target for resolution in parts.values()])
    project = joined(
        {marker: uv_project(session, one, python) for marker, one in zip(markers, parts.values(), strict=True)}
    )
    packages = [package for resolution in parts.values() for package in packages_of(resolution)]
    with tempfile.TemporaryDirectory(dir=session.scratch) as scratch:
        stage = _stage(Path(scratch), folder, packages)
        (stage / PYPROJECT_FILE).write_text(render_uv_project(project, digest), encoding="utf-8")
        variables = {"UV_CONFIG_FILE": "", "XDG_CONFIG_HOME": str(stage), "UV_NO_GITHUB_FAST_PATH": "1"}
        for index in filter(None, map(further_index, packages)):
            # uv obeys no firewall switch, so the URL is vetted here.
            admit(session, index, login_from_variables(index.name))
            url = session.http.route(str(index.url))
            variables |= login_variables(index.name, session.http.logins.of(url) or login_in(url))
        try:
            session.uv.run(["lock", "--python", interpreter(session, target)], cwd=stage, env=variables)
        except UvConflict as conflict:
            raise UvDisagrees(limit(f"uv cannot lock these packages: {conflict.proof.explanation}")) from None
        text = (stage / UV_LOCK_FILE).read_text(encoding="utf-8")
    document = tomli.loads(text)
    if problem := next(uv_lock_drift(document, parts, None), None):
        raise UvDisagrees(problem)
    files = [each for entry in document["package"] for each in _files(entry).items()]
    marks = [_mark(name, file) for name, file in files]
    texts = {PYPROJECT_FILE: render_uv_project(project, digest, marks), UV_LOCK_FILE: text}
    return texts, {name: file["url"] for name, file in files if "url" in file}


def _stage(scratch: Path, folder: Path, packages: Sequence[PipPackage]) -> Path:
    """A folder from which each local package lies at the same relative path as from the real one."""
    paths = [one.path for one in packages if one.path and not one.path.startswith("/")]
    depth = 1 + max((Path(path).parts.count("..") for path in paths), default=0)
    stage = scratch.joinpath(*["lockgen-stage"] * depth)
    stage.mkdir(parents=True)
    for path in dict.fromkeys(paths):
        place = Path(os.path.normpath(stage / path))
        if (folder / path).is_file():
            place.parent.mkdir(parents=True, exist_ok=True)
            place.symlink_to((folder / path).resolve())
        else:
            place.mkdir(parents=True, exist_ok=True)
            (place / "setup.py").touch()
    return stage


def interpreter(session: Session, target: Target) -> Path:
    """uv wants one that meets requires-python, though it runs nothing with it."""
    from lockgen.backends.conda.solve import conda_python

    if sys.version_info[:2] == target.python.release[:2] and sys.version_info[:3] >= target.python.release:
        return Path(sys.executable)
    store, key = session.store("interpreters"), str(target.python)
    if not os.path.exists(python := store.get(key) or ""):
        found = session.uv.run(["python", "find", "--no-project", "--system", f"cpython@{target.python}"], check=False)
        python = str(conda_python(session, target)) if found.returncode else found.stdout.strip()
        store.put(key, python)
    return Path(python)


def _files(entry: Table) -> dict[str, Table]:
    files = [*entry.get("wheels", ()), *([entry["sdist"]] if "sdist" in entry else [])]
    source = entry["source"].get("url") or entry["source"].get("path") or ""
    return {filename_in(file.get("filename") or file.get("url") or file.get("path") or source): file for file in files}


def _mark(filename: str, file: Table) -> str:
    return short_hash(f"{filename} {file.get('hash')}")


def uv_lock_drift(document: Table, parts: Mapping[str, Resolution], marks: set[str] | None) -> Iterator[Problem]:
    """`marks` are those that pyproject.toml recorded of the files in uv.lock, if it is there."""
    if len(parts) == 1:
        yield from _drift_of_one(document, next(iter(parts.values())), marks=marks)
        return
    unused = {at: entry["name"] for at, entry in enumerate(document["package"]) if entry["name"] != PROJECT_NAME}
    named: set[str | None] = set()
    for name, resolution in parts.items():
        seen, places = lock_for(document, PROJECT_NAME, resolution.target)
        unused = {at: package for at, package in unused.items() if at not in places}
        problems = [each for each in _drift_of_one(seen, resolution, marks=marks) if each.package not in named]
        named |= {problem.package for problem in problems}
        yield from (in_target(name, problem) for problem in problems)
    for package in sorted({*unused.values()} - named):
        yield drift(f"{UV_LOCK_FILE} has a {package} that is not in {LOCK_FILE}", package)


def _drift_of_one(document: Table, resolution: Resolution, *, marks: set[str] | None) -> Iterator[Problem]:
    packages = {package.name: package for package in packages_of(resolution)}
    entries = [entry for entry in document["package"] if entry["name"] != PROJECT_NAME]
    root: Table = next((entry for entry in document["package"] if entry["name"] == PROJECT_NAME), {})
    uses: dict[str, list[str]] = {}
    for group, listed in [("", root.get("dependencies", ())), *sorted(root.get("dev-dependencies", {}).items())]:
        for entry in (each for each in listed if "marker" not in each):
            uses.setdefault(entry["name"], []).append(group)
    found = [(entry["name"], _found(entry, packages.get(entry["name"]), uses)) for entry in entries]
    problems = list(differences(UV_LOCK_FILE, found, {name: _expected(one) for name, one in packages.items()}))
    yield from problems
    named = {problem.package for problem in problems}
    for entry in entries if marks is not None else ():
        strange = [name for name, file in _files(entry).items() if _mark(name, file) not in (marks or ())]
        if strange and entry["name"] not in named:
            message = f"{strange[0]} in {UV_LOCK_FILE} is new, or has another hash, since it was written"
            yield drift(message, entry["name"])
    for name in sorted(_with_other_inputs(document, root, packages) - named):
        yield drift(f"the pin or the metadata of {name} in {UV_LOCK_FILE} is not {LOCK_FILE}'s", name)
    if not document["requires-python"].lstrip("=~>").startswith(f"{resolution.target.python_minor}."):
        yield drift(f"{UV_LOCK_FILE} is for another Python than {LOCK_FILE}'s {resolution.target.python_minor}")


def _with_other_inputs(document: Table, root: Table, packages: Mapping[str, PipPackage]) -> set[str]:
    """uv.lock repeats what pyproject.toml told uv, and `uv sync --locked` refuses it if the two differ."""
    told = document.get("manifest", {}).get("dependency-metadata", ())
    declared = {each["name"]: (each.get("version"), sorted(each.get("requires-dist", ()))) for each in told}
    metadata = root.get("metadata", {})
    lists = (metadata.get("requires-dist", ()), *metadata.get("requires-dev", {}).values())
    pins = {each["name"]: each.get("specifier") for listed in lists for each in listed}
    return {
        name
        for name, one in packages.items()
        if declared.get(name) != (str(one.version), list(one.dependencies))
        or pins.get(name, "") not in (None, f"=={one.version}")
    }


def _expected(package: PipPackage) -> Facts:
    artifact, origin = package.artifact, package.origin
    kind = ("url" if origin.index.flat else "registry") if isinstance(origin, FromIndex) else origin.kind
    return {
        "version": str(package.version),
        "source": f"{'editable ' * is_editable(origin)}{package.path}" if package.path else kind,
        "commit": origin.commit if isinstance(origin, Git) else None,
        **({"file": artifact.filename, "sha256": artifact.sha256} if artifact.is_download else {}),
        "dependency list": list(package.dependencies),
        "use": _use(package.groups),
    }


def _found(entry: Table, package: PipPackage | None, uses: Mapping[str, Sequence[str]]) -> Facts:
    kind, place = next((key, place) for key, place in entry["source"].items() if key != "subdirectory")
    files, is_remote = _files(entry), kind in ("registry", "url", "git")
    locked = package.artifact if package else None
    filename = locked.filename if locked and locked.filename in files else next(iter(files), None)
    algorithm, _, digest = files.get(filename or "", {}).get("hash", "").partition(":")
    return {
        "version": entry.get("version"),
        "source": kind if is_remote else f"{'editable ' * (kind == 'editable')}{normal_path(place)}",
        "commit": place.rpartition("#")[2] if kind == "git" else None,
        "file": filename,
        # An index may give no hashes. One that was deleted shows in the marks.
        "sha256": digest if algorithm == "sha256" else locked and locked.sha256,
        "dependency list": sorted(dependency["name"] for dependency in entry.get("dependencies", ())),
        "use": _use(uses[entry["name"]]) if entry["name"] in uses else "optional",
    }


def _use(groups: Sequence[str]) -> str:
    return f"in the groups {', '.join(groups)}" if groups and all(groups) else "installed"
