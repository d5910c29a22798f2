"""lockgen import"""

import shlex
from pathlib import Path
from typing import Any

import click

from lockgen.cli import output
from lockgen.cli.options import Outcome, TargetFlags, reporting, target_options
from lockgen.cli.plan_options import plan_options, read_options
from lockgen.report.wording import count
from lockgen.session import Session


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("name")
@click.argument("args", nargs=-1, metavar="[-- ARGS]")
@click.option("--stand-ins", is_flag=True, help="Use the nearest index release in place of an unreachable source.")
@plan_options
@target_options
@reporting
def command(
    session: Session, file: Path, name: str, args: tuple[str, ...], stand_ins: bool, flags: TargetFlags, **plan: Any
) -> Outcome:
    """Turn an install plan, broken or not, into envs/NAME/env.toml and lock it. Nothing of the plan is run.

    \b
    Example:
      lockgen import setup.sh train --python 3.11 --gpu H100 --driver 550
    """
    from lockgen.plans.importing.convert import import_plan

    report = import_plan(session, file, name, read_options(session, flags, args, **plan), stand_ins=stand_ins)

    def after() -> None:
        output.show_lines(f"left out: {step}" for step in report.data["left_out"])
        if report.data["locked"]:
            done = f"and locked {count(len(report.stack), 'Python package')}. Next: lockgen create"
        else:
            done = "but could not lock it. Once that is fixed: lockgen lock"
        output.echo(f"Wrote {report.data['file']} {done} {shlex.quote(name)}")

    return Outcome(report, lambda: output.show_stack(report.stack), after)
