"""The environments that a name can reach from here."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lockgen.catalogue.catalogue import Catalogue
from lockgen.formats.drift import staleness
from lockgen.formats.lock_format import read_lock
from lockgen.formats.names import LOCAL_FOLDER, SPEC_FILE, environments_in, is_shipped, shipped_folder
from lockgen.formats.spec_file import driver_text, read_spec
from lockgen.model.errors import LockgenError
from lockgen.model.problem import Problem
from lockgen.model.target import Target


@dataclass(frozen=True)
class ListedEnvironment:
    name: str
    folder: str
    shipped: bool
    state: Literal["current", "stale", "none", "unreadable"] = "unreadable"
    python: str | None = None
    torch: str | None = None
    target: str = ""


def list_environments(catalogue: Catalogue) -> tuple[list[ListedEnvironment], list[Problem]]:
    """One that cannot be read is listed too, with a warning."""
    folders = {folder.name: folder for root in (shipped_folder(), LOCAL_FOLDER) for folder in environments_in(root)}
    if Path(SPEC_FILE).is_file():
        folders["."] = Path()
    entries, problems = [], []
    for name, folder in sorted(folders.items(), key=lambda pair: (is_shipped(pair[1]), pair[0])):
        entry = ListedEnvironment(name, str(folder), is_shipped(folder))
        try:
            lock = read_lock(folder)
            spec = read_spec(folder, catalogue, lock)
            entry = replace(
                entry,
                state="none" if lock is None else "stale" if staleness(spec, lock) else "current",
                python=str(spec.target.python),
                torch=str(torch.version) if lock and (torch := lock.pick().stack.torch) else None,
                target=_summary(spec.target),
            )
        except LockgenError as error:
            problems += [replace(problem, severity="warning") for problem in error.problems]
        entries.append(entry)
    return entries, problems


def _summary(target: Target) -> str:
    parts = ["no GPU"] if target.cpu_only else [gpu.name for gpu in target.gpus or ()]
    parts += [f"driver {driver_text(target.driver)}"] if target.driver else []
    return ", ".join([*parts, target.base] if target.base else parts)
