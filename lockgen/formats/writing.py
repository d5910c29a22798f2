"""Write lockgen.lock and the files that follow from it."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lockgen import __version__
from lockgen.backends.conda.channel import conda_settings
from lockgen.formats.foreign import conda_lock, limits
from lockgen.formats.foreign.conda_lock_models import load_models
from lockgen.formats.foreign.ownership import conda_lock_obstacle, uv_obstacle
from lockgen.formats.foreign.packages import addresses_of, packages_of
from lockgen.formats.foreign.uv_lock import UvDisagrees, make_uv_files
from lockgen.formats.lock_format import lock_digest, parse_lock, render_lock
from lockgen.formats.names import CONDA_LOCK_FILE, LOCK_FILE, PYPROJECT_FILE, SPEC_FILE, UV_LOCK_FILE
from lockgen.formats.transaction import Snapshot, replace_together
from lockgen.model.lock import Lock
from lockgen.model.problem import Problem
from lockgen.session import Session


def write_locks(
    session: Session, folder: Path, lock: Lock, spec_text: str | None = None, read: Snapshot | None = None
) -> list[Problem]:
    """All files or none. Returns warnings about what a stock tool cannot do with them."""
    text = render_lock(lock)
    files: dict[str, str | None] = {LOCK_FILE: text}
    if spec_text is not None:
        files[SPEC_FILE] = spec_text
    no_uv, no_conda = uv_obstacle(folder), conda_lock_obstacle(folder)
    wants_conda = not no_conda and bool(lock.pick().conda)
    written = session.store("locks-written")
    if written.get(_state(session, folder, text)):
        replace_together(folder, files, read)
    else:
        # Reading it back proves that it can be read, and gives the other files the same order on every run.
        foreign, refusal = _foreign_files(session, folder, parse_lock(text, folder / LOCK_FILE), not no_uv, wants_conda)
        replace_together(folder, ({} if no_conda else {CONDA_LOCK_FILE: None}) | foreign | files, read)
        if refusal is None:
            written.put(_state(session, folder, text), True)
        no_uv = no_uv or refusal
    return list(limits.limits_of_locks(lock.inputs, lock.pick(), no_uv, no_conda))


def _foreign_files(
    session: Session, folder: Path, lock: Lock, wants_uv: bool, wants_conda: bool
) -> tuple[dict[str, str | None], str | None]:
    """Their texts, and why uv could not write its lock, if so."""
    files: dict[str, str | None] = dict.fromkeys((PYPROJECT_FILE, UV_LOCK_FILE) if wants_uv else ())
    known, refusal = {}, None
    with session.progress.task("Writing the lock files"), ThreadPoolExecutor(1) as pool:
        making = pool.submit(make_uv_files, session, folder, lock.pick(), lock_digest(lock)) if wants_uv else None
        if wants_conda:
            load_models()
        try:
            if uv := making and making.result():
                files, known = {PYPROJECT_FILE: uv.pyproject, UV_LOCK_FILE: uv.lock}, uv.addresses
        except UvDisagrees as error:
            refusal = f"uv cannot lock these packages ({error})"
        if wants_conda:
            addresses = addresses_of(session, filter(conda_lock.is_held, packages_of(lock.pick())), known)
            files[CONDA_LOCK_FILE] = conda_lock.render_conda_lock(session, lock.pick(), lock_digest(lock), addresses)
    return files, refusal


def _state(session: Session, folder: Path, lock_text: str) -> str:
    """A digest of the other tools' files, and of all that they follow from."""
    files = [folder / name for name in (PYPROJECT_FILE, UV_LOCK_FILE, CONDA_LOCK_FILE)]
    sources = (session.public_index_url, session.settings.mirrors, conda_settings())
    digest = hashlib.sha256(repr((__version__, sources, uv_obstacle(folder), lock_text)).encode())
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes()).digest() if file.is_file() else b"absent")
    return digest.hexdigest()
