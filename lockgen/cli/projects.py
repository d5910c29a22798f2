"""Inside an adopted project, the commands that take a NAME need none."""

import os
from pathlib import Path

import click

from lockgen.cli import output
from lockgen.cli.options import Outcome
from lockgen.formats.names import is_own_environment, project_around
from lockgen.model.report import Report
from lockgen.report.wording import count


class InProject(click.Command):
    """Puts the project's folder in the place of a NAME that is left out."""

    def plain_words(self, args: list[str]) -> list[int]:
        """Where the words before `--` are that belong to no option."""
        options = (each for each in self.params if isinstance(each, click.Option) and not each.is_flag)
        valued = {flag for option in options for flag in option.opts}
        own = args[: args.index("--")] if "--" in args else args
        return [at for at, word in enumerate(own) if not word.startswith("-") and (not at or own[at - 1] not in valued)]

    def with_name(self, args: list[str]) -> list[str]:
        words = [args[at] for at in self.plain_words(args)]
        takes_more = sum(isinstance(each, click.Argument) for each in self.params) > 1
        has_more = len(words) > 1 or (words and ("--" in args or "-e" in args or "--editable" in args))
        # Packages go by the names of shipped environments too: `lockgen add axolotl peft`.
        if (bool(has_more) and is_own_environment(words[0])) if takes_more else (words or "--from" in args):
            return args
        if self.name == "why" and len(words) > 1:
            return args
        folder = project_around(Path.cwd())
        return [os.path.relpath(folder), *args] if folder else args

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, self.with_name(args))


def project_locked(report: Report, *, dry_run: bool = False, next_step: str = "") -> Outcome:
    changes, files = report.data["changes"], report.data["files"]

    def before() -> None:
        output.show_stack(report.stack)
        output.show_lines(change["text"] for change in changes)

    last = f"Locked {count(len(report.stack), 'Python package')}. "
    last += f"Wrote {', '.join(files)}.{next_step}" if files else "Nothing changed."
    if dry_run:
        last = f"{count(len(changes), 'Python package')} would change. Nothing was written."
    return Outcome(report, before, after=lambda: output.echo(last))
