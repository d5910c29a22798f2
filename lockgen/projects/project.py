"""A source project's name, version and requirements, read without running any of it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from lockgen.model.build import TORCH
from lockgen.model.errors import BadInput, Undecided
from lockgen.model.metadata import Metadata
from lockgen.model.problem import Code, Problem
from lockgen.model.target import Target
from lockgen.model.urls import redact
from lockgen.projects.build_system import LEGACY, read_pyproject
from lockgen.projects.declared import Declared, from_pyproject, from_sdist, from_setup_cfg
from lockgen.projects.setup_script.library import requirement_lines
from lockgen.projects.setup_script.script import Script, read_script
from lockgen.projects.setup_script.values import Budget, Imported, Unknown

UNKNOWN_VERSION = Version("0+unknown")
_REQUIREMENT_ARGUMENTS = ("install_requires", "extras_require")


@dataclass(frozen=True)
class Project:
    metadata: Metadata
    build_requires: tuple[str, ...] = ()
    """[build-system]'s, or what installers presume without it, and setup_requires."""
    has_pyproject: bool = False
    imports_torch: bool = False
    """Its setup.py fails where torch is not installed."""
    compiles_extension: bool = False
    """It compiles code against torch."""
    assumptions: tuple[str, ...] = ()


class _NotStatic(Exception):
    def __init__(self, reason: str, line: int | None = None) -> None:
        self.reason, self.line = reason, line


def read_project(folder: Path, target: Target | None = None, variables: Mapping[str, str] | None = None) -> Project:
    """A checkout or an unpacked sdist. Raises Undecided if only running it would tell its requirements.

    `variables` are the environment's, where setup.py asks.
    """
    root = folder.resolve()
    if not any((root / name).is_file() for name in ("pyproject.toml", "setup.py", "setup.cfg", "PKG-INFO")):
        problem = "has no pyproject.toml or setup.py" if root.is_dir() else "is not a folder"
        raise BadInput(f"{folder} {problem}", file=folder)
    try:
        return _read(root, target, variables or {})
    except _NotStatic as error:
        message = redact(f"the requirements of {folder} cannot be read without running it: {error.reason}")
        fix = "declare them in pyproject.toml, or as a plain list in setup.py"
        file = str(folder / "setup.py" if error.line else folder)
        raise Undecided(Problem.plain(Code.UNREADABLE, message, fix=fix, file=file, line=error.line)) from None


def _read(folder: Path, target: Target | None, variables: Mapping[str, str]) -> Project:
    file = folder / "pyproject.toml"
    pyproject = read_pyproject(folder)
    try:
        system = LEGACY | pyproject.get("build-system", {})
        build_requires = [str(Requirement(text)) for text in system["requires"]]
        is_setuptools = not re.match("poetry|hatch|flit|pdm|maturin|meson|scikit|uv_", system["build-backend"])
        fixed = from_pyproject(folder, pyproject)
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise BadInput("a field of [project], [build-system] or [tool] has the wrong form", file=file) from None
    fixed |= from_sdist(folder)
    script, notes = _script(folder, target, fixed, variables) if is_setuptools else (Script(), [])
    declared = (from_setup_cfg(folder) if is_setuptools else {}) | script.arguments | fixed
    if "install_requires" not in fixed:
        _refuse_hidden_requirements(
            script,
            declared,
            has_script=is_setuptools and (folder / "setup.py").exists(),
            dynamic="project" in pyproject or not is_setuptools,
        )
    metadata = _metadata(folder, declared, notes)
    with suppress(_NotStatic):
        build_requires += map(str, _requirements(declared.get("setup_requires"), []))
    builds_with_torch = script.imports_torch or TORCH in (Requirement(text).name.lower() for text in build_requires)
    return Project(
        metadata=metadata,
        build_requires=tuple(dict.fromkeys(build_requires)),
        has_pyproject=file.is_file(),
        imports_torch=script.imports_torch,
        compiles_extension=script.names_torch_extension
        or (builds_with_torch and (script.has_extensions or (folder / "CMakeLists.txt").exists())),
        assumptions=tuple(f"{metadata.name}: {note}" for note in dict.fromkeys(notes)),
    )


def _script(
    folder: Path, target: Target | None, fixed: Declared, variables: Mapping[str, str]
) -> tuple[Script, list[str]]:
    """Read once presuming nothing of the machine, and only if that is not enough presume a bare one."""
    if not (folder / "setup.py").is_file():
        return Script(), []
    strict = read_script(folder, target, presume=False)
    open_arguments = {key: item for key, item in strict.arguments.items() if key not in fixed}
    # Whether it compiles against torch often hangs on a variable.
    if not (strict.problem or strict.imports_torch) and Budget().weigh(open_arguments)[1]:
        return strict, []
    presumed = read_script(folder, target, presume=True, variables=variables)
    if all(key in fixed or strict.arguments.get(key) == presumed.arguments.get(key) for key in _REQUIREMENT_ARGUMENTS):
        return presumed, []
    python = "" if target else " on Python 3.11"
    which = "only the plan's" if variables else "no"
    return presumed, [
        f"its setup.py was read as it would run{python} with {which} variables set and nothing installed."
    ]


def _refuse_hidden_requirements(script: Script, declared: Declared, *, has_script: bool, dynamic: bool) -> None:
    if script.problem:
        raise _NotStatic(script.problem)
    if "install_requires" in declared:
        return
    if "**" in declared:
        raise _NotStatic("setup() gets arguments that are computed", getattr(declared["**"], "line", None))
    if dynamic and not has_script:
        raise _NotStatic("pyproject.toml leaves them to the build backend")


def _metadata(folder: Path, declared: Declared, notes: list[str]) -> Metadata:
    name, python = declared.get("name"), declared.get("python_requires")
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][\w. -]*", name.strip(), re.ASCII):
        name = folder.name
        notes.append("its name could not be read, and is taken from its folder.")
    try:
        version = Version(str(declared["version"]) if isinstance(declared.get("version"), str | float | int) else "")
    except InvalidVersion:
        version = UNKNOWN_VERSION
        notes.append(f"its version is known only once it is built, and is taken as {version}.")
    requires = [str(requirement) for requirement in _requirements(declared.get("install_requires"), notes)]
    extras = _extras(declared.get("extras_require") or {}, notes)
    return Metadata(
        name=re.sub("[^a-z0-9]+", "-", name.lower()).strip("-") or "unnamed",
        version=version,
        requires=tuple(dict.fromkeys([*requires, *(text for texts in extras.values() for text in texts)])),
        requires_python=python.strip() or None if isinstance(python, str) else None,
        extras=tuple(sorted(filter(None, extras))),
    )


def _extras(table: object, notes: list[str]) -> dict[str, list[str]]:
    """An extra that cannot be read is left out and named, since it may well not be asked for."""
    extras: dict[str, list[str]] = {}
    for key, listed in table.items() if isinstance(table, Mapping) else [(None, None)]:
        if not isinstance(key, str):
            notes.append("some of its extras are computed, and were left out.")
            continue
        extra, _, condition = key.partition(":")
        extra = canonicalize_name(re.sub(r"[^\w.-]+", "-", extra.strip()))
        conditions = [condition, f"extra == '{extra}'" if extra else ""]
        try:
            texts = [_conditional(requirement, conditions) for requirement in _requirements(listed, notes)]
            extras.setdefault(extra, []).extend(texts)
        except (_NotStatic, InvalidMarker) as error:
            if not extra:
                raise _NotStatic(f"the requirements under {key!r} are computed or malformed") from error
            notes.append(f"its extra {extra} could not be read, and was left out.")
    return extras


def _conditional(requirement: Requirement, conditions: list[str]) -> str:
    parts = [f"({part})" for part in (str(requirement.marker or ""), *conditions) if part]
    requirement.marker = Marker(" and ".join(parts)) if parts else None
    return str(requirement)


def _requirements(listed: Any, notes: list[str]) -> Iterator[Requirement]:
    if isinstance(listed, list | tuple | set):
        for item in sorted(listed, key=str) if isinstance(listed, set) else listed:
            yield from _requirements(item, notes)
    elif isinstance(listed, str):
        for line in requirement_lines(listed):
            try:
                yield Requirement(line)
            except (InvalidRequirement, RecursionError):
                raise _NotStatic(f"{line[:80]!r} is not a requirement") from None
    elif isinstance(listed, Unknown) and listed.maybe is not None and not re.match(rf"{TORCH}\b(?!-)", listed.maybe):
        if requirement_lines(listed.maybe):
            notes.append(
                f"{redact(listed.maybe.strip())} depends on a condition (setup.py:{listed.line}) and was left out."
            )
    elif isinstance(listed, Imported):
        raise _NotStatic(f"they come from {listed.name}")
    elif listed is not None:
        raise _NotStatic("they are computed", getattr(listed, "line", None))
