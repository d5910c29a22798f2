"""Changing a spec and its locks together."""

from collections.abc import Sequence

from lockgen.formats.lock_format import read_lock
from lockgen.formats.names import LOCK_FILE, SPEC_FILE, writable_environment
from lockgen.formats.new_spec import seen_from
from lockgen.formats.spec_edit import add_requirements, remove_requirements
from lockgen.formats.spec_file import read_spec_text
from lockgen.formats.transaction import snapshot
from lockgen.model.lock import Lock
from lockgen.model.report import Report
from lockgen.model.spec import Wanted
from lockgen.session import Session
from lockgen.solver.locking.lock import lock_environment
from lockgen.solver.options import Options


def edit_environment(
    session: Session,
    name: str,
    options: Options,
    *,
    add: Sequence[Wanted] = (),
    remove: Sequence[str] = (),
    group: str | None = None,
) -> tuple[Lock, Report]:
    folder = writable_environment(name, session.progress)
    read, text = snapshot(folder, SPEC_FILE, LOCK_FILE), read_spec_text(folder)
    if remove:
        lock = read_lock(folder)
        text = remove_requirements(text, remove, folder, lock.pick().stack if lock else None, group)
    else:
        text = add_requirements(text, [seen_from(folder, each) for each in add], folder, group)
    return lock_environment(session, folder, options, spec_text=text, read=read)
