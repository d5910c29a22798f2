import click
from packaging.utils import canonicalize_name

from lockgen.cli import output
from lockgen.cli.options import (
    Outcome,
    TargetFlags,
    build_option,
    import_check_option,
    no_build_option,
    reporting,
    target_options,
)
from lockgen.report.wording import count
from lockgen.session import Session


@click.command("solve")
@click.argument("requirements", metavar="REQ...", nargs=-1, required=True)
@click.option("--constraint", "constraints", multiple=True, metavar="REQ", help="A bound that adds no package.")
@click.option("--override", "overrides", multiple=True, metavar="REQ", help="Replace what other packages declare.")
@click.option("--index", "indexes", multiple=True, metavar="NAME=URL", help="An index to ask before the default one.")
@click.option(
    "--find-links", multiple=True, metavar="URL", help="A page or a folder of wheels, asked before the indexes."
)
@no_build_option
@import_check_option
@build_option
@click.option("--all", "show_all", is_flag=True, help="List every package, not only torch, extensions and REQ.")
@target_options
@reporting
def command(
    session: Session,
    requirements: tuple[str, ...],
    constraints: tuple[str, ...],
    overrides: tuple[str, ...],
    indexes: tuple[str, ...],
    find_links: tuple[str, ...],
    no_build: bool,
    no_import_check: bool,
    build: tuple[str, ...],
    show_all: bool,
    flags: TargetFlags,
) -> Outcome:
    """Find builds that fit together on a target, and write nothing.

    \b
    Example:
      lockgen solve vllm==0.7.2 flash-attn --python 3.11 --gpu H100 --driver 550
    """
    from lockgen.formats.index_tables import indexes_from_flags
    from lockgen.solver.options import Options
    from lockgen.solver.request import solve_requirements

    options = Options(
        no_build=no_build, import_check=not no_import_check, build=frozenset(map(canonicalize_name, build))
    )
    report = solve_requirements(
        session,
        requirements,
        flags.hints(session),
        flags.date(),
        options,
        constraints,
        overrides,
        indexes_from_flags(indexes, find_links),
    )
    shown = report.stack if show_all else report.data["roots"]
    return Outcome(
        report,
        before=lambda: output.show_stack(report.stack, shown),
        after=lambda: output.echo(f"Solved: {count(len(report.stack), 'package')}."),
    )
