"""Takes Python packages out of a prefix, in a way that can be finished after a kill."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from lockgen.install.state import OWN_FOLDER
from lockgen.runtime.files import write_atomically
from lockgen.scan.distribution import Distribution
from lockgen.session import Session

_JOURNAL = f"{OWN_FOLDER}/removing"


def uninstall(session: Session, prefix: Path, packages: Collection[Distribution]) -> None:
    if not packages:
        return
    # uv may delete a RECORD before the files that it lists.
    paths = [file.path for package in packages for file in package.files()]
    write_atomically(prefix / _JOURNAL, os.fsencode("\n".join(paths)))
    for package in packages:
        # uv stops at metadata that lists no files, and at what a killed installer has left half-written.
        bare_egg = package.info.suffix == ".egg-info" and not (package.info / "top_level.txt").exists()
        if bare_egg or (package.info.suffix == ".dist-info" and not package.rows):
            _delete(package.info)
        elif package.info.is_dir():
            for file in (package.info / "direct_url.json", *package.info.glob("uv_*.json")):
                file.unlink(missing_ok=True)
    if names := sorted({package.name for package in packages if package.info.exists()}):
        session.uv.run(["pip", "uninstall", "--python", prefix / "bin" / "python", "--", *names], check=False)
    # uv cannot help where Python is what is broken.
    if left := [package.info for package in packages if package.info.exists()]:
        finish_removal(prefix)
        for info in left:
            _delete(info)
    (prefix / _JOURNAL).unlink(missing_ok=True)


def finish_removal(prefix: Path) -> None:
    journal, root = prefix / _JOURNAL, prefix.resolve()
    if not journal.exists():
        return
    files = [prefix / path for path in os.fsdecode(journal.read_bytes()).splitlines()]
    folders = {folder for folder in {file.parent for file in files} if folder.resolve().is_relative_to(root)}
    for file in files:
        if file.parent in folders and not file.is_dir():
            file.unlink(missing_ok=True)
    # An empty folder would still import, as a namespace package.
    emptied = {
        each
        for folder in folders
        for each in (folder, *folder.parents)
        if "site-packages" in each.parts[len(prefix.parts) : -1]
    }
    for folder in sorted(emptied, reverse=True):
        with suppress(OSError):
            if set(os.listdir(folder)) <= {"__pycache__"}:
                shutil.rmtree(folder)
    journal.unlink()


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
