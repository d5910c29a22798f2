"""Makes the index of what each torch release exports."""

from collections import defaultdict
from pathlib import Path
from zipfile import ZipFile

from packaging.version import Version

from lockgen.model.build import TORCH
from lockgen.model.errors import Unreachable
from lockgen.model.source import IndexFile
from lockgen.runtime.files import write_atomically
from lockgen.scan.binary.export_index import ExportIndex, render_index
from lockgen.scan.binary.torch_exports import exports_of_wheel
from lockgen.session import Session

_OLDEST = Version("1.13")


def refresh_exports(session: Session, path: Path) -> list[Version]:
    """Add the releases that the index at `path` lacks, and return them. Each wheel is streamed, and none is kept."""
    wheels = _wheels(session)
    if not wheels:
        raise Unreachable("the index lists no x86_64 wheel of torch", package=TORCH)
    present = ExportIndex(path) if path.exists() else None
    releases = list(present.releases) if present else []
    masks = defaultdict(int, present.masks() if present else ())
    added = sorted(wheels.keys() - set(releases))
    for release in added:
        file = wheels[release]
        with session.progress.task(f"Reading {file.filename}"), session.http.open_ranged(file.url, file.size) as stream:
            for name in exports_of_wheel(ZipFile(stream)):
                masks[name] |= 1 << len(releases)
        releases.append(release)
        # After every wheel, so that an interrupted run goes on where it stopped.
        write_atomically(path, render_index(releases, masks))
    return added


def _wheels(session: Session) -> dict[Version, IndexFile]:
    """One for each release: its libraries export the same for every Python."""
    files = [
        file
        for file in session.source().files(TORCH)
        if file.version >= _OLDEST and not file.version.is_prerelease and not file.version.local
        if any("linux" in tag.platform and tag.platform.endswith("x86_64") for tag in file.tags)
    ]
    return {file.version: file for file in sorted(files, key=lambda file: ("-cp311-" in file.filename, file.filename))}
