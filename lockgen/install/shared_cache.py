"""Installing from a cache that this user can read and not write, as a cluster's shared one often is.

uv locks and writes even to read, so it then has a private cache. lockgen's other caches are read where they lie.
"""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from lockgen.session import Session


def lend_wheels(session: Session, names: Iterable[str]) -> list[str]:
    """Shows uv the shared cache's unpacked wheels of these packages, and returns the options to install them with."""
    shared, private = session.settings.cache_dir / "uv", session.writable_cache("uv")
    if shared == private:
        return []
    notice = f"The cache in {shared.parent} is read-only: what it lacks is fetched for this run alone"
    session.once("read-only cache", partial(session.progress.say, notice))
    for name in names:
        # Only once: a wheel that turns out to be damaged is dropped from the private cache, and must not come back.
        session.once(f"lent {name}", partial(_lend, name, shared, private))
    # A hard link to a symbolic link would leave the environment pointing into the cache.
    return ["--link-mode", "copy"]


def _lend(name: str, shared: Path, private: Path) -> None:
    for folder in (*shared.glob(f"wheels-v*/pypi/{name}"), *shared.glob(f"wheels-v*/index/*/{name}")):
        for record in folder.glob("*.http"):
            # What cannot be read is downloaded.
            with suppress(OSError):
                archive = record.with_suffix("").resolve(strict=True)
                copy = private / archive.parent.name / archive.name
                if not copy.exists():
                    _link_tree(archive, copy)
                (private / folder.relative_to(shared)).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(record, private / record.relative_to(shared))


def _link_tree(source: Path, copy: Path) -> None:
    """File by file, since uv does not follow a link to a folder."""
    copy.mkdir(parents=True)
    for entry in os.scandir(source):
        if entry.is_dir():
            _link_tree(Path(entry.path), copy / entry.name)
        else:
            os.symlink(entry.path, copy / entry.name)
