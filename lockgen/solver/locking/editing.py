"""Changing a spec and its locks together."""

from collections.abc import Callable, Sequence
from pathlib import Path

from lockgen.formats.lock_format import read_lock
from lockgen.formats.names import LOCK_FILE, SPEC_FILE, writable_environment
from lockgen.formats.new_spec import seen_from
from lockgen.formats.spec_edit import add_requirements, remove_requirements
from lockgen.formats.spec_file import read_spec_text
from lockgen.formats.transaction import snapshot
from lockgen.formats.values import parse_wanted
from lockgen.model.lock import Lock
from lockgen.model.report import Report
from lockgen.session import Session
from lockgen.solver.locking.lock import lock_environment
from lockgen.solver.options import Options


def add_to_environment(session: Session, name: str, texts: Sequence[str], options: Options) -> tuple[Lock, Report]:
    wanted = list(map(parse_wanted, texts))

    def edit(text: str, folder: Path) -> str:
        return add_requirements(text, [seen_from(folder, each) for each in wanted], folder)

    return _edit(session, name, edit, options)


def remove_from_environment(session: Session, name: str, packages: Sequence[str]) -> tuple[Lock, Report]:
    def edit(text: str, folder: Path) -> str:
        lock = read_lock(folder)
        return remove_requirements(text, packages, folder, lock.pick().stack if lock else None)

    return _edit(session, name, edit, Options())


def _edit(session: Session, name: str, edit: Callable[[str, Path], str], options: Options) -> tuple[Lock, Report]:
    folder = writable_environment(name, session.progress)
    read = snapshot(folder, SPEC_FILE, LOCK_FILE)
    return lock_environment(session, folder, options, spec_text=edit(read_spec_text(folder), folder), read=read)
