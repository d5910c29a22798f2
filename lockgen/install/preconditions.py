"""What must hold before anything is installed: a current lock, and a machine that can run it."""

from collections.abc import Collection
from pathlib import Path

from packaging.utils import canonicalize_name

from lockgen.formats.consistency import in_target
from lockgen.formats.drift import staleness
from lockgen.formats.lock_format import lock_digest, read_lock
from lockgen.formats.names import LOCK_FILE, find_environment, writable_environment
from lockgen.formats.spec_file import read_spec
from lockgen.install.bundle_format import Bundle
from lockgen.install.choosing import misfit, target_to_create
from lockgen.model.errors import BadInput, Refusal
from lockgen.model.lock import Lock
from lockgen.model.problem import Code, Problem
from lockgen.session import Session


def environment_to_install(session: Session, name: str) -> Path:
    """A shipped one is copied only if a lock has to be written."""
    folder = find_environment(name)
    return folder if (folder / LOCK_FILE).exists() else writable_environment(name, session.progress)


def installable_lock(
    session: Session,
    folder: Path,
    without: Collection[str] = (),
    bundle: Bundle | None = None,
    target: str | None = None,
    prefix: Path | None = None,
) -> tuple[Lock, list[Problem]]:
    """With the target to install as its focus. Locks a spec that has no lock; refuses a stale or unfitting one."""
    lock, problems = read_lock(folder), []
    if bundle:
        if lock is None or lock_digest(lock) != bundle.lock:
            message = f"the bundle in {bundle.root} was made from another lock than that of {folder}"
            raise Refusal(Problem.plain(Code.DRIFT, message, fix="make a new one with `lockgen bundle`"))
    elif lock is None:
        from lockgen.solver.locking.lock import lock_environment

        session.progress.say(f"{folder} has no lock yet; locking it first")
        lock, report = lock_environment(session, folder)
        problems = list(report.problems)
    elif stale := staleness(read_spec(folder, session.catalogue, lock), lock, list(map(canonicalize_name, without))):
        raise Refusal(*stale)
    if bundle and target not in (None, bundle.target):
        raise BadInput(f"this bundle is for the target {bundle.target}", fix=f"make one with --target {target}")
    lock = lock.focused(bundle.target if bundle else target_to_create(session, folder, lock, target, prefix))
    require_this_machine(lock)
    if lock.target_flags:
        session.progress.say(f"Taking the target {lock.focus}: {lock.pick().target}")
    return lock, problems


def require_this_machine(lock: Lock) -> None:
    if problem := misfit(lock.pick().target, lock.focus):
        raise Refusal(in_target(lock.focus, problem))
