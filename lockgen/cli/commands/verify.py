"""lockgen verify"""

from pathlib import Path

import click

from lockgen.cli import output
from lockgen.cli.options import Outcome, name_argument, reporting, target_option
from lockgen.cli.projects import InProject
from lockgen.formats.names import adopted_project
from lockgen.session import Session


@click.command("verify", cls=InProject)
@name_argument
@click.option("--prefix", type=click.Path(path_type=Path), metavar="DIR", help="Where the environment is.")
@target_option
@click.option("--deep", is_flag=True, help="Hash every file.")
@click.option("--gpu-test", is_flag=True, help="Run a small kernel of torch and of each extension.")
@reporting
def command(
    session: Session, name: str, prefix: Path | None, target: str | None, deep: bool, gpu_test: bool
) -> Outcome:
    """Compare the environment NAME with its lock. `lockgen create` repairs what this reports.

    \b
    Examples:
      lockgen verify r1v
      lockgen verify r1v --deep --gpu-test
    """
    from lockgen.formats.names import find_environment
    from lockgen.install.verify import verify

    if project := adopted_project(name):
        from lockgen.adoption.environment import Venv
        from lockgen.adoption.project import Adopted

        report = Venv.of(Adopted.at(session, project), prefix, target).verify(deep=deep, gpu_test=gpu_test)
    else:
        report = verify(session, find_environment(name), prefix, deep=deep, gpu_test=gpu_test, target=target)
    verdict = f"{report.data['prefix']} matches its lock{', file by file' if deep else ''}."
    return Outcome(report, after=None if report.status else lambda: output.echo(verdict))
