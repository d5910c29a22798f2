"""Makes the index of what each torch release exports."""

import os
import zlib
from collections import defaultdict
from lzma import LZMAError
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from packaging.version import Version

from lockgen.model.build import TORCH
from lockgen.model.errors import BadInput, Undecided, Unreachable
from lockgen.model.problem import Code, Problem
from lockgen.model.source import IndexFile
from lockgen.runtime.files import write_atomically
from lockgen.scan.binary.elf import MalformedElf
from lockgen.scan.binary.export_index import ExportIndex, render_index
from lockgen.scan.binary.exports import exports_of_wheel
from lockgen.session import Session

_OLDEST = Version("1.13")


def refresh_exports(session: Session, path: Path) -> list[Version]:
    """Add the releases that the index at `path` lacks, and return them. Each wheel is streamed, and none is kept."""
    releases, masks = _present(path)
    wheels = _wheels(session)
    if not wheels:
        raise Unreachable("the index lists no x86_64 wheel of torch", package=TORCH)
    added = sorted(wheels.keys() - set(releases))
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if added and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise BadInput(f"cannot write in {folder}", fix="--output FILE", file=path)
    for release in added:
        for name in _exports(session, wheels[release]):
            masks[name] |= 1 << len(releases)
        releases.append(release)
        # After every wheel, so that an interrupted run goes on where it stopped.
        write_atomically(path, render_index(releases, masks))
    return added


def _present(path: Path) -> tuple[list[Version], dict[str, int]]:
    try:
        index = ExportIndex(path) if path.exists() else None
        return index.releases if index else [], defaultdict(int, index.masks() if index else ())
    except (BadZipFile, LZMAError, KeyError, TypeError, ValueError):
        raise BadInput("this is not an index of torch's symbols", fix="give --output a new file", file=path) from None


def _exports(session: Session, file: IndexFile) -> frozenset[str]:
    with session.progress.task(f"Reading {file.filename}"), session.http.open_ranged(file.url, file.size) as stream:
        try:
            return exports_of_wheel(ZipFile(stream))
        except (BadZipFile, zlib.error, EOFError, MalformedElf) as error:
            raise Undecided(Problem.plain(Code.UNREADABLE, f"cannot read {file.filename}: {error}")) from error


def _wheels(session: Session) -> dict[Version, IndexFile]:
    """One for each release: its libraries export the same for every Python."""
    files = [
        file
        for file in session.source().files(TORCH)
        if file.version >= _OLDEST and not file.version.is_prerelease and not file.version.local
        if any("linux" in tag.platform and tag.platform.endswith("x86_64") for tag in file.tags)
    ]
    return {file.version: file for file in sorted(files, key=lambda file: ("-cp311-" in file.filename, file.filename))}
