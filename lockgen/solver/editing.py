"""Changing a spec and its locks together."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lockgen.lockfile.names import writable_environment
from lockgen.lockfile.spec_edit import add_requirements, remove_requirements
from lockgen.lockfile.spec_file import read_spec_text
from lockgen.lockfile.values import parse_wanted
from lockgen.model.lock import Lock
from lockgen.model.report import Report
from lockgen.model.spec import LocalRequirement, Wanted
from lockgen.solver.locking import lock_environment
from lockgen.solver.problem import Options
from lockgen.sources.session import Session


def add_to_environment(session: Session, name: str, texts: Sequence[str], options: Options) -> tuple[Lock, Report]:
    wanted = list(map(parse_wanted, texts))

    def edit(text: str, folder: Path) -> str:
        return add_requirements(text, [_seen_from(folder, each) for each in wanted], folder)

    return _edit(session, name, edit, options)


def remove_from_environment(session: Session, name: str, packages: Sequence[str]) -> tuple[Lock, Report]:
    return _edit(session, name, lambda text, folder: remove_requirements(text, packages, folder), Options())


def _edit(session: Session, name: str, edit: Callable[[str, Path], str], options: Options) -> tuple[Lock, Report]:
    folder = writable_environment(name, session.progress)
    return lock_environment(session, folder, options, spec_text=edit(read_spec_text(folder), folder))


def _seen_from(folder: Path, wanted: Wanted) -> Wanted:
    """A path is typed from the working folder, and kept from the spec's."""
    if not isinstance(wanted, LocalRequirement) or os.path.isabs(wanted.path):
        return wanted
    path = os.path.relpath(wanted.path, folder)
    return replace(wanted, path=path if path.startswith(".") else f"./{path}")
