"""`run`: a command inside a finished environment."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lockgen.formats.lock_format import lock_digest, read_lock
from lockgen.formats.names import relock_command
from lockgen.install.activation import SCRIPT
from lockgen.install.choosing import target_created
from lockgen.install.location import choose_prefix, command_line, require_same_spec
from lockgen.install.state import CONSTRAINTS, State, is_ours, read_state
from lockgen.model.errors import Refusal
from lockgen.model.groups import with_groups
from lockgen.model.lock import Lock, Resolution
from lockgen.model.problem import Code, Problem
from lockgen.session import Session


@dataclass(frozen=True)
class Created:
    lock: Lock
    resolution: Resolution
    prefix: Path
    state: State
    repair: str
    """The `create` that keeps the choices it was made with."""


def find_created(session: Session, folder: Path, given: Path | None, target: str | None = None) -> Created:
    """Refuses an environment that is not there, not finished, or no longer where it was made."""
    lock = read_lock(folder)
    if lock is None:
        raise Refusal(Problem.plain(Code.NOT_CREATED, f"{folder} has no lock yet", fix=relock_command(folder)))
    lock = lock.focused(target_created(session, folder, lock, target, given))
    resolution = lock.pick()
    prefix = choose_prefix(folder, given, layer=resolution.target.base is not None, target=lock.focus)
    state = read_state(prefix)
    resolution = with_groups(resolution, state.groups)
    grouped = [word for name in state.groups if name in lock.inputs.groups for word in ("--group", name)]
    left_out = [word for name in state.without if name in resolution.stack for word in ("--without", name)]
    built = [word for name in state.build if name in resolution.stack for word in ("--build", name)]
    repair = command_line(
        "create",
        folder,
        given,
        *lock.target_flags,
        *grouped,
        *left_out,
        *(["--from", state.bundle] if state.bundle else built),
    )
    if not is_ours(prefix):
        raise Refusal(Problem.plain(Code.NOT_CREATED, f"lockgen has made no environment in {prefix}", fix=repair))
    if given is None:
        require_same_spec(folder, prefix)
    if state.prefix and state.target != lock.focus:
        message = f"the environment in {prefix} was made for the target {state.target}, not for {lock.focus}"
        raise Refusal(Problem.plain(Code.DRIFT, message, fix=repair))
    if state.import_failed and not state.finished:
        message = f"the environment in {prefix} is unfinished: {', '.join(state.import_failed)} did not import"
        fix = f"`{repair}` tries again and shows why; with --no-import-test, it accepts the environment as it is"
        raise Refusal(Problem.plain(Code.IMPORT_FAILED, message, package=state.import_failed[0], fix=fix))
    if not state.finished:
        message = f"the environment in {prefix} is unfinished: a `create` is at work there, or was stopped"
        raise Refusal(Problem.plain(Code.UNFINISHED, message, fix=repair))
    if state.prefix != str(prefix):
        message = f"this environment was made in {state.prefix} and moved, and its scripts still point there"
        raise Refusal(Problem.plain(Code.DRIFT, message, fix=repair))
    return Created(lock, resolution, prefix, state, repair)


def run_notices(session: Session, created: Created) -> list[Problem]:
    """What to say before running. Refuses a layer outside its image."""
    state, problems = created.state, []
    if created.resolution.target.base and state.base:
        from lockgen.install.layer import find_image

        find_image(session, created.resolution, state.base_python)
    if not os.path.isfile(created.prefix / SCRIPT):
        raise Refusal(Problem.plain(Code.DRIFT, f"{created.prefix / SCRIPT} is missing", fix=created.repair))
    if state.lock != lock_digest(created.lock.alone()):
        problems.append(Problem.plain(Code.DRIFT, "the lock has changed since `create`", "warning", fix=created.repair))
    if state.without:
        problems.append(Problem.plain(Code.LEFT_OUT, f"made without {', '.join(state.without)}", "note"))
    if state.build:
        problems.append(Problem.plain(Code.BUILT_HERE, f"made with --build {', '.join(state.build)}", "note"))
    return problems


def unguarded_environment() -> dict[str, str]:
    """This process's variables without the guard of an environment that is active, which pins another torch."""
    variables = dict(os.environ)
    for name in variables.keys() & {"UV_CONSTRAINT", "PIP_CONSTRAINT"}:
        kept = [entry for entry in variables.pop(name).split() if not entry.endswith(CONSTRAINTS)]
        variables |= {name: " ".join(kept)} if kept else {}
    return variables


def inside(prefix: Path, command: Sequence[str]) -> list[str]:
    """The command, behind a shell that activates the environment: conda packages ship activation scripts."""
    shell = shutil.which("bash") or "/bin/sh"
    # Not as $0: the script of a plain venv would take that for being run, and refuse.
    script = '_lockgen_enter() { . "$_lockgen" >&2 </dev/null; }; _lockgen=$1; shift; _lockgen_enter; exec "$@"'
    return [shell, "-c", script, "lockgen", str(prefix / SCRIPT), *command]
