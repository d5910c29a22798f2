from dataclasses import asdict

import click
from packaging.utils import canonicalize_name

from lockgen.cli import output
from lockgen.cli.options import Outcome, name_argument, reporting, target_option
from lockgen.cli.projects import InProject
from lockgen.formats.names import adopted_project
from lockgen.model.errors import BadInput
from lockgen.model.report import Report
from lockgen.model.stack import Stack
from lockgen.report.wording import wording_of
from lockgen.session import Session


@click.command("why", cls=InProject)
@name_argument
@click.argument("package", metavar="PKG")
@target_option
@reporting
def command(session: Session, name: str, package: str, target: str | None) -> Outcome:
    """Say who needs a locked package, and what holds it at its version.

    \b
    Example:
      lockgen why r1v torch
    """
    from lockgen.formats.lock_format import read_lock
    from lockgen.formats.names import find_environment, relock_command
    from lockgen.formats.spec_file import read_spec
    from lockgen.solver.locking.why_shared import why_among_targets

    if folder := adopted_project(name):
        from lockgen.adoption.explaining import spec_and_lock
        from lockgen.adoption.project import Adopted

        spec, lock = spec_and_lock(Adopted.at(session, folder), package, target)
    elif found := read_lock(folder := find_environment(name)):
        lock = found.focused(target or found.first_with(canonicalize_name(package)))
        spec = read_spec(folder, session.catalogue, lock)
    else:
        raise BadInput(f"{name} has no lock yet", fix=relock_command(folder))
    answer = why_among_targets(session, spec, lock, package)
    build = lock.pick().stack.get(answer.name)
    holds = [wording_of(cause).message for cause in answer.holds]

    def show() -> None:
        output.echo(
            f"{build or answer.name} is needed{f' on the target {lock.focus}' if lock.target_flags else ''} by:"
        )
        for need in answer.needs:
            through = f"  (through {' > '.join(need.chain)})" if need.chain else ""
            output.echo(f"  {need.by}{f': {need.specifier}' if need.specifier else ''}{through}")
        output.show_lines(f"It is under {limit}." for limit in answer.limits)
        if not (build and answer.newest):
            return
        if answer.newest == build.version:
            output.echo("There is no newer release.")
        elif holds:
            output.echo(f"The newest is {answer.newest}. It is held because:")
            output.show_lines(f"  {hold}" for hold in holds)
        else:
            output.echo(f"The newest is {answer.newest}. Only the lock holds it:")
            output.echo(f"  {relock_command(folder)} --upgrade {answer.name}")

    data: dict[str, object] = {
        "needed_by": [asdict(need) for need in answer.needs],
        "newest": answer.newest,
        "held_by": holds,
    }
    data |= {"limits": answer.limits} if answer.limits else {}
    return Outcome(Report((), Stack([build] if build else []), answer.assumptions, data=data), show)
