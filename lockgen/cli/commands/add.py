from dataclasses import replace

import click

from lockgen.cli.locked import locked
from lockgen.cli.options import Outcome, editable_option, import_check_option, name_argument, no_build_option, reporting
from lockgen.cli.projects import InProject, project_locked
from lockgen.formats.names import adopted_project
from lockgen.session import Session


@click.command("add", cls=InProject)
@name_argument
@click.argument("requirements", metavar="REQ...", nargs=-1)
@editable_option
@click.option("--group", metavar="NAME", help="Add to this group.")
@click.option("--extra", metavar="NAME", help="In a project: add to this extra.")
@no_build_option
@import_check_option
@reporting
def command(
    session: Session,
    name: str,
    requirements: tuple[str, ...],
    editable: tuple[str, ...],
    group: str | None,
    extra: str | None,
    no_build: bool,
    no_import_check: bool,
) -> Outcome:
    """Add requirements to a spec, or replace those for the same packages, and lock it.

    If there is no solution, nothing is written.

    \b
    Example:
      lockgen add r1v peft "vllm==0.8.5"
    """
    from lockgen.formats.values import logins_in, parse_wanted, secret_left_out
    from lockgen.solver.locking.editing import edit_environment
    from lockgen.solver.options import Options

    texts = [*requirements, *(f"-e {path}" for path in editable)]
    if not texts:
        raise click.UsageError("name at least one requirement")
    logins = logins_in(wanted := list(map(parse_wanted, texts)))
    options = Options(no_build=no_build, import_check=not no_import_check, logins=logins)
    if group and extra:
        raise click.UsageError("give --group or --extra, not both")
    if folder := adopted_project(name):
        from lockgen.adoption.editing import with_added
        from lockgen.adoption.locking import lock_project
        from lockgen.adoption.project import Adopted

        report = lock_project(with_added(Adopted.at(session, folder), wanted, group, extra), options)
        return project_locked(replace(report, problems=(*map(secret_left_out, logins.values()), *report.problems)))
    if extra:
        raise click.UsageError("a spec has no extras; use --group")
    lock, report = edit_environment(session, name, options, add=wanted, group=group)
    return locked(lock, replace(report, problems=(*map(secret_left_out, logins.values()), *report.problems)))
