"""What must hold before anything is installed: a current lock, and a machine that can run it."""

from collections.abc import Collection
from pathlib import Path

from packaging.utils import canonicalize_name

from lockgen.formats.drift import staleness
from lockgen.formats.lock_format import lock_digest, read_lock
from lockgen.formats.names import LOCK_FILE, find_environment, writable_environment
from lockgen.formats.spec_file import read_spec
from lockgen.install.bundle_format import Bundle
from lockgen.model.errors import Refusal
from lockgen.model.lock import Lock
from lockgen.model.problem import Code, Problem
from lockgen.model.target import Target
from lockgen.scan.machine import local_glibc, local_platform
from lockgen.session import Session


def environment_to_install(session: Session, name: str) -> Path:
    """A shipped one is copied only if a lock has to be written."""
    folder = find_environment(name)
    return folder if (folder / LOCK_FILE).exists() else writable_environment(name, session.progress)


def installable_lock(
    session: Session, folder: Path, without: Collection[str] = (), bundle: Bundle | None = None
) -> tuple[Lock, list[Problem]]:
    """Locks a spec that has no lock. Refuses a lock that is stale, or for another machine."""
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
    require_this_machine(lock.pick().target)
    return lock, problems


def require_this_machine(target: Target) -> None:
    """The driver and the GPUs are not checked: environments are often made where there are none."""
    glibc = local_glibc()
    if local_platform() != target.platform:
        message = f"the lock is for {target.platform}, and this machine is {local_platform() or 'not supported'}"
        raise Refusal(Problem.plain(Code.PLATFORM, message, fix="run this on the target, or in a container"))
    if glibc and target.glibc and glibc < target.glibc:
        message = f"the lock is for glibc {target.glibc} or later, and this machine has {glibc}"
        raise Refusal(Problem.plain(Code.GLIBC, message, fix=f'set glibc = "{glibc}" under [target] and lock again'))
