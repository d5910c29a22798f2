"""From a spec's folder to its locks: the Python side, the conda side and the recipes."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from lockgen.formats.consistency import audit_lock
from lockgen.formats.drift import inputs_of, staleness
from lockgen.formats.lock_format import read_lock, without_edits
from lockgen.formats.names import LOCK_FILE, SPEC_FILE
from lockgen.formats.spec_file import parse_spec, placed_in_spec, read_spec
from lockgen.formats.transaction import Snapshot, snapshot
from lockgen.formats.writing import write_locks
from lockgen.model.errors import BadInput, Refusal, Undecided, did_you_mean
from lockgen.model.imports import NeededName
from lockgen.model.linking import evidence
from lockgen.model.lock import DEFAULT_TARGET, Inputs, Lock, Resolution, with_compat
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.report import Report
from lockgen.model.spec import LocalRequirement, Spec
from lockgen.model.stack import Stack
from lockgen.model.urls import git_urls, public_text, redact
from lockgen.session import Session
from lockgen.solver.changes import changes_between
from lockgen.solver.options import Options

_Needs = Mapping[str, tuple[NeededName, ...]]


@dataclass(frozen=True)
class Draft:
    """A lock, with what it takes to solve it again once a real import has shown a need."""

    session: Session
    spec: Spec
    options: Options
    start: Lock | None
    """The lock whose versions stay wherever they can."""
    lock: Lock
    report: Report

    def needing(self, importer: str, need: NeededName) -> "Draft":
        options = replace(self.options, imports=_merged(self.options.imports, {importer: (need,)}))
        lock, report = _new_lock(self.session, self.spec, options, self.start)
        return replace(self, options=options, lock=lock, report=report)

    def trial(self, importer: str, need: NeededName) -> Lock:
        """As near to this lock as can be. No code is read, since it is about to be run."""
        known = {name: build.imports for name, build in self.lock.pick().stack.items() if build.imports}
        needs = _merged(known, {importer: (need,)})
        options = replace(self.options, imports=needs, import_check=False, upgrade=frozenset(), floors=Stack())
        return _new_lock(self.session, self.spec, options, self.lock)[0]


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
    if previous:
        _check_upgrades(options, previous.pick())
    if previous and (upgrade_all or options.upgrade):
        options = replace(options, floors=without_edits(previous).stack)
    if previous and not upgrade_all and (problems := _still_good(session, spec, previous, options)) is not None:
        lock, report = previous, Report(tuple(problems), previous.pick().stack)
    else:
        try:
            lock, report = _new_lock(session, spec, options, None if upgrade_all else previous)
        except BadInput as error:
            if spec_text is None:
                error.problems = tuple(placed_in_spec(problem, folder) for problem in error.problems)
            raise
    if amend:
        draft = amend(Draft(session, spec, options, None if upgrade_all else previous, lock, report))
        lock, report = draft.lock, draft.report
    notes = [] if dry_run else write_locks(session, folder, lock, spec_text, read)
    changes = changes_between(previous.pick().stack, lock.pick().stack) if previous else []
    if dry_run and not previous:
        changes = changes_between(Stack(), lock.pick().stack)
    data = {"folder": str(folder), "changes": [change.as_json() for change in changes]}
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


def _check_upgrades(options: Options, previous: Resolution) -> None:
    known = {*previous.stack, *(package.name for package in previous.conda)}
    for name in sorted(options.upgrade - known):
        raise BadInput(f"the lock has no {name} to upgrade", fix=did_you_mean(name, known))


def _still_good(session: Session, spec: Spec, lock: Lock, options: Options) -> list[Problem] | None:
    """Its warnings, if nothing calls for solving again."""
    compiled = {name for name, build in lock.pick().stack.items() if build.compiled}
    if options.upgrade or options.build - compiled or (options.no_build and compiled) or staleness(spec, lock):
        return None
    problems = list(audit_lock(lock, session.catalogue))
    return None if errors_in(problems) else problems


def _new_lock(session: Session, spec: Spec, options: Options, old_lock: Lock | None) -> tuple[Lock, Report]:
    # Imported here, since a lock with nothing to change must not pay for them.
    from lockgen.solver.locking.conda_side import provided_by, solve_conda_side
    from lockgen.solver.locking.recipes import add_recipes
    from lockgen.solver.solve import solve

    inputs, previous = inputs_of(spec), without_edits(old_lock) if old_lock else None
    options = replace(options, for_lock=True)
    if old_lock and previous:
        urls, same_target = _git_urls(old_lock.inputs, previous.stack), previous.target == spec.target
        options = replace(options, previous=previous.stack, previous_urls=urls, same_target=same_target)
    options = replace(options, imports=_merged(_tested_needs(options.floors or options.previous), options.imports))
    kept = [package for package in (previous.conda if previous else ()) if package.name not in options.upgrade]
    with ThreadPoolExecutor(1) as worker:
        conda = worker.submit(solve_conda_side, session, spec, kept)
        if spec.conda:
            spec = replace(spec, target=with_compat(spec.target, conda.result()))
            provided = provided_by(session, spec, conda.result())
            options = replace(options, present=provided, fixed=frozenset(provided))
        solution = solve(session, spec, options)
        resolution = Resolution(
            spec.target, _with_evidence(solution.stack), solution.roots, solution.dependencies, conda.result()
        )
    resolution = replace(resolution, only_in=solution.only_in)
    resolution, about_recipes = add_recipes(session, spec, resolution, previous)
    problems = (*solution.problems, *about_recipes)
    if errors := errors_in(problems):
        # No verdict can be given if the source build was only the second choice, after an unreachable wheel.
        failed = {error.package for error in errors}
        passed_over = [each for each in problems if each.code == Code.OUT_OF_REACH and each.package in failed]
        raise Undecided(*passed_over, *errors) if passed_over else Refusal(*errors)
    return Lock(inputs, {DEFAULT_TARGET: resolution}), Report(problems, resolution.stack, solution.assumptions)


def _merged(one: _Needs, other: _Needs) -> _Needs:
    return {name: tuple(dict.fromkeys((*one.get(name, ()), *other.get(name, ())))) for name in (*one, *other)}


def _tested_needs(stack: Stack) -> _Needs:
    """Only another real import would find these again."""
    needs = {name: tuple(need for need in build.imports if need.error) for name, build in stack.items()}
    return {name: each for name, each in needs.items() if each}


def _with_evidence(stack: Stack) -> Stack:
    torch = stack.torch
    linked = (
        replace(build, built_for=replace(build.built_for, linked_to=torch.version))
        for build in stack.values()
        if torch and build.built_for and evidence(build, torch) == "linked"
    )
    return stack.with_builds(*linked)


def _git_urls(inputs: Inputs, stack: Stack) -> frozenset[str]:
    lists = (inputs.requires, inputs.constraints, inputs.overrides, *inputs.groups.values())
    return git_urls(chain(*lists, *(build.requires for build in stack.values())))
