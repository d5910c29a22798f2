"""`lock --check` in a project. uv.lock is the only lock, so a teammate's harmless `uv add` passes."""

from dataclasses import replace
from pathlib import Path

from lockgen.adoption.project import UNREAD, Adopted
from lockgen.adoption.stock_uv import run_uv, staged
from lockgen.formats.consistency import drift
from lockgen.formats.foreign.uv_lock import interpreter
from lockgen.formats.names import PYPROJECT_FILE, UV_LOCK_FILE, relock_command
from lockgen.model.completion import UvConflict
from lockgen.model.fixes import Advice
from lockgen.model.problem import Problem, errors_in
from lockgen.model.report import Report
from lockgen.model.stack import Stack
from lockgen.report.summary import targets_as_json
from lockgen.rules.allow import as_allowed
from lockgen.rules.audit import audit
from lockgen.scan.machine import TargetHints


def check_project(project: Adopted, *, import_check: bool = True) -> Report:
    """Offline while nothing has changed since lockgen last locked."""
    if is_checked(project, import_check=import_check) and not project.other_python:
        lock = project.as_lock()
        return Report(stack=lock.pick().stack, data={"targets": targets_as_json(lock)})
    if stale := staleness(project):
        return Report((stale,))
    report = audit_uv_lock(project, project.folder, import_check=import_check)
    relock = (Advice(relock_command(project.folder)),)
    # Any other fix would have to get past lockgen's own pins.
    return replace(
        report, problems=tuple(replace(each, fixes=relock) if errors_in([each]) else each for each in report.problems)
    )


def is_checked(project: Adopted, *, import_check: bool) -> bool:
    """Nothing has changed since it passed, and the catalogue has learnt nothing against it."""
    if not project.is_sealed or (import_check and project.record.seal.endswith(UNREAD)):
        return False
    for each in project.selections:
        wheels = Stack(one for one in project.stack(each).values() if one.artifact and one.artifact.is_wheel)
        found = audit(wheels, each.target, project.session.catalogue)
        if errors_in(as_allowed(problem, project.settings.allow) for problem in found):
            return False
    return True


def staleness(project: Adopted) -> Problem | None:
    if project.other_python:
        return project.other_python
    if UV_LOCK_FILE not in project.texts:
        reason = f"there is no {UV_LOCK_FILE}"
    elif project.record.settings != project.settings_hash:
        reason = "[tool.lockgen] has changed since locking"
    elif project.is_sealed or _suits_uv(project):
        return None
    else:
        reason = f"{UV_LOCK_FILE} no longer matches {PYPROJECT_FILE}"
    return replace(
        drift(reason, file=str(project.folder / PYPROJECT_FILE)), fixes=(Advice(relock_command(project.folder)),)
    )


def _suits_uv(project: Adopted) -> bool:
    """Not `uv lock --check`, whose exit status does not tell a stale lock from a failure."""
    stage = staged(project)
    try:
        run_uv(project, ["lock", "--python", interpreter(project.session, project.settings.target)], stage)
    except UvConflict:
        return False
    return (stage / UV_LOCK_FILE).read_bytes().decode().split() == project.texts[UV_LOCK_FILE].split()


def audit_uv_lock(project: Adopted, folder: Path, *, import_check: bool) -> Report:
    """As `lockgen check` does, for each selection. `folder` holds the project's files."""
    from lockgen.plans.check import check
    from lockgen.plans.plan import PlanOptions

    reports, problems = [], list[Problem]()
    for each in project.selections:
        target, without = each.target, project.settings.every_target[each.target_name].without
        hints = TargetHints(target.python, target.glibc, target.driver, target.gpus, platform=target.platform)
        reports.append(
            report := check(
                project.session, folder / UV_LOCK_FILE, PlanOptions(hints, import_check=import_check, parts=each.parts)
            )
        )
        problems += [one for one in report.problems if one.package not in without and one not in problems]
    return Report(tuple(problems), reports[0].stack, reports[0].assumptions, any(each.undecided for each in reports))
