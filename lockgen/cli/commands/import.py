"""lockgen import"""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from lockgen.cli import output
from lockgen.cli.options import Outcome, TargetFlags, import_check_option, reporting, target_options
from lockgen.cli.plan_options import plan_options, read_options
from lockgen.report.wording import count
from lockgen.session import Session


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("name")
@click.argument("args", nargs=-1, metavar="[-- ARGS]")
@click.option("--relax", is_flag=True, help="Move the plan's pins as little as it takes to run on the target.")
@click.option("--stand-ins", is_flag=True, help="Use the nearest index release in place of an unreachable source.")
@click.option("--cuda-home", type=click.Path(path_type=Path), metavar="DIR", help="Compile with this CUDA toolkit.")
@import_check_option
@plan_options
@target_options
@reporting
def command(
    session: Session,
    *,
    file: Path,
    name: str,
    args: tuple[str, ...],
    relax: bool,
    stand_ins: bool,
    cuda_home: Path | None,
    no_import_check: bool,
    flags: TargetFlags,
    **plan: Any,
) -> Outcome:
    """Turn an install plan, broken or not, into envs/NAME/env.toml and lock it. Nothing of the plan is run.

    FILE may be a repository's folder. Packages are those of the plan's last commit; --as-of now takes today's.

    \b
    Examples:
      lockgen import setup.sh train --python 3.11 --gpu H100 --driver 550
      lockgen import . paper --relax
    """
    from lockgen.plans.importing.convert import ImportOptions, import_plan

    is_now = (flags.as_of or "").strip().lower() == "now"
    flags = replace(flags, as_of=None) if is_now else flags
    options = read_options(session, flags, args, import_check=not no_import_check, **plan)
    choices = ImportOptions(stand_ins, relax, not is_now, str(cuda_home.absolute()) if cuda_home else None)
    report = import_plan(session, file, name, options, choices)

    def after() -> None:
        output.show_lines(f"left out: {step[:300]}" for step in report.data["left_out"])
        if moved := report.data["moved"]:
            output.show_table(("moved", "plan", "lock"), (tuple(each.values()) for each in moved))
        if report.data["locked"]:
            done = f"and locked {count(len(report.stack), 'Python package')}. Next: lockgen create"
        else:
            done = "but could not lock it. Once that is fixed: lockgen lock"
        output.echo(f"Wrote {report.data['file']} {done} {shlex.quote(name)}")

    return Outcome(report, lambda: output.show_stack(report.stack), after)
