"""Which files of a repository may be its install plan, the likeliest first."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lockgen.model.errors import BadInput
from lockgen.plans import limits
from lockgen.plans.replay_log import MENTIONS_INSTALL
from lockgen.runtime.files import read_text

PROJECT_FILES = ("pyproject.toml", "setup.py")
_FOLDERS = ("scripts", "docs", "doc", "docker", "env", "envs", "environment", "requirements", "setup", "install")
_GUIDE = re.compile(r"(install(ation)?|setup|readme)\.(md|markdown)")
_RANKED = [
    (re.compile(r"(\w+[_-])?(install|setup|env|environment)([_-]\w+)?\.sh"), MENTIONS_INSTALL),
    (re.compile(r"[\w.-]*\.ya?ml"), re.compile(r"(?m)^dependencies\s*:(?!\s*-\s*name:)")),
    (re.compile(r"[\w.-]*(requirements?|reqs)[\w.-]*\.txt"), re.compile(r"\w")),
    (re.compile(r"pyproject\.toml"), re.compile(r"(?m)^\[(project|tool\.poetry)[].]")),
    (re.compile(r"setup\.py"), re.compile(r"setup\s*\(")),
    (_GUIDE, MENTIONS_INSTALL),
    (re.compile(r"(.*\.)?(docker|container)file(\..*)?"), MENTIONS_INSTALL),
]
"""A file's name, and what it must hold."""
_SIDE_PLAN = re.compile(r"(^|[._-])(dev|tests?|docs?|lint|ci|optional|extras?|cpu|mac(os)?|win(dows)?|demo|data)[._-]")
_NAMED_FILE = re.compile(r"[\w./-]+\.(?:txt|in|ya?ml|sh)\b")
_USES_FILE = re.compile(r"(^|\s)(-r|-c|--requirement|-f|--file|bash|sh|source)[\s=]|(^|\s)\./\S+\.sh")
_OWN_PROJECT = re.compile(r"install\s+(-\S+\s+)*[\"']?\.(/?[\s\[\"'`]|/?$|/\w)|setup\.py\s+(\w+\s+)?(install|develop)")


def likely_plans(folder: Path) -> list[Path]:
    """A guide that strings the repository's other plans together comes before them."""
    inner = (each for name in _FOLDERS if (folder / name).is_dir() for each in (folder / name).iterdir())
    ranks = {}
    for path in (*folder.iterdir(), *inner):
        name = path.name.lower()
        for rank, (pattern, content) in enumerate(_RANKED):
            if pattern.fullmatch(name) and path.is_file() and content.search(text := _text(path)):
                leads = is_guide(path) and (named_files(path, folder) or _installs_own_project(text))
                is_aside = bool(_SIDE_PLAN.search(name))
                ranks[path] = is_aside, not leads, path.parent != folder, rank, len(name), name
    if not ranks:
        kinds = "install script, environment.yml, requirements.txt, pyproject.toml, setup.py, Dockerfile"
        fix = "name the plan's file in place of the folder, or start from nothing with `lockgen init`"
        raise BadInput(f"found no {kinds} or README with install commands", fix=fix, file=folder)
    return sorted(ranks, key=ranks.__getitem__)


def is_guide(path: Path) -> bool:
    return path.suffix.lower() in (".md", ".markdown")


def files_of_plan(plan: Path, cwd: Path) -> list[Path]:
    """It, and those that it names, without a replay."""
    found = [plan]
    for path in found:
        own = [cwd / name for name in PROJECT_FILES] if _installs_own_project(_text(path)) else []
        named = [*named_files(path, cwd), *filter(Path.is_file, own)]
        found += [each for each in named if not any(map(each.samefile, found))]
    return found


def named_files(plan: Path, cwd: Path) -> list[Path]:
    def paths() -> Iterator[Path]:
        for line in filter(_USES_FILE.search, _text(plan).split("\n")):
            for name in _NAMED_FILE.findall(line[:1000]):
                is_task = name.endswith(".sh") and not _RANKED[0][0].fullmatch(name.rpartition("/")[2].lower())
                is_setting = name.endswith(("yml", "yaml")) and not re.search("conda|mamba", line)
                yield from () if is_task or is_setting else (cwd / name, plan.parent / name)

    inside = (path for path in paths() if path.is_file() and path.resolve().is_relative_to(cwd.resolve()))
    return list({path.resolve(): path for path in inside}.values())


def _installs_own_project(text: str) -> bool:
    return any(_OWN_PROJECT.search(line[:1000]) for line in text.split("\n"))


def _text(path: Path) -> str:
    with suppress(BadInput):
        return read_text(path, limit=limits.FILE_BYTES)
    return ""
