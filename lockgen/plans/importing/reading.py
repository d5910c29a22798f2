"""From a file or a folder to the replay of one plan, on that plan's day."""

import json
import re
import shlex
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from lockgen.model.errors import BadInput, LockgenError, Undecided, Unreachable
from lockgen.model.problem import Problem
from lockgen.plans.importing.finding import PROJECT_FILES, files_of_plan, is_guide, likely_plans
from lockgen.plans.importing.history import last_commit
from lockgen.plans.plan import Plan, PlanOptions
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import Place
from lockgen.report.findings import render
from lockgen.session import Session

_MOST_TRIED = 4
_BUILT_ELSEWHERE = re.compile(r"^([ \t]*(?:- +)?[\w.-]+) *@ *file://(/[^\s#]*).*")
_CONDA_LIST_LINE = re.compile(r"([\w.-]+)=([\w.+!]+)=([\w.+]+)")


@dataclass(frozen=True)
class ReadPlan:
    path: Path
    plan: Plan
    replay: SimulatedMachine
    environment: PlanEnvironment
    day: datetime | None
    """Of its last commit, where that stands in for --as-of."""
    pathless: tuple[Place, ...]
    """The lines that named a folder of the author's machine."""
    assumptions: tuple[str, ...]

    @property
    def unread(self) -> list[Problem]:
        log = self.replay.log
        return log.unread + ([Unreadable("the plan exits with an error here", log.stop).problem] if log.stop else [])


def read_plan(session: Session, path: Path, options: PlanOptions, *, dated: bool) -> ReadPlan:
    """Of a folder's plans, the likeliest that can be read in full, or else in part."""
    if not path.is_dir():
        return _read(session, path, options, dated)
    found = likely_plans(path)
    partial: list[ReadPlan] = []
    errors: list[LockgenError] = []
    faults: dict[Path, Problem] = {}
    for file in found[:_MOST_TRIED]:
        from_root = options.cwd is None and file.suffix not in (".txt", ".yml", ".yaml")
        try:
            read = _read(session, file, replace(options, cwd=path) if from_root else options, dated)
        except Unreachable:
            raise
        except (BadInput, Undecided) as error:
            errors.append(error)
            faults[file] = error.problems[0]
            continue
        if not read.unread:
            return _chosen(read, found, faults)
        partial.append(read)
        faults[file] = read.unread[0]
    if not partial:
        raise errors[0]
    return _chosen(partial[0], found, faults)


def _chosen(read: ReadPlan, found: list[Path], faults: dict[Path, Problem]) -> ReadPlan:
    used = {Path(label).resolve() for label in read.plan.disk.texts}
    text = f"The plan is {read.path}."
    for file in (each for each in found[: found.index(read.path)] if each.resolve() not in used):
        fault = render(faults[file])
        where = f"{fault.file}:{fault.line}: " if fault.file and fault.line else ""
        text += f" {file} could not be read in full ({where}{fault.message.rstrip('.')})."
    if others := [str(each) for each in found[found.index(read.path) :] if each.resolve() not in used]:
        text += f" To take another, name it: {', '.join(others[:6])}."
    return replace(read, assumptions=(text, *read.assumptions))


def _read(session: Session, path: Path, options: PlanOptions, dated: bool) -> ReadPlan:
    is_project = path.name in PROJECT_FILES
    plan = Plan(session, path, replace(options, import_check=False), kind="script" if is_project else None)
    files = [each for each in files_of_plan(path, plan.cwd) if plan.disk.holds(each)]
    pathless = [] if plan.kind == "project" else _read_dumps_as_meant(plan, files)
    if is_project:
        plan.disk.edits = {str(path): f"pip install -e {shlex.quote(str(path.parent.absolute()))}"}
    days = (last_commit(each, installs_only=is_guide(each)) for each in files)
    day = max(filter(None, days), default=None) if dated and not options.as_of else None
    assumptions = []
    if day:
        _go_back(plan, day)
        assumptions.append(f"Packages as of {day:%Y-%m-%d}, the last commit to the plan (--as-of now for today's).")
    with session.progress.task(f"Replaying {path}"):
        replay = plan.first_replays()[0]
    environment, unread = replay.main_environment, replay.log.unread
    if environment is None or not (environment.requested or environment.conda_specs):
        raise Undecided(*unread) if unread else BadInput("no step of this plan installs a package", file=path)
    return ReadPlan(path, plan, replay, environment, day, tuple(pathless), tuple(assumptions))


def _go_back(plan: Plan, day: datetime) -> None:
    setting = plan.setting = replace(plan.setting, as_of=day, follows_branches=True)
    python = setting.session.catalogue.plans.python_in_use(day)
    if setting.python_guess and python < setting.machine.python:
        guess = f"Python {python}, which was usual on the plan's day (--python)."
        plan.setting = replace(setting, machine=replace(setting.machine, python=python), python_guess=guess)


def _read_dumps_as_meant(plan: Plan, files: list[Path]) -> list[Place]:
    """What no installer takes is rewritten for the replay, line for line."""
    edits, pathless = {}, []
    for file in files:
        text = plan.disk.read(file)
        lines = text.content.split("\n")
        for row, line in enumerate(lines):
            if (found := _BUILT_ELSEWHERE.match(line)) and not plan.disk.holds(Path(found[2])):
                lines[row] = found[1]
                pathless.append(text.place_of(row))
        if file == plan.disk.plan and plan.kind == "requirements" and (listed := _as_environment_file(lines)):
            plan.kind, lines = "conda", listed
        edits[text.place.file] = "\n".join(lines)
    plan.disk.edits = edits
    return pathless


def _as_environment_file(lines: list[str]) -> list[str] | None:
    """For the output of `conda list --export`, which is often saved as requirements.txt."""
    plain = [line.partition("#")[0].strip() for line in lines]
    found = [_CONDA_LIST_LINE.fullmatch(line) for line in plain]
    if 2 * sum(map(bool, found)) <= sum(map(bool, plain)):
        return None
    items = (
        {"pip": [f"{match[1]}=={match[2]}"]} if match and match[3].startswith("pypi") else line
        for line, match in zip(plain, found, strict=True)
    )
    return ("dependencies: [" + "\n".join(f" {json.dumps(item)}," if item else "" for item in items) + " ]").split("\n")
