"""lockgen run"""

import os
import signal
import sys
from pathlib import Path

import click

from lockgen.cli import output
from lockgen.cli.options import name_argument, reporting, target_option
from lockgen.model.report import Report
from lockgen.report.findings import render
from lockgen.session import Session


class _Run(click.Command):
    """The command starts at the word after NAME even with no `--`, so that none of its options is taken for ours."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = (each for each in self.params if isinstance(each, click.Option) and not each.is_flag)
        valued = {flag for option in options for flag in option.opts}
        own = args[: args.index("--")] if "--" in args else args
        plain = [
            at for at, word in enumerate(own) if not word.startswith("-") and (not at or own[at - 1] not in valued)
        ]
        return super().parse_args(ctx, [*args[: plain[1]], "--", *args[plain[1] :]] if len(plain) > 1 else args)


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

    created = find_created(session, find_environment(name), prefix, target)
    for notice in run_notices(session, created):
        if notice.severity == "note":
            session.progress.say(f"note: {render(notice).message}")
        else:
            output.show_findings(Report((notice,)), err=True)
    sys.stderr.flush()
    # Python ignores these, and a command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    arguments = inside(created.prefix, words)
    os.execve(arguments[0], arguments, unguarded_environment())
