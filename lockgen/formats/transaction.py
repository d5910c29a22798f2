"""Replace several files of one folder together."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from lockgen.model.errors import Undecided
from lockgen.model.problem import Code, Problem

Snapshot = Mapping[str, bytes | None]


def snapshot(folder: Path, *names: str) -> Snapshot:
    return {name: _content(folder / name) for name in names}


def replace_together(folder: Path, files: Mapping[str, str | None], read: Snapshot | None = None) -> None:
    """Write each text, or for None delete the file. Refuses if a file that they follow from is no longer as `read`.

    All are on disk under other names before the first is renamed, so a full disk changes nothing, and a kill leaves
    whole files only. Files that would not change are not touched.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _exclusive(folder):
            wanted = {name: None if text is None else text.encode() for name, text in files.items()}
            now = snapshot(folder, *wanted)
            # A link is written through only to content, which the caller has recognised: it may be a stranger's link.
            changes = {
                (folder / name).resolve() if content and now[name] else folder / name: content
                for name, content in wanted.items()
                if content != now[name]
            }
            try:
                for file, content in changes.items():
                    _stage(file, "new", content)
                    _stage(file, "old", _content(file))
                for name, content in (read or {}).items():
                    if _content(folder / name) not in (content, wanted.get(name, content)):
                        message = f"{folder / name} was changed while lockgen was working, so nothing was written"
                        raise Undecided(Problem.plain(Code.BUSY, message, fix="run the command again"))
                _swap(changes)
            finally:
                staged = [_aside(file, suffix) for file in changes for suffix in ("new", "old")]
                # Also those of a writer that was killed.
                for leftover in (*staged, *folder.glob(".*.lockgen-new"), *folder.glob(".*.lockgen-old")):
                    leftover.unlink(missing_ok=True)
    except OSError as error:
        message = f"cannot write in {folder}: {error.strerror}; its files are as they were"
        raise Undecided(Problem.plain(Code.CANNOT_WRITE, message, file=str(folder))) from None


def _swap(changes: Mapping[Path, bytes | None]) -> None:
    started: list[Path] = []
    try:
        for file in changes:
            started.append(file)
            _promote(file, "new")
    except BaseException:
        for file in reversed(started):
            with suppress(OSError):
                _promote(file, "old")
        raise


def _stage(file: Path, suffix: str, data: bytes | None) -> None:
    staged = _aside(file, suffix)
    staged.unlink(missing_ok=True)
    if data is None:
        return
    with staged.open("xb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    if file.exists():
        shutil.copymode(file, staged)


def _promote(file: Path, suffix: str) -> None:
    if _aside(file, suffix).exists():
        _aside(file, suffix).replace(file)
    else:
        file.unlink(missing_ok=True)


def _aside(file: Path, suffix: str) -> Path:
    return file.with_name(f".{file.name}.lockgen-{suffix}")


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
