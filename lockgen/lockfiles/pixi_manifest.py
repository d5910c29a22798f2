"""The features and environments of a pixi workspace."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lockgen.lockfiles.contents import require_known
from lockgen.model.target import Target

Table = Mapping[str, Any]


def environment_names(pixi: Table) -> list[str]:
    return list(dict.fromkeys(["default", *pixi.get("environments", ())]))


def features_of(pixi: Table, environment: str | None, file: Path) -> list[str | None]:
    """None is the default feature."""
    name = environment or "default"
    require_known("environment", [name], environment_names(pixi), file)
    declared = pixi.get("environments", {}).get(name, [])
    table = {"features": declared} if isinstance(declared, list) else declared
    return [*([] if table.get("no-default-feature") else [None]), *table.get("features", ())]


def tables_of(pixi: Table, features: list[str | None], target: Target) -> Iterator[tuple[str | None, Table]]:
    """Each feature's table, then those for the target's platform."""
    platform = target.platform.value
    for feature in features:
        table = pixi if feature is None else pixi.get("feature", {}).get(feature, {})
        yield feature, table
        for key in ("unix", platform.partition("-")[0], platform):
            if own := table.get("target", {}).get(key):
                yield feature, own


def conda_specs(pixi: Table, features: list[str | None], target: Target) -> tuple[list[str], list[str]]:
    """As conda spells them, and the channels."""
    specs, channels = {}, [*pixi.get("workspace", pixi.get("project", {})).get("channels", ())]
    for _, table in tables_of(pixi, features, target):
        channels += table.get("channels", ())
        for name, declared in table.get("dependencies", {}).items():
            own = {"version": declared} if isinstance(declared, str) else declared
            channel = f"{own['channel']}::" if "channel" in own else ""
            specs[name] = f"{channel}{name} {own.get('version', '*').replace(' ', '')} {own.get('build', '')}".strip()
    return list(specs.values()), [each if isinstance(each, str) else each["channel"] for each in channels]


def task_script(pixi: Table, name: str, seen: tuple[str, ...] = ()) -> str | None:
    """With the tasks that it depends on before it."""
    tables = [pixi, *pixi.get("feature", {}).values()]
    tables += [each for table in tables for key, each in table.get("target", {}).items() if key[:3] in ("lin", "uni")]
    task = next((table["tasks"][name] for table in tables if name in table.get("tasks", {})), None)
    if task is None or name in seen:
        return None
    if not isinstance(task, dict):
        task = {"cmd": task} if isinstance(task, str) else {"depends-on": task}
    before = task.get("depends-on", task.get("depends_on", []))
    names = (
        [before] if isinstance(before, str) else [each if isinstance(each, str) else each["task"] for each in before]
    )
    command = task.get("cmd", "true")
    own = f"(cd {task.get('cwd', '.')}; {command if isinstance(command, str) else ' '.join(command)}\n)"
    return "\n".join([*filter(None, (task_script(pixi, each, (*seen, name)) for each in names)), own])
