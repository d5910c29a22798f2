"""lockgen create"""

from pathlib import Path

import click

from lockgen.cli import output
from lockgen.cli.options import Outcome, environment_names, reporting, target_option
from lockgen.cli.projects import InProject
from lockgen.formats.names import adopted_project
from lockgen.model.errors import BadInput
from lockgen.model.report import Report
from lockgen.session import Session


@click.command("create", cls=InProject)
@click.argument("name", required=False, shell_complete=environment_names)
@click.option("--prefix", type=click.Path(path_type=Path), metavar="DIR", help="Where to put the environment.")
@target_option
@click.option("--group", "groups", multiple=True, metavar="NAME", help="Install this group too.")
@click.option("--extra", "extras", multiple=True, metavar="NAME", help="In a project: install this extra too.")
@click.option("--build", multiple=True, metavar="PKG", help="Compile this in place of its locked wheel.")
@click.option("--without", multiple=True, metavar="PKG", help="Leave this package out.")
@click.option("--from", "source", type=click.Path(path_type=Path), metavar="DIR", help="Install a bundle, offline.")
@click.option("--compile-bytecode", is_flag=True, help="For an environment that will be read-only.")
@click.option("--no-import-test", is_flag=True, help="Do not end by importing the requested packages.")
@reporting
def command(
    session: Session,
    name: str | None,
    prefix: Path | None,
    target: str | None,
    groups: tuple[str, ...],
    extras: tuple[str, ...],
    build: tuple[str, ...],
    without: tuple[str, ...],
    source: Path | None,
    compile_bytecode: bool,
    no_import_test: bool,
) -> Outcome:
    """Make the environment NAME, or bring it back to its lock.

    Only what differs is changed, and packages that the lock does not have are removed.
    Of several targets it takes the one that fits this machine.
    It ends by importing the requested packages.

    \b
    Examples:
      lockgen create r1v
      lockgen create r1v --prefix /scratch/r1v --build flash-attn
      lockgen create r1v --target cluster
      lockgen create --from r1v-bundle
    """
    from lockgen.install.bundle_format import read_bundle
    from lockgen.install.create import create
    from lockgen.install.preconditions import environment_to_install

    if project := adopted_project(name or ""):
        from lockgen.adoption.environment import Venv
        from lockgen.adoption.project import Adopted

        if build or source:
            raise BadInput(
                "uv installs a project as it is locked", fix="lockgen lock --build PKG" if build else "leave out --from"
            )
        venv = Venv.of(Adopted.at(session, project), prefix, target)
        report = venv.create(groups, extras, without, bytecode=compile_bytecode, import_test=not no_import_test)
        return Outcome(report, after=lambda: _last_lines(report))
    if extras:
        raise BadInput("a spec has no extras", fix="use --group")
    bundle = read_bundle(source) if source else None
    if bundle and build:
        raise BadInput("--build does not go with --from", fix="give --build to `lockgen bundle`")
    if bundle and name in (None, bundle.name):
        folder = bundle.spec_folder
    elif name is None:
        raise BadInput("name the environment to create", fix="`lockgen list` shows those that exist")
    else:
        folder = environment_to_install(session, name)
    report = create(
        session, folder, prefix, without, build, bundle, compile_bytecode, not no_import_test, groups, target
    )
    return Outcome(report, after=lambda: _last_lines(report))


def _last_lines(report: Report) -> None:
    data = report.data
    if removed := data["removed"]:
        output.echo(f"Removed {', '.join(removed)}.")
    if report.status:
        output.echo(f"The environment in {data['prefix']} is installed, but will not work as it is.")
        return
    installed = data["installed"]
    what = ", ".join(installed) if 0 < len(installed) <= 6 else f"{len(installed)} Python packages"
    if installed:
        output.echo(f"Installed {what} in {data['prefix']}.")
    else:
        output.echo(f"{data['prefix']} {'now matches' if data['changed'] else 'already matches'} its lock.")
    output.echo(f"To activate it: {data['activate']}")
