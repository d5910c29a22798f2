"""lockgen explain"""

import sys
from dataclasses import replace
from typing import IO

import click

from lockgen.cli.options import reporting
from lockgen.model.errors import BadInput
from lockgen.model.report import Report
from lockgen.session import Session


@click.command()
@click.argument("file", type=click.File("rb"), default="-")
@reporting
def command(session: Session, file: IO[bytes]) -> Report:
    """Diagnose a pasted traceback, or a whole bug thread. Reads stdin if no FILE is given.

    \b
    Example:
      python train.py 2>&1 | lockgen explain
    """
    from lockgen.diagnose.logs.explain import MAX_LOG_BYTES, explain

    if file.isatty():
        print("Paste the error, then press Ctrl-D.", file=sys.stderr)
    content = file.read(MAX_LOG_BYTES + 1)
    if len(content) > MAX_LOG_BYTES:
        limit = f"The log is larger than the limit of {MAX_LOG_BYTES >> 20} MB."
        raise BadInput(limit, fix="tail -n 5000 FILE | lockgen explain")
    # A job's log holds whatever bytes its programs wrote.
    report = explain(session, content.decode("utf-8-sig", errors="replace"))
    name = str(getattr(file, "name", "<stdin>"))
    return replace(report, problems=tuple(replace(f, file=name) if f.line else f for f in report.problems))
