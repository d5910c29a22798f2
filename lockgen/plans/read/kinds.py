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
    **dict.fromkeys((".sh", ".bash", ".zsh", ".sbatch", ".slurm", ".ipynb"), "script"),
    **dict.fromkeys((".yml", ".yaml"), "conda"),
    **dict.fromkeys((".md", ".markdown", ".mdx"), "readme"),
    ".mk": "makefile",
}
_NOT_PLANS = (".py", ".toml", ".cfg", ".json", ".lock", ".rst", ".bat", ".ps1")
_COMMAND = re.compile(r"(?im)^[ \t]*(?:[!%$] *|sudo +)?(pip3?|conda|mamba|uv|python3?) [a-z-]")
_LISTED = re.compile(
    r"(--?[a-z]|git\+|https?://).*"
    r"|(?!make$)\w[\w.-]*(\[[^]]*\])? *((==|[<>!~]=|[<>] *\d|@ \w+[+:]|; *\w+_).*)?"
)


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
    if re.search(r"(?m)^dependencies *:", code) and "```" not in content and not content.startswith("#!"):
        return "conda"
    if "dockerfile" in name or "containerfile" in name or re.match(r"(FROM|ARG) ", code):
        return "dockerfile"
    if "makefile" in name:
        return "makefile"
    if name.startswith("readme") or "\n```" in content:
        return "readme"
    has_commands = content.startswith("#!") or re.search(_COMMAND, code)
    is_named_so = suffix in (".txt", ".in", ".pip") or "requirements" in name
    return "requirements" if not has_commands and (is_named_so or _lists_packages(code)) else "script"


def _lists_packages(code: str) -> bool:
    """No shell could run most of its lines."""
    lines = [line for each in code.replace("\\\n", " ").split("\n") if (line := each.partition(" #")[0].strip())]
    return 2 * sum(bool(_LISTED.fullmatch(line[:500])) for line in lines) > len(lines)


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
