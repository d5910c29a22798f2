"""A change to a project, as the commands of its tool."""

import shlex
from collections.abc import Iterable, Iterator

from lockgen.model.fixes import ChangeProject, ProjectAddition
from lockgen.report.wording import listed, version_range

_WIDTH = 80


def project_commands(change: ChangeProject) -> str:
    verdict = "no problems found" if change.complete else "fixes this, but not everything"
    tried = (
        "not tried, since this is a warning" if change.complete is None else f"locked again with this change: {verdict}"
    )
    return "\n".join([f"# {tried}", *_lines(change)])


def _lines(change: ChangeProject) -> Iterator[str]:
    tool = change.tool
    if tool in ("pylock", "conda-lock"):
        where = "the pip section of the lock's source" if tool == "conda-lock" else "the requirements behind the lock"
        if change.removed:
            yield f"# remove {listed(each.requirement.name for each in change.removed)} from {where}"
        for index, additions in _grouped((each.index or "", each) for each in change.added).items():
            yield f"# add {listed(map(_quoted, additions))}{index and f', from {index},'} to {where}"
        yield "conda-lock lock" if tool == "conda-lock" else "# then export it again"
        return
    for kind, wanted in change.restated:
        new = _quoted(ProjectAddition(wanted))
        yield f"# in the project's settings, make the {kind} for {wanted.name} {new}, keeping any marker"
    if change.unisolated and tool == "uv":
        yield "# in pyproject.toml, under [tool.uv.extra-build-dependencies]:"
        yield from (f'#   {name} = [{{ requirement = "torch", match-runtime = true }}]' for name in change.unisolated)
    elif change.unisolated:
        yield f"# under [pypi-options]: no-build-isolation = {list(change.unisolated)}"
    # uv would lock between the two commands, when the project is only half changed.
    remove = {"uv": "uv remove --frozen", "pixi": "pixi remove --pypi"}.get(tool, f"{tool} remove")
    for flags, removals in _grouped((_section(tool, each), each) for each in change.removed).items():
        yield f"{remove}{flags} {' '.join(dict.fromkeys(each.requirement.name for each in removals))}"
    for index in dict.fromkeys(each.index for each in change.added if each.index and not each.index_name):
        yield from _new_index(tool, index, [each.requirement.name for each in change.added if each.index == index])
    groups = _grouped((_section(tool, each) + _source(tool, each), each) for each in change.added)
    for number, (flags, additions) in enumerate(groups.items(), 1):
        wait = " --frozen" if tool == "uv" and number < len(groups) else ""
        command, words = f"{tool} add{' --pypi' * (tool == 'pixi')}{wait}{flags}", [*map(_quoted, additions)]
        yield (" " if len(" ".join(words)) < _WIDTH else " \\\n  ").join([command, *words])
    if not groups:
        yield f"{tool} lock"


def _new_index(tool: str, url: str, packages: list[str]) -> Iterator[str]:
    """uv's and PDM's own commands would ask it for every package."""
    name = _index_name(url)
    if tool == "poetry":
        yield f"poetry source add --priority explicit {name} {url}"
    elif tool != "pixi":
        yield f"# in pyproject.toml, add a [[{'tool.uv.index' if tool == 'uv' else 'tool.pdm.source'}]]:"
        yield from (f'#   name = "{name}"', f'#   url = "{url}"')
        yield "#   explicit = true" if tool == "uv" else f"#   include_packages = {packages}"


def _grouped(pairs: Iterable[tuple[str, ProjectAddition]]) -> dict[str, list[ProjectAddition]]:
    groups: dict[str, list[ProjectAddition]] = {}
    for key, addition in pairs:
        groups.setdefault(key, []).append(addition)
    return groups


def _section(tool: str, addition: ProjectAddition) -> str:
    extra, group = addition.extra, addition.group
    flags = {
        "uv": [("--package", addition.member), ("--optional", extra), ("--group", None if extra else group)],
        "poetry": [("--optional", extra), ("--group", group)],
        "pdm": [("--group", extra), ("--dev --group", None if extra else group)],
        "pixi": [("--feature", group or extra)],
    }
    return "".join(f" {flag} {shlex.quote(value)}" for flag, value in flags[tool] if value)


def _source(tool: str, addition: ProjectAddition) -> str:
    if (index := addition.index) is None:
        return ""
    name = shlex.quote(addition.index_name or _index_name(index))
    return {"uv": f" --index {name}={index}", "poetry": f" --source {name}", "pixi": f" --index {index}"}.get(tool, "")


def _index_name(url: str) -> str:
    return f"pytorch-{url.rpartition('/')[2].replace('.', '')}"


def _quoted(addition: ProjectAddition) -> str:
    wanted = addition.requirement
    text = str(wanted).replace(str(wanted.specifier), version_range(wanted.specifier), 1).replace('"', "'")
    return shlex.quote(text) if {*text} & {*"$`\\"} else f'"{text}"'
