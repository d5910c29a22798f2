"""lockgen run"""

import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

import click

from lockgen.cli import output
from lockgen.cli.options import name_argument, reporting, target_option
from lockgen.cli.projects import InProject
from lockgen.formats.names import adopted_project
from lockgen.model.report import Report
from lockgen.report.findings import render
from lockgen.session import Session


class _Run(InProject):
    """The command starts at the word after NAME even with no `--`, so that none of its options is taken for ours."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        plain = self.plain_words(args := self.with_name(args))
        return click.Command.parse_args(
            self, ctx, [*args[: plain[1]], "--", *args[plain[1] :]] if len(plain) > 1 else args
        )


@click.command("run", cls=_Run)
@name_argument
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--prefix", type=click.Path(path_type=Path), metavar="DIR", help="Where the environment is.")
@target_option
@reporting
def command(session: Session, name: str, words: tuple[str, ...], prefix: Path | None, target: str | None) -> Report:
    """Run a command inside the environment NAME, as if it were activated.

    The exit status is the command's own.

    \b
    Example:
      lockgen run r1v -- torchrun --nproc-per-node 8 train.py
    """
    from lockgen.formats.names import find_environment
    from lockgen.install.run import find_created, inside, run_notices, unguarded_environment

    if project := adopted_project(name):
        from lockgen.adoption.environment import Venv
        from lockgen.adoption.project import Adopted

        venv = Venv.of(Adopted.at(session, project), prefix, target)
        prefix, notices = venv.prefix, [replace(each, severity="warning") for each in venv.differences()[-1:]]
    else:
        created = find_created(session, find_environment(name), prefix, target)
        prefix, notices = created.prefix, run_notices(session, created)
    for notice in notices:
        if notice.severity == "note":
            session.progress.say(f"note: {render(notice).message}")
        else:
            output.show_findings(Report((notice,)), err=True)
    sys.stderr.flush()
    # Python ignores these, and a command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    arguments = inside(prefix, words)
    os.execve(arguments[0], arguments, unguarded_environment())
