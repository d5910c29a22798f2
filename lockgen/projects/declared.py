"""What a project declares in files that are plain data, under the names of setup()'s arguments."""

import configparser
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lockgen.model.errors import BadInput, Undecided
from lockgen.model.problem import Code, Problem
from lockgen.projects.poetry import poetry_fields
from lockgen.runtime.files import read_text

Declared = dict[str, Any]

PROJECT_KEYS = {
    "name": "name",
    "version": "version",
    "dependencies": "install_requires",
    "optional-dependencies": "extras_require",
    "requires-python": "python_requires",
}
_VERSION_LINE = r"""(?im)^(?:__version__|VERSION)\b[^'"\n]*=\s*['"]v?([^'"]+)['"]"""


def from_pyproject(folder: Path, pyproject: Mapping[str, Any]) -> Declared:
    """A key is absent where the file leaves it to another file, or to the backend."""
    project, tool = pyproject.get("project"), pyproject.get("tool", {})
    uses_poetry = "poetry" in pyproject.get("build-system", {}).get("build-backend", "")
    declared = poetry_fields(tool["poetry"]) if uses_poetry and "poetry" in tool else {}
    if project is None or (uses_poetry and "name" not in project):
        return declared
    dynamic = tool.get("setuptools", {}).get("dynamic", {})
    for key, argument in PROJECT_KEYS.items():
        if key in project:
            declared[argument] = project[key]
        elif key not in project.get("dynamic", ()):
            declared.setdefault(argument, None)
        elif key == "optional-dependencies" and key in dynamic:
            declared[argument] = {extra: _directive(folder, table) for extra, table in dynamic[key].items()}
        elif key in dynamic:
            declared[argument] = _directive(folder, dynamic[key])
    if "version" not in declared and (version := _backend_version(folder, str(project.get("name")), tool)):
        declared["version"] = version
    hook = tool.get("hatch", {}).get("metadata", {}).get("hooks", {}).get("requirements_txt", {})
    if "install_requires" not in declared and (files := hook.get("files") or hook.get("filename")):
        declared["install_requires"] = _directive(folder, {"file": files})
    return declared


def _backend_version(folder: Path, name: str, tool: Mapping[str, Any]) -> str | None:
    """Where hatch, pdm and flit look."""
    named = tool.get("hatch", {}).get("version", {}).get("path") or tool.get("pdm", {}).get("version", {}).get("path")
    module = name.replace("-", "_")
    usual = [f"{root}{module}{end}" for root in ("", "src/") for end in ("/__init__.py", ".py")]
    for file in [named] if named else [] if (folder / "setup.py").exists() or "setuptools_scm" in tool else usual:
        if (folder / file).is_file() and (match := re.search(_VERSION_LINE, _read_inside(folder, file))):
            return match[1]
    return None


def from_setup_cfg(folder: Path) -> Declared:
    file = folder / "setup.cfg"
    if not file.is_file():
        return {}
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(read_text(file))
    except configparser.Error as error:
        raise BadInput("setup.cfg cannot be parsed", file=file, line=getattr(error, "lineno", None)) from None

    def setting(text: str, *, is_list: bool) -> object:
        kind, colon, rest = text.strip().partition(":")
        if colon and kind in ("file", "attr"):
            return _directive(folder, {kind: rest.strip() if kind == "attr" else rest.replace(",", " ").split()})
        return text.replace(";", "\n") if is_list and "\n" not in text else text

    declared: Declared = {}
    for section in filter(parser.has_section, ("metadata", "options")):
        for key, text in parser[section].items():
            argument = key.replace("-", "_")
            if argument in (*PROJECT_KEYS.values(), "setup_requires"):
                declared[argument] = setting(text, is_list=argument in ("install_requires", "setup_requires"))
    if parser.has_section("options.extras_require"):
        extras = parser["options.extras_require"]
        declared["extras_require"] = {extra: setting(text, is_list=True) for extra, text in extras.items()}
    return declared


def _directive(folder: Path, table: Mapping[str, Any]) -> object:
    if "attr" in table:
        from lockgen.projects.setup_script.script import read_attribute

        value = read_attribute(folder, table["attr"])
        return (
            ".".join(map(str, value[:9])) if isinstance(value, tuple) and {*map(type, value)} <= {int, str} else value
        )
    files = [table["file"]] if isinstance(table["file"], str) else table["file"]
    return "\n".join(_read_inside(folder, file) for file in files if (folder / file).exists())


def _read_inside(folder: Path, name: str) -> str:
    file = (folder / name).resolve()
    if not file.is_relative_to(folder) or not file.is_file():
        raise Undecided(
            Problem.plain(Code.UNREADABLE, f"{name} is not a file of the project {folder.name}", file=str(folder))
        )
    return read_text(file)


def from_sdist(folder: Path) -> Declared:
    """What the backend wrote when it made the sdist."""
    from packaging.metadata import parse_email

    if not (folder / "PKG-INFO").is_file():
        return {}
    with (folder / "PKG-INFO").open("rb") as stream:
        raw, _ = parse_email(stream.read(2**20).partition(b"\n\n")[0])
    declared: Declared = {"name": raw.get("name"), "version": raw.get("version")}
    declared["python_requires"] = raw.get("requires_python")
    egg_infos = sorted(folder.glob("*.egg-info")) or sorted(folder.glob("*/*.egg-info"))
    is_fixed = raw.get("metadata_version", "") >= "2.2" and "requires-dist" not in map(
        str.lower, raw.get("dynamic", ())
    )
    if "requires_dist" in raw or is_fixed:
        extras: dict[str, list[str]] = {extra: [] for extra in raw.get("provides_extra", ())}
        return declared | {"install_requires": raw.get("requires_dist", []), "extras_require": extras}
    if not egg_infos:
        return declared
    listing = egg_infos[0] / "requires.txt"
    first, *rest = re.split(r"(?m)^\[(.*)\]\s*$", read_text(listing) if listing.is_file() else "")
    return declared | {"install_requires": first, "extras_require": dict(zip(rest[::2], rest[1::2], strict=True))}
