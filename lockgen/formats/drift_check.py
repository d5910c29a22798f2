"""All of `lock --check`. It reads the folder and the catalogue, and nothing else."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import tomli

from lockgen.formats.consistency import audit_lock, drift, with_relock_fix
from lockgen.formats.drift import staleness
from lockgen.formats.foreign.conda_lock import conda_lock_drift, load_conda_lock
from lockgen.formats.foreign.coverage import conda_lock_coverage, uv_coverage
from lockgen.formats.foreign.ownership import conda_lock_obstacle, uv_obstacle
from lockgen.formats.foreign.uv_lock import uv_lock_drift
from lockgen.formats.foreign.uv_project import recorded_files, uv_project_drift
from lockgen.formats.lock_format import lock_digest, read_lock
from lockgen.formats.names import CONDA_LOCK_FILE, LOCK_FILE, PYPROJECT_FILE, UV_LOCK_FILE
from lockgen.formats.spec_file import read_spec
from lockgen.model.lock import Lock
from lockgen.model.problem import Code, Problem
from lockgen.model.report import Report
from lockgen.report.summary import targets_as_json
from lockgen.runtime.files import read_text
from lockgen.session import Session

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, StopIteration, RuntimeError)


def check_locks(session: Session, folder: Path) -> Report:
    lock = read_lock(folder)
    spec = read_spec(folder, session.catalogue, lock)
    if lock is None:
        return Report(tuple(with_relock_fix([drift(f"there is no {LOCK_FILE}")], folder, LOCK_FILE)))
    problems = [*staleness(spec, lock), *_foreign_drift(folder, lock)]
    problems += [replace(problem, file=str(folder / LOCK_FILE)) for problem in audit_lock(lock, session.catalogue)]
    return Report(tuple(problems), lock.pick().stack, data={"targets": targets_as_json(lock)})


def _foreign_drift(folder: Path, lock: Lock) -> Iterator[Problem]:
    # An edit of the lock is reported once, not again for each file that holds its digest.
    for_uv, digest, marks = uv_coverage(lock).parts, None if lock.edits else lock_digest(lock), None
    with suppress(*_MALFORMED):
        if (folder / PYPROJECT_FILE).is_file():
            marks = recorded_files(tomli.loads(read_text(folder / PYPROJECT_FILE)))
    checks: dict[str, Callable[[str], Iterable[Problem]]] = {
        PYPROJECT_FILE: lambda text: uv_project_drift(tomli.loads(text), for_uv, digest),
        UV_LOCK_FILE: lambda text: uv_lock_drift(tomli.loads(text), for_uv, marks),
        CONDA_LOCK_FILE: lambda text: conda_lock_drift(load_conda_lock(text), conda_lock_coverage(lock).parts, digest),
    }
    for name, compare in checks.items():
        file = folder / name
        if not file.is_file():
            continue
        if obstacle := (conda_lock_obstacle if name == CONDA_LOCK_FILE else uv_obstacle)(folder):
            message, fix = f"{name} was not checked: {obstacle}", "keep env.toml in a folder of its own"
            yield Problem.plain(Code.NOT_PORTABLE, message, "warning", file=str(file), fix=fix)
            continue
        try:
            problems = list(compare(read_text(file)))
        except _MALFORMED:
            problems = [drift(f"{name} is malformed, or is not in the form that lockgen wrote")]
        yield from with_relock_fix(problems, folder, name)
