"""lockgen cache"""

from typing import Any

import click
from packaging.utils import canonicalize_name

from lockgen.cli import output
from lockgen.cli.options import Outcome, reporting
from lockgen.install.build import upkeep
from lockgen.install.build.cache import CachedBuild, cached_builds
from lockgen.model.errors import BadInput
from lockgen.model.report import Report
from lockgen.session import Session


@click.group("cache")
def command() -> None:
    """List or clear what lockgen has built and downloaded.

    \b
    Example:
      lockgen cache list
      lockgen cache clear flash-attn
    """


@command.command("list")
@reporting
def list_builds(session: Session) -> Outcome:
    """List the built wheels, and what each was built for."""
    builds = [_row(build) for build in cached_builds(session)]
    unfinished = [
        {"name": upkeep.package_of(folder), "path": str(folder), "size": upkeep.disk_use(folder)}
        for folder in upkeep.unfinished_builds(session)
    ]
    downloads = upkeep.disk_use(*upkeep.downloads(session))

    def show() -> None:
        if builds:
            header = ("package", "version", "torch", "python", "gpus", "toolchain", "disabled", "size")
            output.show_table(header, map(_cells, builds))
        else:
            output.echo("No built wheels.")
        for each in unfinished:
            output.echo(f"Unfinished: {each['name']}, {_size(each['size'])} in {each['path']}")
        output.echo(f"Downloads: {_size(downloads)} in {session.settings.cache_dir}")

    return Outcome(Report(data={"builds": builds, "unfinished": unfinished, "download_bytes": downloads}), show)


@command.command("clear")
@click.argument("packages", nargs=-1, metavar="[PKG]...")
@click.option("--keep-builds", is_flag=True, help="Remove only what can be downloaded again.")
@reporting
def clear(session: Session, packages: tuple[str, ...], keep_builds: bool) -> Outcome:
    """Remove the builds of some packages or, with none named, the whole cache. Environments keep working."""
    if packages and keep_builds:
        raise BadInput("--keep-builds cannot go with package names, which remove builds only")
    removed = upkeep.clear_cache(session, {canonicalize_name(name) for name in packages}, keep_builds=keep_builds)
    return Outcome(Report(data={"removed_bytes": removed}), lambda: output.echo(f"Removed {_size(removed)}."))


@command.command("dir")
@reporting
def folder(session: Session) -> Outcome:
    """Print the cache's folder. LOCKGEN_CACHE_DIR moves it."""
    path = str(session.settings.cache_dir)
    return Outcome(Report(data={"path": path}), lambda: output.echo(path))


def _row(build: CachedBuild) -> dict[str, Any]:
    keys = ("name", "version", "torch", "python", "gpus", "toolchain", "disabled", "sha256")
    return {key: getattr(build, key) for key in keys} | {
        "path": str(build.wheel),
        "size": upkeep.disk_use(build.folder),
    }


def _cells(row: dict[str, Any]) -> list[str]:
    gpus = ",".join(f"sm_{arch}" for arch in row["gpus"])
    cells = [row["name"], row["version"], row["torch"], row["python"], gpus, row["toolchain"]]
    return [cell or "-" for cell in (*cells, ",".join(row["disabled"]), _size(row["size"]))]


def _size(count: Any) -> str:
    from rich.filesize import decimal

    return decimal(count)
