"""Writing a plan's spec, and locking it."""

import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path

from lockgen.backends.conda.solve import CondaConflict
from lockgen.formats.names import SPEC_FILE, new_environment
from lockgen.formats.new_spec import seen_from
from lockgen.formats.spec_file import parse_spec, render_spec
from lockgen.formats.transaction import replace_together
from lockgen.formats.values import logins_in, secret_left_out
from lockgen.model.build import TORCH
from lockgen.model.causes.solver import Unsatisfiable
from lockgen.model.errors import BadInput, LockgenError, Refusal, Undecided
from lockgen.model.fixes import RunCommand
from lockgen.model.lock import Lock
from lockgen.model.problem import Code, Message, Problem
from lockgen.model.report import Report
from lockgen.model.spec import Spec
from lockgen.model.target import Target
from lockgen.model.urls import redact
from lockgen.plans.importing.entries import Entries, SpecEntry
from lockgen.plans.importing.own_code import code_folder, meeting, reason, unmet_needs
from lockgen.plans.plan import Plan, PlanOptions
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.verdict.faults import faults_of
from lockgen.plans.words import shown
from lockgen.report.findings import render
from lockgen.session import Session
from lockgen.solver.locking.lock import lock_environment
from lockgen.solver.options import Options

_LONGEST_STEP = 200


def import_plan(session: Session, path: Path, name: str, options: PlanOptions, *, stand_ins: bool = False) -> Report:
    """The spec is written even if it cannot be locked. `Report.data` has `file`, `locked` and `left_out`."""
    folder = new_environment(name)
    plan = Plan(session, path, replace(options, import_check=False))
    with session.progress.task(f"Replaying {path}"):
        replay = plan.first_replays()[0]
    environment, unread = replay.main_environment, replay.log.unread
    if environment is None or not (environment.requested or environment.conda_specs):
        raise Undecided(*unread) if unread else BadInput("no step of this plan installs a package", file=path)
    incompatible = {fault.problem.package for fault in faults_of(replay) if fault.is_error and not fault.failed}
    source = Entries(session, environment, stand_ins, incompatible)
    entries, conda = source.python_side(), source.conda_side()
    target = _target(plan, environment, has_conda=bool(conda))
    writer = _Writer(path, Spec(target, (), options.as_of, tuple(conda), folder=folder), _left_out(replay, source))
    parse_spec(writer.text(entries), folder, session.catalogue)
    writer.save(entries)
    report = _unreachable(entries, folder, stand_ins) or _lock(session, writer, entries)
    if report.status == 0 and (code := code_folder(plan)):
        report = _for_own_code(session, writer, report, code)
    if stop := replay.log.stop:
        unread = [*unread, Unreadable("the plan exits with an error here", stop).problem]
    guesses = [environment.python_guess] if environment.python_guess else []
    guesses += [f"Of the paths through the plan, the one where {choice}." for choice in replay.log.path]
    return Report(
        (*unread, *_secrets(plan), *report.problems),
        report.stack,
        tuple(dict.fromkeys([*guesses, *plan.assumptions, *report.assumptions])),
        report.undecided or bool(unread),
        {"file": str(folder / SPEC_FILE), "locked": report.status == 0, "left_out": writer.left_out},
    )


def _secrets(plan: Plan) -> list[Problem]:
    return [
        secret_left_out("this line", file, number)
        for file, text in plan.disk.texts.items()
        for number, line in enumerate(text.split("\n"), 1)
        if redact(line) != line
    ]


def _target(plan: Plan, environment: PlanEnvironment, *, has_conda: bool) -> Target:
    """An image stays the base only while the plan keeps its torch."""
    torch = environment.packages.get(TORCH)
    if environment.target.base and torch and torch.step is None and not has_conda:
        return replace(environment.target, glibc=plan.options.hints.glibc)
    return replace(environment.target, base=None)


def _left_out(replay: SimulatedMachine, source: Entries) -> list[str]:
    log = replay.log
    steps = [f"{place}: {step[:_LONGEST_STEP]}" for place, steps in log.left_out.items() for step in steps]
    steps += [f"{problem.file}:{problem.line}: not read: {render(problem).message}" for problem in log.unread]
    others = [each for each in replay.environments.values() if each is not source.environment and each.requested]
    steps += [f"what goes into another environment, {each.name}" for each in others]
    return [redact(shown(step)) for step in (*steps, *source.dropped)]


@dataclass
class _Writer:
    plan: Path
    spec: Spec
    left_out: list[str]
    saved: bytes | None = None
    locked: Lock | None = None
    entries: list[SpecEntry] = field(default_factory=list)
    """Those of `locked`."""

    def save(self, entries: list[SpecEntry]) -> None:
        """Never over a spec that someone else wrote."""
        text = self.text(entries)
        replace_together(self.spec.folder, {SPEC_FILE: text}, read={SPEC_FILE: self.saved})
        self.saved = text.encode()

    def text(self, entries: list[SpecEntry]) -> str:
        wanted = [seen_from(self.spec.folder, entry.wanted) for entry in entries]
        comments = {str(each): redact("\n".join(entry.notes)) for each, entry in zip(wanted, entries, strict=True)}
        comments["target"] = "The oldest machine that it must run on."
        if self.spec.target.driver is None and not self.spec.target.cpu_only:
            comments["driver"] = 'driver = "550"'
        if self.spec.target.gpus is None:
            comments["gpus"] = 'gpus = ["A100", "H100"]    # [] means no GPU'
        header = [f"Imported from {self.plan}. The order no longer matters: all of it is solved together."]
        footer = ["Left out:", *(f"  {step}" for step in self.left_out)] if self.left_out else []
        return render_spec(replace(self.spec, requires=tuple(wanted)), header, comments, footer)


def _unreachable(entries: list[SpecEntry], folder: Path, stand_ins: bool) -> Report | None:
    comment = "where it can be reached" + ("" if stand_ins else "; or import again with --stand-ins")
    fixes, problems = (RunCommand(f"lockgen lock {shlex.quote(str(folder))}", comment),), []
    for each in filter(None, (entry.unreachable for entry in entries)):
        cause, place = Message(f"{each.wanted} is unreachable"), each.word.place
        problems.append(Problem(Code.UNREACHABLE, cause, "error", each.name, fixes, place.file, place.line))
    return Report(tuple(problems), undecided=True) if problems else None


def _lock(session: Session, writer: _Writer, entries: list[SpecEntry], *, changed: bool = False) -> Report:
    """If the pins contradict each other, those give way that the plan itself overrules: first the ones at issue."""
    options, loose = Options(logins=logins_in(entry.wanted for entry in entries)), [e for e in entries if e.relaxed]
    try:
        text = writer.text(entries) if changed else None
        writer.locked, report = lock_environment(session, writer.spec.folder, options, spec_text=text)
    except LockgenError as error:
        if isinstance(error, CondaConflict) and not writer.locked and any(" " in text for text in writer.spec.conda):
            return _lock_without_conda_pins(session, writer, entries)
        if not (isinstance(error, Refusal) and loose):
            return Report(error.problems, assumptions=error.assumptions, undecided=error.status == 3)
        names = _at_issue(error.problems[0])
    else:
        writer.entries = entries
        return report
    given_up = [each for each in loose if each.relaxed and each.relaxed.name in names] or loose
    relaxed = [each.given_way() if each in given_up else each for each in entries]
    report = _lock(session, writer, relaxed, changed=True)
    changes = (f"{each.wanted} conflicts with the rest, so the spec asks for {each.relaxed}" for each in given_up)
    warnings = [Problem.plain(Code.RELAXED, text, "warning") for text in changes if report.status == 0]
    return replace(report, problems=(*warnings, *report.problems))


def _for_own_code(session: Session, writer: _Writer, report: Report, code: Path) -> Report:
    """A need that the plan's pins rule out is only a warning, since the file that has it may be dead."""
    notes = [each for each in report.problems if each.code == Code.RELAXED]
    tried: set[str] = set()
    while writer.locked and report.status == 0:
        try:
            needs = unmet_needs(session, writer.spec, writer.locked.pick(), code)
        except Undecided as error:
            return replace(report, problems=(*error.problems, *report.problems), undecided=True)
        if not (need := next((each for each in needs if each.dotted not in tried), None)):
            break
        tried.add(need.dotted)
        settled = [replace(entry, relaxed=None) for entry in meeting(writer.entries, need)]
        again = _lock(session, writer, settled, changed=True)
        if again.status == 0:
            notes.append(Problem.plain(Code.HELD_BACK, f"{reason(need)} The spec says so.", "note", need.provider))
        elif not again.undecided:
            message = f"{reason(need)} The plan's other requirements rule that out, so that file will fail."
            notes.append(Problem.plain(Code.MISSING_NAME, message, "warning", need.provider))
            continue
        report = again
    return replace(report, problems=(*notes, *(each for each in report.problems if each not in notes)))


def _at_issue(problem: Problem) -> set[str | None]:
    stated = problem.cause.requirements if isinstance(problem.cause, Unsatisfiable) else ()
    return {problem.package, *(each.name for each in stated), *(build.name for build in problem.related)}


def _lock_without_conda_pins(session: Session, writer: _Writer, entries: list[SpecEntry]) -> Report:
    """An exported environment pins what its own channel had."""
    writer.left_out.append(f"conda's versions, which conda-forge cannot meet: {', '.join(writer.spec.conda)}")
    writer.spec = replace(writer.spec, conda=tuple(text.split()[0] for text in writer.spec.conda))
    writer.save(entries)
    report = _lock(session, writer, entries)
    message = "conda-forge cannot meet the plan's conda versions, so the spec has none"
    return replace(report, problems=(Problem.plain(Code.RELAXED, message, "warning"), *report.problems))
