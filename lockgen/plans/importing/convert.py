"""Writing a plan's spec, and locking it."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from lockgen.formats.names import SPEC_FILE
from lockgen.formats.spec_file import parse_spec
from lockgen.formats.values import secret_left_out
from lockgen.model.build import TORCH
from lockgen.model.fixes import Advice, RunCommand
from lockgen.model.problem import Code, Message, Problem
from lockgen.model.report import Report
from lockgen.model.spec import Spec
from lockgen.model.target import Target
from lockgen.model.urls import redact
from lockgen.plans.importing import dumps
from lockgen.plans.importing.channels import with_channels
from lockgen.plans.importing.conda_names import from_the_index, is_export
from lockgen.plans.importing.draft import SpecDraft, some_of
from lockgen.plans.importing.entries import Entries
from lockgen.plans.importing.finding import is_guide
from lockgen.plans.importing.indexes import ImportedIndexes, imported_indexes
from lockgen.plans.importing.local_projects import from_their_sources, with_inner_requirements
from lockgen.plans.importing.moves import moves_between
from lockgen.plans.importing.own_code import code_folder, for_own_code
from lockgen.plans.importing.own_imports import OwnImport, own_imports
from lockgen.plans.importing.reading import ReadPlan, read_plan
from lockgen.plans.importing.settling import Settled, Settler
from lockgen.plans.importing.torches import as_the_plan_means, is_for_one_torch, without_pages
from lockgen.plans.importing.uv_projects import with_uv_projects
from lockgen.plans.importing.writer import SpecWriter
from lockgen.plans.plan import Plan, PlanOptions
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay_log import MENTIONS_INSTALL
from lockgen.plans.verdict.faults import faults_of
from lockgen.plans.words import shown
from lockgen.plans.workspace import repository_root
from lockgen.report.findings import render
from lockgen.session import Session

_LONGEST_STEP = 200


@dataclass(frozen=True)
class ImportOptions:
    stand_ins: bool = False
    relax: bool = False
    dated: bool = True
    """With no as-of date, take the repository's."""
    cuda_home: str | None = None
    """The user's toolkit, for whatever is compiled."""


def import_plan(
    session: Session, path: Path, name: str, options: PlanOptions, choices: ImportOptions | None = None
) -> Report:
    """`path` is a plan, or a folder that has one. The spec is written even if it cannot be locked.

    `Report.data` has `file`, `locked`, `left_out`, `plan`, `as_of` and `moved`.
    """
    choices, writer = choices or ImportOptions(), SpecWriter.opening(path, name)
    read = read_plan(session, path, options, dated=choices.dated)
    writer.plan, log, code = read.path, read.replay.log, code_folder(read.plan)
    imports = own_imports(code, session.catalogue) if code else []
    further = imported_indexes(session, read.environment, writer.folder, stand_ins=choices.stand_ins)
    session = session.using([each for each in further.kept if each.url not in further.unread], writer.folder)
    draft = _first_draft(session, read, writer.folder, choices, imports, further)
    parse_spec(writer.text(draft), writer.folder, session.catalogue)
    writer.save_unlocked(draft)
    conda_specs = tuple(read.environment.conda_specs.values())
    settler = Settler(session, writer, conda_specs, choices.relax, options.import_check, choices.cuda_home)
    settled = _settled(settler, draft, choices, further)
    if settled.lock and code and options.import_check:
        settled = for_own_code(settler, settled, code, imports)
    report, as_of, unread = settled.report, settled.draft.spec.as_of, read.unread
    guesses = [read.environment.python_guess] if read.environment.python_guess else []
    guesses += [f"Of the paths through the plan, the one where {choice}." for choice in log.path]
    data = {
        "file": str(writer.folder / SPEC_FILE),
        "locked": settled.lock is not None,
        "left_out": list(settled.draft.left_out),
        "plan": str(read.path),
        "as_of": as_of and f"{as_of:%Y-%m-%d}",
        "moved": [move._asdict() for move in moves_between(session, draft, settled)] if choices.relax else [],
    }
    return Report(
        (*unread, *_secrets(read.plan), *settled.draft.notes, *report.problems),
        report.stack,
        tuple(dict.fromkeys([*read.assumptions, *guesses, *read.plan.assumptions, *report.assumptions])),
        report.undecided or bool(unread),
        data,
    )


def _first_draft(
    session: Session,
    read: ReadPlan,
    folder: Path,
    choices: ImportOptions,
    imports: list[OwnImport],
    further: ImportedIndexes,
) -> SpecDraft:
    """The plan as it was meant, before anything gives way."""
    plan, environment = read.plan, read.environment
    incompatible = {fault.problem.package for fault in faults_of(read.replay) if fault.is_error and not fault.failed}
    source = Entries(session, environment, choices.stand_ins, incompatible)
    entries, conda = source.python_side(), source.conda_side()
    target = _target(plan, environment, has_conda=bool(conda))
    # A build string belongs to one channel.
    conda_texts = tuple(f"{spec.name} {spec.versions}".strip() for spec in conda)
    draft = SpecDraft(
        Spec(target, (), plan.options.as_of or read.day, conda_texts, folder=folder, indexes=further.kept),
        tuple(entries),
        (*_left_out(read.replay, source), *further.left_out),
        date_is_free=read.day is not None,
        python_is_free=not (plan.options.hints.python or target.base),
    )
    exports = set()
    if is_export(session, environment.conda_specs.values()):
        exports = {spec.word.place.file for spec in environment.conda_specs.values() if spec.versions}
        draft = from_the_index(session, draft, conda, exported=True)
    draft = with_channels(session, draft, environment)
    if names := [str(entry.wanted) for entry in entries if entry.from_conda]:
        draft = draft.noting(f"These come from the index, where their builds are known: {some_of(names)}.")
    draft = with_uv_projects(session, draft, read.path)
    draft = from_their_sources(session, dumps.marked(session, draft, read.pathless, exports), code_folder(plan))
    draft = dumps.with_constraints(session, dumps.without_leftovers(session, draft), {e.distribution for e in imports})
    return as_the_plan_means(session, with_inner_requirements(draft), environment.torch)


def _settled(settler: Settler, draft: SpecDraft, choices: ImportOptions, further: ImportedIndexes) -> Settled:
    unread = Settled(draft, further.report(draft.spec.folder)) if further.unread else None
    if unread and not all(map(is_for_one_torch, further.unread)):
        return unread
    if report := _unreachable(draft, choices.stand_ins, repository_root(settler.writer.plan.absolute()) or Path()):
        return unread or Settled(draft, report)
    draft = without_pages(draft, further.unread, "pages of wheels that cannot be read")
    settled = unread if unread and not choices.relax else settler.settle(draft)
    if settled.lock:
        return settled
    settler.writer.save_unlocked(settled.draft)
    first, *others = settled.report.problems
    flags = [] if choices.relax else _with_relax(settler, draft, settled)
    if first.code == Code.TOOLKIT_MISMATCH and not choices.cuda_home:
        flags.append("--cuda-home DIR, a toolkit of torch's CUDA that you have")
    if flags:
        usual = first.fixes or map(Advice, filter(None, [render(first).fix]))
        first = replace(first, fixes=(*(Advice(f"import again with {flag}") for flag in flags), *usual))
    return replace(settled, report=replace(settled.report, problems=(first, *others)))


def _with_relax(settler: Settler, draft: SpecDraft, failed: Settled) -> list[str]:
    """The flag and what it does, if it helps."""
    with settler.session.progress.task("Trying --relax"):
        trial = replace(settler, relax=True, import_check=False, dry_run=True).settle(draft)
    if not trial.lock or (trial.draft.spec, trial.draft.entries) == (failed.draft.spec, failed.draft.entries):
        return []
    moves = [str(move) for move in moves_between(settler.session, draft, trial)]
    return ["--relax" + (f", which moves {some_of(moves)}" if moves else "")]


def _secrets(plan: Plan) -> list[Problem]:
    return [
        secret_left_out("this line", file, number)
        for file, text in plan.disk.texts.items()
        for number, line in enumerate(text.split("\n"), 1)
        if redact(line) != line and (not is_guide(Path(file)) or MENTIONS_INSTALL.search(line) or "git clone" in line)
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


def _unreachable(draft: SpecDraft, stand_ins: bool, root: Path) -> Report | None:
    comment = "where it can be reached" + ("" if stand_ins else "; or import again with --stand-ins")
    fixes, problems = (RunCommand(f"lockgen lock {shlex.quote(str(draft.spec.folder))}", comment),), []
    for wanted, each in ((entry.wanted, entry.unreachable) for entry in draft.entries if entry.unreachable):
        cause, place = Message(f"{wanted} is unreachable"), each.word.place
        # The plan names a folder, which a clone has left empty.
        is_submodule = "://" not in each.word.text and (root / ".gitmodules").is_file() and "git+" in str(each.wanted)
        offered = (RunCommand("git submodule update --init --recursive", "then import again"),) * is_submodule + fixes
        problems.append(Problem(Code.UNREACHABLE, cause, "error", each.name, offered, place.file, place.line))
    return Report(tuple(problems), undecided=True) if problems else None
