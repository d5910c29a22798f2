"""Which kind of plan a file is."""

import configparser
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Literal

from lockgen.lockfiles.contents import tool_of
from lockgen.model.errors import BadInput
from lockgen.runtime.files import read_text

Kind = Literal["script", "dockerfile", "requirements", "conda", "makefile", "readme", "project"]

_BY_SUFFIX: dict[str, Kind] = {
    **dict.fromkeys((".sh", ".bash", ".zsh", ".sbatch", ".slurm"), "script"),
    **dict.fromkeys((".yml", ".yaml"), "conda"),
    **dict.fromkeys((".md", ".markdown", ".mdx"), "readme"),
    ".mk": "makefile",
}
_NOT_PLANS = (".py", ".toml", ".cfg", ".json", ".ipynb", ".lock", ".rst", ".bat", ".ps1")


def is_project_file(path: Path) -> bool:
    """Another tool's lock file or manifest."""
    if tool_of(path) == "conda-lock":
        # What `conda env export` prints is often saved under such a name too.
        return not re.search(r"(?m)^dependencies:", read_text(path))
    return tool_of(path) is not None or path.name.lower().endswith(("pyproject.toml", "pixi.toml"))


def kind_of(path: Path, content: str) -> Kind:
    name, suffix = path.name.lower(), path.suffix.lower()
    code = re.sub(r"(?m)^[ \t]*#.*\n", "", content).lstrip()
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if suffix in _NOT_PLANS:
        fix = "check a script that installs it, such as one that holds `pip install .`"
        raise BadInput("this is not a kind of plan that lockgen reads", fix=fix, file=path)
    if "dockerfile" in name or "containerfile" in name or re.match(r"(FROM|ARG) ", code):
        return "dockerfile"
    if "makefile" in name:
        return "makefile"
    if name.startswith("readme") or "\n```" in content:
        return "readme"
    has_commands = content.startswith("#!") or re.search(r"(?m)^[ \t]*(pip3?|conda|uv|python3?) [a-z-]", code)
    return "requirements" if (suffix in (".txt", ".in") or "requirements" in name) and not has_commands else "script"


def repository_names(folder: Path, readme: str) -> frozenset[str]:
    """What a clone of this project would be called: its folder, its remotes, and what its README is about."""
    names = {folder.name}
    config = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error, ValueError):
        config.read(folder / ".git" / "config", encoding="utf-8")
        names |= {section["url"].rstrip("/").rpartition("/")[2] for section in config.values() if "url" in section}
    cloned = re.findall(r"git clone [^\n]{0,200}?/([\w.-]+?)(?:\.git)?/?(?:\s|$)", readme)
    linked = Counter(name.removesuffix(".git") for name in re.findall(r"github\.com/[\w.-]+/([\w.-]+)", readme))
    title = re.sub(r"[\W_]", "", readme[:1500].lower())
    if cloned and (
        re.sub(r"[\W_]", "", cloned[0].lower()) in title or linked[cloned[0]] >= max(2, *linked.values(), 0)
    ):
        names.add(cloned[0])
    return frozenset(name.lower().removesuffix(".git") for name in names)
