import click

from lockgen.cli.locked import locked
from lockgen.cli.options import Outcome, name_argument, reporting
from lockgen.session import Session


@click.command("remove")
@name_argument
@click.argument("packages", metavar="PKG...", nargs=-1, required=True)
@reporting
def command(session: Session, name: str, packages: tuple[str, ...]) -> Outcome:
    """Remove requirements from a spec, and lock it.

    \b
    Example:
      lockgen remove r1v wandb
    """
    from lockgen.solver.locking.editing import edit_environment
    from lockgen.solver.options import Options

    return locked(*edit_environment(session, name, Options(), remove=packages))
