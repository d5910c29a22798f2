"""lockgen export"""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import click

from lockgen.cli import output
from lockgen.cli.options import Outcome, name_argument, reporting, target_option
from lockgen.model.errors import BadInput, Refusal
from lockgen.model.problem import Code, Problem
from lockgen.model.report import Report
from lockgen.session import Session

_WRITERS = {
    "pylock": "pylock",
    "requirements": "requirements",
    "environment-yml": "requirements",
    "dockerfile": "containers",
    "apptainer": "containers",
}


@click.command()
@name_argument
@click.option("--format", "kind", required=True, type=click.Choice(list(_WRITERS), case_sensitive=False))
@click.option("-o", "--output", "file", type=click.Path(dir_okay=False, path_type=Path), help="Default: stdout.")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="Include this group.")
@click.option("--force", is_flag=True, help="Replace a file that lockgen did not export, or that was edited since.")
@target_option
@reporting
def command(
    session: Session, name: str, kind: str, file: Path | None, groups: tuple[str, ...], force: bool, target: str | None
) -> Outcome:
    """Write a lock in another format, and say what that format cannot hold.

    \b
    Example:
      lockgen export r1v --format pylock -o pylock.toml
      lockgen export r1v --format dockerfile > Dockerfile
    """
    from lockgen.formats.drift import staleness
    from lockgen.formats.exports.export import Request, require_replaceable, sealed
    from lockgen.formats.lock_format import read_lock
    from lockgen.formats.names import LOCK_FILE, SPEC_FILE, find_environment, relock_command
    from lockgen.formats.spec_file import read_spec
    from lockgen.model.groups import chosen_groups, with_groups
    from lockgen.runtime.files import write_atomically

    folder = find_environment(name)
    if file and {file.name, file.resolve().name} & {SPEC_FILE, LOCK_FILE}:
        raise BadInput(f"an export must not replace {file}")
    if file and not force:
        require_replaceable(file)
    lock = read_lock(folder)
    spec = read_spec(folder, session.catalogue, lock)
    if lock is None:
        raise Refusal(Problem.plain(Code.DRIFT, f"{name} has no {LOCK_FILE} to export", fix=relock_command(folder)))
    if stale := staleness(spec, lock):
        raise Refusal(*stale)
    lock = lock.focused(target)
    module = import_module(f"lockgen.formats.exports.{_WRITERS[kind]}")
    resolution = with_groups(lock.pick(), chosen_groups(groups, lock.inputs.groups))
    request = Request(session, folder, lock.inputs, resolution, file.parent if file else Path(), lock.target_flags)
    text, problems = getattr(module, f"export_{kind.replace('-', '_')}")(request)
    text = sealed(text)
    report = Report(tuple(problems), request.resolution.stack, data={"format": kind, "file": file, "text": text})
    if file:
        if file.exists() and not file.is_file():  # a pipe, or /dev/null
            file.write_text(text, encoding="utf-8")
        else:
            write_atomically(file.resolve(), text)
        return Outcome(report, after=lambda: output.echo(f"Wrote {file}"))
    if click.get_current_context().params["as_json"]:
        return Outcome(report)
    # Standard output is the file, so the warnings go elsewhere.
    output.show_findings(report, err=True)
    return Outcome(replace(report, problems=()), before=lambda: click.echo(text, nl=False))
