"""lockgen adopt"""

from dataclasses import replace
from pathlib import Path

import click
from packaging.utils import canonicalize_name

from lockgen.cli.options import (
    Outcome,
    TargetFlags,
    build_option,
    import_check_option,
    no_build_option,
    reporting,
    target_options,
)
from lockgen.cli.projects import project_locked
from lockgen.model.errors import LockgenError
from lockgen.session import Session


@click.command("adopt")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Print what would change, and write nothing.")
@no_build_option
@import_check_option
@build_option
@target_options
@reporting
def command(
    session: Session,
    folder: Path,
    dry_run: bool,
    no_build: bool,
    no_import_check: bool,
    build: tuple[str, ...],
    flags: TargetFlags,
) -> Outcome:
    """Make a uv project lock builds that load, so that plain `uv sync --locked` installs them.

    It adds [tool.lockgen] and marked lines to pyproject.toml, and runs `uv lock`. After that, lock, add, remove, why,
    create, run and verify need no NAME there.

    \b
    Example:
      lockgen adopt --gpu H100 --driver 550
    """
    from lockgen.adoption.editing import adopted
    from lockgen.adoption.locking import lock_project
    from lockgen.formats.names import PYPROJECT_FILE, UV_LOCK_FILE
    from lockgen.solver.options import Options

    folder = folder.parent if folder.name in (PYPROJECT_FILE, UV_LOCK_FILE) else folder
    project, assumptions = adopted(session, folder, flags.hints(session), flags.date())
    options = Options(
        no_build=no_build, import_check=not no_import_check, build=frozenset(map(canonicalize_name, build))
    )
    try:
        report = lock_project(project, options, dry_run=dry_run)
    except LockgenError as error:
        error.assumptions = (*assumptions, *error.assumptions) if error.status == 1 else ()
        raise
    report = replace(report, assumptions=(*assumptions, *report.assumptions))
    return project_locked(report, dry_run=dry_run, next_step=" Next: uv sync --locked")
