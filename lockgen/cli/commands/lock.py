from functools import partial

import click
from packaging.utils import canonicalize_name

from lockgen.cli import output
from lockgen.cli.locked import locked
from lockgen.cli.options import (
    Outcome,
    build_option,
    import_check_option,
    name_argument,
    no_build_option,
    reporting,
)
from lockgen.cli.projects import InProject, project_locked
from lockgen.formats.names import adopted_project, find_environment, writable_environment
from lockgen.session import Session


@click.command("lock", cls=InProject)
@name_argument
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if the spec and the locks disagree. Offline.")
@click.option(
    "--upgrade", multiple=True, is_flag=False, flag_value="", metavar="[PKG]", help="Move PKG, or all, to the newest."
)
@click.option("--dry-run", is_flag=True, help="Print what would change, and write nothing.")
@click.option("--test-imports", is_flag=True, help="Install and import it first; hold back what breaks an import.")
@click.option("--target", metavar="NAME", help="The target that --test-imports installs.")
@no_build_option
@import_check_option
@build_option
@reporting
def command(
    session: Session,
    name: str,
    check: bool,
    upgrade: tuple[str, ...],
    dry_run: bool,
    test_imports: bool,
    target: str | None,
    no_build: bool,
    no_import_check: bool,
    build: tuple[str, ...],
) -> Outcome:
    """Write lockgen.lock, uv.lock and conda-lock.yml beside the spec.

    Locking again moves nothing that it need not.

    \b
    Example:
      lockgen lock r1v
      lockgen lock r1v --upgrade vllm
      lockgen lock r1v --upgrade --dry-run
      lockgen lock r1v --test-imports
      lockgen lock r1v --check
    """
    if target and not test_imports:
        raise click.UsageError("every target is locked; --target only says which one --test-imports installs")
    project = adopted_project(name)
    if check:
        if upgrade or build or no_build or dry_run:
            raise click.UsageError("--check solves nothing, so it takes no --upgrade, --dry-run, --build or --no-build")
        if test_imports:
            raise click.UsageError("--check installs nothing, so it takes no --test-imports")
        if project:
            from lockgen.adoption.checking import check_project
            from lockgen.adoption.project import Adopted

            report = check_project(Adopted.at(session, project), import_check=not no_import_check)
        else:
            from lockgen.formats.drift_check import check_locks

            report = check_locks(session, find_environment(name))
        verdict = (
            "uv.lock is up to date, and its builds fit." if project else f"The lock files for {name} are up to date."
        )
        return Outcome(report, after=None if report.status else lambda: output.echo(verdict))

    from lockgen.solver.locking.lock import lock_environment
    from lockgen.solver.options import Options

    options = Options(
        no_build=no_build,
        import_check=not no_import_check,
        build=frozenset(map(canonicalize_name, build)),
        upgrade=frozenset(map(canonicalize_name, filter(None, upgrade))),
    )
    if project:
        from lockgen.adoption.locking import lock_project
        from lockgen.adoption.project import Adopted

        if test_imports:
            raise click.UsageError(
                "in a project, `lockgen create` is what imports the packages; --test-imports needs a spec"
            )
        report = lock_project(Adopted.at(session, project), options, upgrade_all="" in upgrade, dry_run=dry_run)
        return project_locked(report, dry_run=dry_run)
    folder = find_environment(name) if dry_run else writable_environment(name, session.progress)
    amend = None
    if test_imports:
        from lockgen.install.tested_lock import with_imports_tested

        amend = partial(with_imports_tested, target=target)
    lock, report = lock_environment(session, folder, options, upgrade_all="" in upgrade, amend=amend, dry_run=dry_run)
    return locked(lock, report, dry_run=dry_run)
