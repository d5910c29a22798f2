"""`lockgen catalogue`."""

from pathlib import Path

import click

from lockgen.cli import output
from lockgen.cli.options import Outcome, reporting
from lockgen.model.report import Report
from lockgen.session import Session


@click.group("catalogue")
def command() -> None:
    """Show, refresh or extend the compatibility data.

    \b
    Example:
      lockgen catalogue show flash-attn
    """


@command.command()
@click.argument("subject", required=False, metavar="[PKG|gpus|images]")
@reporting
def show(session: Session, subject: str | None) -> Outcome:
    """Show what is covered, or one package's rows and their sources.

    \b
    Example:
      lockgen catalogue show flash-attn
    """
    from lockgen.cli import catalogue_views

    return catalogue_views.view(session.catalogue, subject)


@command.command()
@click.option("--output", "folder", type=click.Path(file_okay=False, path_type=Path), help="Write to this folder.")
@click.option("--github-api", metavar="URL", help="GitHub's API, if not its own. The token goes there alone.")
@reporting
def refresh(session: Session, folder: Path | None, github_api: str | None) -> Outcome:
    """Add what the index, the PyTorch index and GitHub have gained.

    GITHUB_TOKEN or GH_TOKEN raises GitHub's rate limit.

    \b
    Example:
      lockgen catalogue refresh
    """
    from lockgen.indexes.github import GITHUB_API, token_from_environment
    from lockgen.refresh.refresh import refresh

    token = token_from_environment()
    folder = folder or session.settings.refreshed_catalogue
    report = refresh(session, folder, github_api=github_api or GITHUB_API, token=token)

    def summary() -> None:
        for title, counts in report.data["added"].items():
            added = ", ".join(
                f"{count} {kind} {'row' if count == 1 else 'rows'}" for kind, count in counts.items() if count
            )
            output.echo(f"From {title}: {added or 'nothing'} beyond the shipped data.")
        if report.data["added"]:
            output.echo(f"Wrote {folder}")

    return Outcome(report, before=summary)


@command.command("record-image")
@click.argument("reference")
@click.option(
    "--prefix", type=click.Path(path_type=Path), help="The image's environment or python; else the active one."
)
@click.option("--output", "file", type=click.Path(dir_okay=False, path_type=Path), help="Else your own catalogue file.")
@reporting
def record_image(session: Session, reference: str, prefix: Path | None, file: Path | None) -> Outcome:
    """Run inside an image, record it so that it can be a base.

    \b
    Example:
      lockgen catalogue record-image registry.example/train:7 --output /shared/images.toml
    """
    from lockgen.refresh.image import record_image
    from lockgen.scan.installed import active_prefix

    path = file or session.settings.user_catalogue
    stack = record_image(session, reference, prefix or active_prefix(), path)

    def summary() -> None:
        output.show_stack(stack)
        output.echo(f"Recorded {reference}, with {len(stack)} packages, in {path}")
        if file and file not in session.settings.catalogues:
            output.echo(f"To use it: export LOCKGEN_CATALOGUE={file.absolute()}")

    return Outcome(Report(stack=stack, data={"file": str(path)}), after=summary)


@command.command()
@click.option("--output", "file", type=click.Path(dir_okay=False, path_type=Path), help="Else the shipped index.")
@reporting
def exports(session: Session, file: Path | None) -> Outcome:
    """For maintainers: add new torch releases to the index of symbols.

    Each release costs a download of about a gigabyte.

    \b
    Example:
      lockgen catalogue exports
    """
    from lockgen.refresh.exports import refresh_exports
    from lockgen.scan.binary.export_index import SHIPPED

    path = file or SHIPPED
    added = [str(version) for version in refresh_exports(session, path)]
    text = f"Added torch {', '.join(added)} to {path}" if added else f"{path} has every release of torch."
    return Outcome(Report(data={"file": str(path), "added": added}), after=lambda: output.echo(text))
