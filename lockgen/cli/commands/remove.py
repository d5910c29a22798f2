import click

from lockgen.cli.locked import locked
from lockgen.cli.options import Outcome, name_argument, reporting
from lockgen.cli.projects import InProject, project_locked
from lockgen.formats.names import adopted_project
from lockgen.session import Session


@click.command("remove", cls=InProject)
@name_argument
@click.argument("packages", metavar="PKG...", nargs=-1, required=True)
@click.option("--group", metavar="NAME", help="Remove from this group.")
@click.option("--extra", metavar="NAME", help="In a project: remove from this extra.")
@reporting
def command(session: Session, name: str, packages: tuple[str, ...], group: str | None, extra: str | None) -> Outcome:
    """Remove requirements from a spec, and lock it.

    \b
    Example:
      lockgen remove r1v wandb
    """
    from lockgen.solver.locking.editing import edit_environment
    from lockgen.solver.options import Options

    if folder := adopted_project(name):
        from lockgen.adoption.editing import with_removed
        from lockgen.adoption.locking import lock_project
        from lockgen.adoption.project import Adopted

        return project_locked(
            lock_project(with_removed(Adopted.at(session, folder), packages, group, extra), Options())
        )
    if extra:
        raise click.UsageError("a spec has no extras; use --group")
    return locked(*edit_environment(session, name, Options(), remove=packages, group=group))
