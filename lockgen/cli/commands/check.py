"""lockgen check"""

import os
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from lockgen.cli import output
from lockgen.cli.annotations import show_annotations
from lockgen.cli.options import Outcome, TargetFlags, import_check_option, reporting, target_options
from lockgen.cli.plan_options import plan_options, read_options
from lockgen.model.errors import LockgenError
from lockgen.model.problem import errors_in
from lockgen.model.report import Report
from lockgen.report.findings import findings_of
from lockgen.report.wording import count
from lockgen.session import Session


@click.command("check")
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("args", nargs=-1, metavar="[-- ARGS]")
@plan_options
@click.option("--extra", multiple=True, metavar="NAME", help="Of a lock or a project: also install this extra.")
@click.option("--group", multiple=True, metavar="NAME", help="Of a lock or a project: also install this group.")
@click.option("--environment", metavar="NAME", help="Of a pixi workspace: the environment. Default: default.")
@click.option("--each", is_flag=True, help="Take ARGS as further files, and check each by itself.")
@click.option(
    "--annotations/--no-annotations",
    default=lambda: os.environ.get("GITHUB_ACTIONS") == "true",
    help="Also print GitHub Actions annotations. Default: in GitHub Actions.",
)
@import_check_option
@target_options
@reporting
def command(
    session: Session,
    file: Path,
    args: tuple[str, ...],
    extra: tuple[str, ...],
    group: tuple[str, ...],
    environment: str | None,
    each: bool,
    annotations: bool,
    no_import_check: bool,
    flags: TargetFlags,
    **plan: Any,
) -> Outcome:
    """Check a lock file, a project or an install plan, without installing anything.

    FILE is a uv.lock, pixi.lock, poetry.lock, pdm.lock, conda-lock.yml, pylock.toml, pyproject.toml or pixi.toml; or a
    shell script, a Dockerfile, a requirements file, an environment.yml, a Makefile or a README.

    \b
    Example:
      lockgen check uv.lock --extra cu128
      lockgen check setup.sh --python 3.11
      lockgen check docker/Dockerfile --cwd . --build-arg TORCH=2.5.1
      lockgen check install.sh --as-of 2025-02-20 -- my-env
    """
    from lockgen.lockfiles.contents import Parts, normalised
    from lockgen.plans.check import check
    from lockgen.plans.read.kinds import is_project_file

    plan["parts"] = Parts(normalised(extra), normalised(group), environment)
    options = read_options(session, flags, () if each else args, import_check=not no_import_check, **plan)
    reports: dict[Path, Report] = {}
    for path in [file, *map(Path, args)] if each else [file]:
        try:
            is_other = each and not (path.is_file() and is_project_file(path))
            reports[path] = check(session, path, replace(options, parts=Parts()) if is_other else options)
        except LockgenError as error:
            if not each:
                raise
            reports[path] = Report(error.problems, undecided=error.status == 3)
    report = _together(list(reports.values())) if each else reports[file]
    # The runner would obey a workflow command in a quoted line of the plan.
    pause = secrets.token_hex(8)

    def before() -> None:
        if annotations:
            show_annotations(findings_of(report))
            output.echo(f"::stop-commands::{pause}")
        if report.status == 0:
            output.show_stack(report.stack)

    def after() -> None:
        output.show_lines(f"{path}: {_verdict(path, one)}" for path, one in reports.items())
        if annotations:
            output.echo(f"::{pause}::")

    return Outcome(report, before, after)


def _together(reports: list[Report]) -> Report:
    statuses = {report.status for report in reports}
    return Report(
        tuple(problem for report in reports for problem in report.problems),
        assumptions=tuple(dict.fromkeys(text for report in reports for text in report.assumptions)),
        undecided=3 in statuses and 1 not in statuses,
        style="plan",
    )


def _verdict(path: Path, report: Report) -> str:
    from lockgen.plans.read.kinds import is_project_file

    if report.undecided:
        return "undecided."
    if errors := errors_in(report.problems):
        return f"rejected, with {count(len(errors), 'error')}."
    if is_project_file(path):
        return f"no problems found in {count(len(report.stack), 'package')}."
    return f"no problems found in {count(report.data['steps'], 'install step')}."
