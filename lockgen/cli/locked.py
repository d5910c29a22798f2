"""How `lock`, `add` and `remove` show their result."""

from lockgen.cli import output
from lockgen.cli.options import Outcome
from lockgen.model.lock import Lock, Resolution
from lockgen.model.report import Report
from lockgen.report.wording import count


def locked(lock: Lock, report: Report, *, dry_run: bool = False) -> Outcome:
    several = len(lock.resolutions) > 1
    changes = {name: report.data["targets"][name]["changes"] for name in lock.resolutions}

    def before() -> None:
        for name, each in lock.resolutions.items():
            if several:
                output.echo(f"Target {name} ({each.target}): {_counts(each)}")
            output.show_stack(each.stack)
            output.show_lines(change["text"] for change in changes[name])
            if several:
                output.echo()

    counts = count(len(lock.resolutions), "target") if several else _counts(lock.pick())
    last = f"Locked {counts} in {report.data['folder']}."
    if dry_run:
        changed = {change["name"] for listed in changes.values() for change in listed}
        last = f"{count(len(changed), 'Python package')} would change. Nothing was written."
    return Outcome(report, before, after=lambda: output.echo(last))


def _counts(resolution: Resolution) -> str:
    return f"{count(len(resolution.stack), 'Python package')} and {count(len(resolution.conda), 'conda package')}"
