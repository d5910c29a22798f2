"""From a spec's folder to its locks: the Python side, the conda side and the recipes."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from lockgen.formats.consistency import audit_lock, once_each
from lockgen.formats.drift import staleness
from lockgen.formats.lock_format import read_lock
from lockgen.formats.names import LOCK_FILE, SPEC_FILE
from lockgen.formats.spec_file import parse_spec, placed_in_spec, read_spec
from lockgen.formats.transaction import Snapshot, snapshot
from lockgen.formats.writing import write_locks
from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.imports import NeededName, merged_needs
from lockgen.model.lock import DEFAULT_TARGET, Lock
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.report import Report
from lockgen.model.spec import LocalRequirement, Spec
from lockgen.model.stack import Stack
from lockgen.model.urls import public_text, redact
from lockgen.report.summary import targets_as_json
from lockgen.session import Session
from lockgen.solver.changes import changes_between
from lockgen.solver.locking.differences import not_shared
from lockgen.solver.options import Options


@dataclass(frozen=True)
class Draft:
    """A lock, with what it takes to solve it again once a real import has shown a need."""

    session: Session
    spec: Spec
    options: Options
    start: Lock | None
    """The lock whose versions stay wherever they can."""
    lock: Lock
    """Its focus is the target that is being tried."""
    report: Report
    floors: Lock | None = None
    """What was locked, in an upgrade."""

    def needing(self, importer: str, need: NeededName) -> "Draft":
        options = replace(self.options, imports=merged_needs(self.options.imports, {importer: (need,)}))
        lock, report = _new_lock(self.session, self.spec, options, self.start, self.floors, ())
        return replace(self, options=options, lock=lock.focused(self.lock.focus), report=report)

    def trial(self, importer: str, need: NeededName) -> Lock:
        """As near to this lock as can be. No code is read, since it is about to be run."""
        known = {name: build.imports for name, build in self.lock.pick().stack.items() if build.imports}
        needs = merged_needs(known, {importer: (need,)})
        options = replace(self.options, imports=needs, import_check=False, upgrade=frozenset())
        others = self.lock.resolutions.keys() - {self.lock.focus}
        return _new_lock(self.session, self.spec, options, self.lock, None, others)[0].focused(self.lock.focus)


def lock_environment(
    session: Session,
    folder: Path,
    options: Options | None = None,
    *,
    upgrade_all: bool = False,
    spec_text: str | None = None,
    read: Snapshot | None = None,
    amend: Callable[[Draft], Draft] | None = None,
    dry_run: bool = False,
) -> tuple[Lock, Report]:
    """Write the locks, and `spec_text` as the spec: all or none. `Report.data` holds the changes.

    `read` is the spec and the lock as they were when `spec_text` was made from them. `amend` has the last word
    before anything is written.
    """
    read = read or snapshot(folder, SPEC_FILE, LOCK_FILE)
    options = options or Options()
    catalogue = session.catalogue
    spec = read_spec(folder, catalogue) if spec_text is None else parse_spec(spec_text, folder, catalogue)
    previous = read_lock(folder)
    session.upgrading = None if upgrade_all else options.upgrade
    if previous:
        _check_upgrades(options, previous)
    start, floors = None if upgrade_all else previous, previous if upgrade_all or options.upgrade else None
    good = _still_good(session, spec, start, options) if start else {}
    if start and not start.edits and good.keys() == start.resolutions.keys() == spec.every_target.keys():
        lock, report = start, Report((*once_each(good), *not_shared(start)), start.pick().stack)
    else:
        try:
            lock, report = _new_lock(session, spec, options, start, floors, good)
        except BadInput as error:
            if spec_text is None:
                error.problems = tuple(placed_in_spec(problem, folder) for problem in error.problems)
            raise
    if amend:
        draft = amend(Draft(session, spec, options, start, lock, report, floors))
        lock, report = draft.lock.focused(DEFAULT_TARGET), draft.report
    notes = [] if dry_run else write_locks(session, folder, lock, spec_text, read)
    changes = {name: {"changes": _changes(previous, lock, name, dry_run)} for name in lock.resolutions}
    data = {"folder": str(folder), **changes[DEFAULT_TARGET], "targets": targets_as_json(lock, changes)}
    return lock, replace(report, problems=(*report.problems, *notes, *_secrets_in(spec)), data=data)


def _secrets_in(spec: Spec) -> Iterator[Problem]:
    """One that was typed into the spec, or that cannot be taken out of its URL."""
    for url in (
        each.url
        for each in (*spec.all_requires, *spec.constraints, *spec.overrides)
        if not isinstance(each, LocalRequirement)
    ):
        if url and redact(url) != url:
            holders = SPEC_FILE if redact(public_text(url)) == public_text(url) else f"{SPEC_FILE} and the lock files"
            message = f"{redact(url)} seems to hold a secret, which is now in {holders}"
            yield Problem.plain(Code.SECRET, message, "warning", fix="do not commit that; put the login in ~/.netrc")


def _check_upgrades(options: Options, previous: Lock) -> None:
    known = previous.package_names
    for name in sorted(options.upgrade - known):
        raise BadInput(f"the lock has no {name} to upgrade", fix=did_you_mean(name, known))


def _still_good(session: Session, spec: Spec, lock: Lock, options: Options) -> dict[str, list[Problem]]:
    """The targets that nothing calls for solving again, each with its warnings."""
    good: dict[str, list[Problem]] = {}
    for name, named in spec.every_target.items():
        if options.upgrade or options.imports or name not in lock.resolutions:
            continue
        alone, stack = lock.alone(name), lock.pick(name).stack
        compiled = {package for package, build in stack.items() if build.compiled}
        if (options.build - named.without) - compiled or (options.no_build and compiled):
            continue
        if named.without == {*lock.pick(name).without} and not staleness(
            replace(spec, target=named.target, targets={}), alone
        ):
            problems = list(audit_lock(alone, session.catalogue))
            good |= {} if errors_in(problems) else {name: problems}
    return good


def _new_lock(
    session: Session, spec: Spec, options: Options, old: Lock | None, floors: Lock | None, fixed: Collection[str]
) -> tuple[Lock, Report]:
    # Imported here, since a lock with nothing to change must not pay for it.
    from lockgen.solver.locking.resolutions import new_lock

    return new_lock(session.using(spec.indexes, spec.folder), spec, options, old, floors, fixed)


def _changes(previous: Lock | None, lock: Lock, name: str, dry_run: bool) -> list[dict[str, str | None]]:
    was = previous.resolutions.get(name) if previous else None
    changes = changes_between(was.stack if was else Stack(), lock.pick(name).stack) if was or dry_run else []
    return [change.as_json() for change in changes]
