"""Installing from a cache that this user can read and not write, as a cluster's shared one often is."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from lockgen.sources.session import Session

# Entries that are complete once they exist, and large: uv's unpacked wheels, downloads and conda's archives.
_LINKED = re.compile(r"uv/archive-v\d+/[^/]+|files/[^/]+/[^/]+|conda/archives/[^/]+/[^/]+|.*\.whl")
_LEFT = re.compile(r"stages|conda/(?!archives)[^/]+|uv/(?!archive-|wheels-)[^/]+|listings|.*\.lock")


def with_writable_cache(session: Session) -> Session:
    """uv and rattler lock and write even to read, so they get a private cache that refers to the shared one."""
    shared = session.settings.cache_dir
    parts = [folder for folder in (shared, shared / "uv", shared / "conda") if folder.exists()]
    if all(os.access(folder, os.W_OK) for folder in parts):
        return session
    session.progress.say(f"The cache in {shared} is read-only: what it lacks is fetched for this run alone")
    private = session.scratch / "private-cache"
    _refer(shared, private, "")
    return Session(replace(session.settings, cache_dir=private), session.progress)


def _refer(source: Path, copy: Path, within: str) -> None:
    copy.mkdir(exist_ok=True)
    for entry in os.scandir(source):
        path = within + entry.name
        if _LEFT.fullmatch(path) or not os.access(entry, os.R_OK):
            continue
        if _LINKED.fullmatch(path):
            (copy / entry.name).symlink_to(entry.path)
        elif entry.is_symlink() and within:
            (copy / entry.name).symlink_to(os.readlink(entry))
        elif entry.is_dir():
            _refer(Path(entry.path), copy / entry.name, f"{path}/")
        else:
            shutil.copyfile(entry, copy / entry.name)
