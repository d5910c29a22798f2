"""lockgen list"""

from dataclasses import asdict

import click

from lockgen.cli import output
from lockgen.cli.options import Outcome, reporting
from lockgen.model.report import Report
from lockgen.model.target import DEFAULT_TARGET
from lockgen.session import Session


@click.command()
@reporting
def command(session: Session) -> Outcome:
    """List the specs in ./envs and those that are shipped, with the state of each lock.

    \b
    Example:
      lockgen list
    """
    from lockgen.formats.listing import list_environments

    entries, problems = list_environments(session.catalogue)
    rows: list[tuple[str, ...]] = []
    for one in entries:
        where = "shipped" if one.shipped else one.folder
        rows.append((one.name, where, one.state, one.python or "", one.torch or "", one.target))
        further = ((name, each) for name, each in one.targets.items() if name != DEFAULT_TARGET)
        rows += [("", "", "", each.python, each.torch or "", f"{name}: {each.target}") for name, each in further]

    def show() -> None:
        if rows:
            output.show_table(("name", "where", "lock", "python", "torch", "target"), rows)
        else:
            output.echo("No environments. `lockgen init NAME` starts one.")

    return Outcome(Report(tuple(problems), data={"environments": [asdict(one) for one in entries]}), before=show)
