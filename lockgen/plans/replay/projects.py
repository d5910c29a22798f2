"""The local project behind the paths of a plan."""

import os
import shutil
import tempfile
from pathlib import Path

from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.words import Text
from lockgen.plans.workspace import Disk

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_DESCRIPTIVE = (".toml", ".py", ".cfg", ".txt", ".in", ".md", ".rst", "")
_COPIED_DEPTH = 2


def project_folder(world: SimulatedMachine, path: str) -> tuple[Path, Path] | None:
    """Where it is, and where to read it: a copy, if the plan changes its requirements before it installs it."""
    workspace = world.workspace
    found = [workspace.find(f"{path}/{name}".replace("//", "/")) for name in _PROJECT_FILES]
    if not any(found):
        return None
    folder = workspace.find(path)
    real = next((each.parent for each in found if isinstance(each, Path)), folder if isinstance(folder, Path) else None)
    changed = {
        os.path.relpath(each, path): text
        for each in workspace.written_under(path)
        if each.endswith((*_PROJECT_FILES, ".txt")) and isinstance(text := workspace.find(each), Text)
    }
    if real and not changed:
        return real, real
    copy = Path(tempfile.mkdtemp(dir=world.session.scratch)) / (real.name if real else "project")
    copy.mkdir()
    if real:
        _copy_descriptions(workspace.disk, real, copy, _COPIED_DEPTH)
    for name, text in changed.items():
        if not any(parent.is_file() for parent in (copy / name).parents) and not (copy / name).is_dir():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_text(text.content, encoding="utf-8", errors="replace")
    return real or Path(path), copy


def _copy_descriptions(disk: Disk, source: Path, destination: Path, depth: int) -> None:
    for entry in source.iterdir():
        if entry.name.startswith(".") or not disk.holds(entry):
            continue
        if entry.is_dir() and depth:
            (destination / entry.name).mkdir()
            _copy_descriptions(disk, entry, destination / entry.name, depth - 1)
        elif entry.is_file() and entry.suffix in _DESCRIPTIVE and entry.stat().st_size < 2**20:
            shutil.copyfile(entry, destination / entry.name)
