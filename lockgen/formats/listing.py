"""The environments that a name can reach from here."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

from lockgen.catalogue.catalogue import Catalogue
from lockgen.formats.drift import staleness
from lockgen.formats.lock_format import read_lock
from lockgen.formats.names import LOCAL_FOLDER, SPEC_FILE, environments_in, is_shipped, shipped_folder
from lockgen.formats.spec_file import driver_text, read_spec
from lockgen.model.errors import LockgenError
from lockgen.model.lock import Lock
from lockgen.model.platform import Platform
from lockgen.model.problem import Problem
from lockgen.model.target import DEFAULT_TARGET, Target


@dataclass(frozen=True)
class ListedTarget:
    python: str
    torch: str | None
    target: str


@dataclass(frozen=True)
class ListedEnvironment:
    name: str
    folder: str
    shipped: bool
    state: Literal["current", "stale", "none", "unreadable"] = "unreadable"
    python: str | None = None
    torch: str | None = None
    target: str = ""
    targets: Mapping[str, ListedTarget] = field(default_factory=dict)
    """Every one, by name. The fields above are the default one's."""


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
            targets = {name: _listed(name, each.target, lock) for name, each in spec.every_target.items()}
            entry = replace(
                entry,
                state="none" if lock is None else "stale" if staleness(spec, lock) else "current",
                targets=targets,
                **asdict(targets[DEFAULT_TARGET]),
            )
        except LockgenError as error:
            problems += [replace(problem, severity="warning") for problem in error.problems]
        entries.append(entry)
    return entries, problems


def _listed(name: str, target: Target, lock: Lock | None) -> ListedTarget:
    torch = lock.pick(name).stack.torch if lock and name in lock.resolutions else None
    return ListedTarget(str(target.python), str(torch.version) if torch else None, _summary(target))


def _summary(target: Target) -> str:
    parts = [] if target.platform == Platform.LINUX_64 else [str(target.platform)]
    parts += ["no GPU"] if target.cpu_only and target.platform.is_linux else [gpu.name for gpu in target.gpus or ()]
    parts += [f"driver {driver_text(target.driver)}"] if target.driver else []
    return ", ".join([*parts, target.base] if target.base else parts)
