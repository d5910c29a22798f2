"""lockgen bundle"""

import shlex
from pathlib import Path

import click

from lockgen.cli import output
from lockgen.cli.options import Outcome, name_argument, reporting, target_option
from lockgen.session import Session


@click.command("bundle")
@name_argument
@click.argument("root", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--build", multiple=True, metavar="PKG", help="Compile this in place of its locked wheel.")
@click.option("--without", multiple=True, metavar="PKG", help="Leave this package out.")
@target_option
@reporting
def command(
    session: Session, name: str, root: Path, build: tuple[str, ...], without: tuple[str, ...], target: str | None
) -> Outcome:
    """Gather in DIR all that NAME needs, and lockgen itself, for a machine with no network.

    \b
    Example:
      lockgen bundle r1v r1v-bundle
      r1v-bundle/lockgen create --from r1v-bundle
    """
    from lockgen.install.bundle import make_bundle
    from lockgen.install.preconditions import environment_to_install

    report = make_bundle(session, environment_to_install(session, name), root, without, build, target)

    def last_lines() -> None:
        output.echo(f"Bundled {len(report.stack)} Python packages in {root} ({report.data['bytes'] / 1e6:,.0f} MB).")
        output.echo(f"To install it: {shlex.join([report.data['launcher'], 'create', '--from', str(root)])}")

    return Outcome(report, after=last_lines)
