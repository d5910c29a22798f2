"""lockgen doctor"""

from pathlib import Path

import click

from lockgen.cli import output
from lockgen.cli.options import Outcome, reporting
from lockgen.sources.session import Session


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), required=False)
@reporting
def command(session: Session, folder: Path | None) -> Outcome:
    """x"""
    from lockgen.diagnose.doctor import doctor

    report = doctor(session, folder)
    return Outcome(report, before=lambda: output.show_stack(report.stack))
