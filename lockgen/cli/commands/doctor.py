from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
from packaging.utils import canonicalize_name

from lockgen.cli import output
from lockgen.cli.options import Outcome, build_option, confirm, import_check_option, no_build_option, reporting
from lockgen.model.errors import LockgenError
from lockgen.model.linking import evidence
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.report import Report
from lockgen.report.findings import render
from lockgen.report.wording import count
from lockgen.session import Session

if TYPE_CHECKING:
    from lockgen.diagnose.repair_plan import RepairPlan


@click.command("doctor")
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), required=False)
@click.option("--fix", is_flag=True, help="Apply the repair, after asking.")
@click.option("-y", "--yes", is_flag=True, help="With --fix, do not ask.")
@click.option("--offline", is_flag=True, help="Diagnose only: do not ask the index for versions or a repair.")
@no_build_option
@build_option
@import_check_option
@reporting
def command(
    session: Session,
    folder: Path | None,
    fix: bool,
    yes: bool,
    offline: bool,
    no_build: bool,
    build: tuple[str, ...],
    no_import_check: bool,
) -> Outcome:
    """Diagnose a venv, a conda environment or a container's Python, without importing its packages.

    DIR is the environment's folder or its python; by default, the active one.

    \b
    Example:
      lockgen doctor
      lockgen doctor ~/envs/train --fix
    """
    from lockgen.diagnose.doctor import examine
    from lockgen.scan.installed import active_prefix, read_environment

    if fix and offline:
        raise click.UsageError("--fix needs the index, so it cannot go with --offline")
    environment = read_environment(folder or active_prefix())
    diagnosis = examine(session, environment, import_check=not no_import_check, offline=offline)
    report = diagnosis.report
    if offline or not errors_in(report.problems):
        return _outcome(report)

    from lockgen.diagnose.repair_plan import plan_repair
    from lockgen.solver.options import Options

    options = Options(no_build, frozenset(map(canonicalize_name, build)), import_check=not no_import_check)
    plan = plan_repair(session, diagnosis, options)
    if not (fix and plan.proposal):
        message = "No change of packages fixes these errors, so nothing was changed. Each has its own fix."
        return _outcome(report, plan, [Problem.plain(Code.NO_REPAIR, message, "note")] * (fix and not plan.problems))
    if not (yes or confirm(_question(report, plan))):
        unasked = Problem.plain(
            Code.NOT_APPLIED, "The repair was not confirmed.", "note", fix="add --yes to apply it without asking"
        )
        return _outcome(report, plan, [unasked])

    from lockgen.install.change import apply_change

    try:
        consequences = apply_change(session, environment, plan.proposal)
    except LockgenError as error:
        error.problems = (*errors_in(report.problems), *error.problems)
        raise
    after = examine(session, read_environment(environment.python), import_check=not no_import_check).report
    return _outcome(after, plan, consequences, applied=True)


def _question(report: Report, plan: "RepairPlan") -> str:
    from lockgen.cli.text import printable

    assert plan.proposal
    lines = [render(problem).message for problem in errors_in(report.problems)]
    lines += [f"  {change}" for change in plan.proposal.changes]
    return printable("\n".join([*lines, "Apply this repair?"]))


def _outcome(
    report: Report, plan: "RepairPlan | None" = None, more: list[Problem] | None = None, *, applied: bool = False
) -> Outcome:
    repair = plan and plan.as_json()
    problems = (*report.problems, *(plan.problems if plan else ()), *(more or ()))
    report = replace(
        report, problems=problems, data={**report.data, "repair": repair and repair | {"applied": applied}}
    )
    return Outcome(report, before=lambda: _show_environment(report), after=lambda: _show_conclusion(report))


def _show_environment(report: Report) -> None:
    environment, machine, stack = report.data["environment"], report.data["machine"], report.stack
    facts = [f"{name} {machine[name]}" for name in ("driver", "glibc", "nvcc") if machine[name]]
    output.echo(f"Environment: {environment['prefix']} ({environment['kind']}, Python {environment['python']})")
    output.echo(f"Machine: {', '.join([*(machine['gpus'] or ['no GPU']), *facts])}")
    rows = []
    for name, verdict in report.data["verdicts"].items():
        build = stack[name]
        grade = "" if build.torch else evidence(build, stack.torch) if stack.torch else "unknown"
        rows.append((name, str(build.version), verdict, grade, output.describe(build)))
    if rows:
        output.echo()
        output.show_table(("package", "version", "verdict", "evidence", "build"), rows)
    output.echo()


def _show_conclusion(report: Report) -> None:
    if repair := report.data["repair"]:
        output.echo("Applied:" if repair["applied"] else "\nThe smallest repair:")
        added = [change["name"] for change in repair["changes"] if not change["from"]]
        output.show_lines(f"  {change['text']}" for change in repair["changes"] if change["from"])
        output.show_lines([f"  + {', '.join(added)}"] if added else [])
        if not repair["applied"]:
            output.echo(f"Apply it with --fix, or:\n  {repair['command']}")
    severities = [problem.severity for problem in report.problems]
    counts = [count(severities.count(each), each) for each in ("error", "warning") if each in severities]
    checked = "No problems found." if report.data["verdicts"] else "No problems found. There is no torch here."
    output.echo(f"Found {' and '.join(counts)}." if counts else checked)
