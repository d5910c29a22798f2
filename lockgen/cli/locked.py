"""How `lock`, `add` and `remove` show their result."""

from lockgen.cli import output
from lockgen.cli.options import Outcome
from lockgen.model.lock import Lock
from lockgen.model.report import Report
from lockgen.report.wording import count


def locked(lock: Lock, report: Report, *, dry_run: bool = False) -> Outcome:
    resolution = lock.pick()

    def before() -> None:
        output.show_stack(resolution.stack)
        output.show_lines(change["text"] for change in report.data["changes"])

    counts = f"{count(len(resolution.stack), 'Python package')} and {count(len(resolution.conda), 'conda package')}"
    last = f"Locked {counts} in {report.data['folder']}."
    if dry_run:
        last = f"{count(len(report.data['changes']), 'Python package')} would change. Nothing was written."
    return Outcome(report, before, after=lambda: output.echo(last))
