"""What the cache holds, and clearing it."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from lockgen.install.build.cache import BUILDS, UNFINISHED
from lockgen.install.build.wheels import lock_file_of
from lockgen.model.errors import BadInput, Undecided, did_you_mean
from lockgen.model.problem import Code, Problem
from lockgen.runtime.runtime import OWN_MARK
from lockgen.session import Session

_HEX = "[0-9a-f]"
_ANSWERS = (
    "addresses",  # "urls", as the first release named it
    "binaries-[0-9]",
    "build-needs",
    "build-needs-[0-9]",
    "conda/answers",
    "contents-[0-9]",
    "file-names-[0-9]",
    "head-starts",
    "imports",
    "interpreters",
    "listings",
    "lock-contents-[0-9]",
    "locked-files-[0-9]",
    "locks-written",
    "metadata",
    "releases",
    "replay-recipes-[0-9]",
    "replays-[0-9]",
    "sdists-met",
    "trials-[0-9]",
    "urls",
)
_UV_BUCKETS = ("archive", "builds", "flat-index", "git", "interpreter", "sdists", "simple", "wheels")
DOWNLOADS = {
    **dict.fromkeys(_ANSWERS, (f"{_HEX * 32}.json",)),
    **dict.fromkeys(("files", "descriptions"), (_HEX * 64,)),
    **dict.fromkeys(("git", "no-backends", "stages", "conda/prefixes"), (_HEX * 16,)),
    "conda/archives/*": ("*-*-*.conda", "*-*-*.tar.bz2"),
    "conda/pythons": ("linux-*-3*", "osx-*-3*", "osx-*-3*"),
    "conda/repodata": (f"{_HEX * 16}-linux-*", f"{_HEX * 16}-osx-*"),
    "conda/unpacked": ("*-[0-9]*-*", ".cache"),
    "uv": (OWN_MARK, *(f"{bucket}-v{digits}" for bucket in _UV_BUCKETS for digits in ("[0-9]", "[0-9][0-9]"))),
}
"""The names that lockgen gives, by folder. Nothing else is removed: any of these folders may be the user's too."""


def unfinished_builds(session: Session) -> list[Path]:
    return _entries(session, UNFINISHED)


def package_of(entry: Path) -> str:
    return entry.name.rpartition("-")[0]


def downloads(session: Session) -> list[Path]:
    """With their lock files, and the drafts that a killed run has left."""
    root = session.settings.cache_dir
    # In a shared folder such as ~/.cache, `uv` may be uv's own cache. The first release left no mark.
    owns_uv = root.name == "lockgen" or (root / "uv" / OWN_MARK).exists()
    entries = [(folder, name) for folder, names in DOWNLOADS.items() for name in names if owns_uv or folder != "uv"]
    patterns = [f"{folder}/{form}" for folder, name in entries for form in (name, f"{name}.lock", f".{name}.*")]
    return sorted({entry for pattern in patterns for entry in root.glob(pattern)})


def disk_use(*folders: Path) -> int:
    """Bytes, counting a file with several names once."""
    return sum({(found.st_dev, found.st_ino): found.st_size for found in _stats(folders)}.values())


def clear_cache(session: Session, names: Collection[str], *, keep_builds: bool) -> int:
    """Remove the builds of `names` or, with none, everything. Returns the bytes removed."""
    from filelock import FileLock, Timeout

    unfinished = unfinished_builds(session)
    builds = [] if keep_builds else [*_entries(session, BUILDS), *unfinished]
    known = set(map(package_of, builds))
    for name in sorted(set(names) - known):
        raise BadInput(f"the cache holds no build of {name}", fix=did_you_mean(name, known) or "lockgen cache list")
    doomed = [entry for entry in builds if package_of(entry) in names] if names else builds + downloads(session)
    with ExitStack() as held:
        for workspace in unfinished:
            if not names or workspace in doomed:
                try:
                    held.enter_context(FileLock(lock_file_of(workspace), timeout=0))
                except Timeout:
                    message = f"{package_of(workspace)} is being built, so nothing was removed"
                    fix = "stop that build, or let it finish"
                    raise Undecided(Problem.plain(Code.BUSY, message, fix=fix)) from None
        size = disk_use(*doomed)
        for entry in doomed:
            _remove(entry)
    root = session.settings.cache_dir
    for parent in sorted({up for entry in doomed for up in entry.parents if root in up.parents}, reverse=True):
        with suppress(OSError):
            if set(os.listdir(parent)) in (set(), {"CACHEDIR.TAG", ".gitignore", ".lock"}):  # uv's markers
                shutil.rmtree(parent)
    return size


def _remove(folder: Path) -> None:
    if folder.is_symlink() or not folder.is_dir():
        folder.unlink(missing_ok=True)
        return
    # Renamed first, so that an interruption leaves nothing that looks whole.
    leaving = folder.with_name(f".{folder.name}.leaving")
    shutil.rmtree(leaving, ignore_errors=True)
    shutil.rmtree(folder.rename(leaving))


def _entries(session: Session, kind: str) -> list[Path]:
    return sorted(entry for entry in session.settings.cache_dir.glob(f"{kind}/[!.]*-{_HEX * 16}"))


def _stats(folders: Collection[Path]) -> Iterator[os.stat_result]:
    for top in folders:
        if top.is_file():
            yield top.lstat()
        for folder, _, names in os.walk(top):
            for name in names:
                with suppress(FileNotFoundError):
                    yield os.lstat(os.path.join(folder, name))
