"""Write lockgen.lock and the files that follow from it."""

from pathlib import Path

from lockgen import __version__
from lockgen.backends.conda.channel import conda_settings
from lockgen.formats.foreign import limits
from lockgen.formats.foreign.coverage import conda_lock_coverage, uv_coverage
from lockgen.formats.foreign.ownership import conda_lock_obstacle, uv_obstacle
from lockgen.formats.lock_format import lock_digest, parse_lock, render_lock
from lockgen.formats.names import CONDA_LOCK_FILE, LOCK_FILE, PYPROJECT_FILE, SPEC_FILE, UV_LOCK_FILE
from lockgen.formats.transaction import Snapshot, replace_together, snapshot
from lockgen.model.lock import Lock
from lockgen.model.problem import Cause, Message, Problem
from lockgen.session import Session


def write_locks(
    session: Session, folder: Path, lock: Lock, spec_text: str | None = None, read: Snapshot | None = None
) -> list[Problem]:
    """All files or none. Returns warnings about what a stock tool cannot do with them."""
    text = render_lock(lock)
    files: dict[str, str | None] = {LOCK_FILE: text}
    if spec_text is not None:
        files[SPEC_FILE] = spec_text
    obstacle, no_conda = uv_obstacle(folder), conda_lock_obstacle(folder)
    no_uv: Cause | None = Message(obstacle) if obstacle else None
    written = session.store("locks-written")
    if written.get(_state(session, folder, text)):
        replace_together(folder, files, read)
    else:
        # Reading it back proves that it can be read, and gives the other files the same order on every run.
        with session.progress.task("Writing the lock files"):
            foreign, refusal = _foreign_files(session, folder, parse_lock(text, folder / LOCK_FILE))
        replace_together(folder, foreign | files, read)
        if refusal is None:
            written.put(_state(session, folder, text), True)
        no_uv = no_uv or refusal
    return list(limits.limits_of_locks(lock, no_uv, no_conda))


def _foreign_files(session: Session, folder: Path, lock: Lock) -> tuple[dict[str, str | None], Cause | None]:
    """Their texts (None deletes one), and why uv could not write its lock, if so."""
    # Imported here, since a lock with nothing to change must not pay for them.
    from lockgen.formats.foreign.conda_lock import render_conda_lock
    from lockgen.formats.foreign.uv_lock import UvDisagrees, make_uv_files

    digest, for_conda = lock_digest(lock), conda_lock_coverage(lock).parts
    files: dict[str, str | None] = {}
    known: dict[str, str] = {}
    refusal = None
    if not uv_obstacle(folder):
        try:
            texts, known = make_uv_files(session, folder, uv_coverage(lock).parts, digest)
            files |= texts
        except UvDisagrees as error:
            files, refusal = dict.fromkeys((PYPROJECT_FILE, UV_LOCK_FILE)), error.problems[0].cause
    if not conda_lock_obstacle(folder):
        files[CONDA_LOCK_FILE] = render_conda_lock(session, for_conda, digest, known) if for_conda else None
    return files, refusal


def _state(session: Session, folder: Path, lock_text: str) -> str:
    """The other tools' files, and all that they follow from."""
    sources = (session.public_index_url, session.settings.mirrors, conda_settings())
    files = snapshot(folder, PYPROJECT_FILE, UV_LOCK_FILE, CONDA_LOCK_FILE)
    return repr((__version__, sources, uv_obstacle(folder), lock_text, files))
