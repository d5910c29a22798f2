"""Reads from a package's file names which torches or CUDAs it has a library for."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from lockgen.catalogue.rows import PicksRow
from lockgen.model.build import Build
from lockgen.model.errors import Unreachable
from lockgen.model.origin import FROM_DEFAULT_INDEX
from lockgen.model.picks import Picks
from lockgen.scan.binary.elf import is_shared_object
from lockgen.scan.binary.inspect import DAMAGE, open_wheel, readable_wheel
from lockgen.session import Session

_STORE = "file-names-1"


def with_picks(build: Build, row: PicksRow, paths: Iterable[str]) -> Build:
    """torch is spelt 2.2.1 in such a name, and CUDA 12.4 is spelt 124."""
    spelling = r"(\d+\.\d+)\.(\d+)" if row.by == "torch" else r"(\d+)(\d)"
    names = list(paths)

    def served(prefix: str, spelling: str) -> tuple[Version, ...]:
        found = (re.fullmatch(rf"(?:.*/)?{re.escape(prefix)}{spelling}\.so", path) for path in names)
        return tuple(sorted({Version(f"{match[1]}.{match[2]}") for match in found if match}))

    rocm = served(row.rocm_prefix, r"(1\d|\d)(\d+)") if row.rocm_prefix else None
    return replace(build, picks=Picks(row.by, served(row.prefix, spelling), row.variable, rocm))


def with_wheel_picks(session: Session, build: Build, folder: Path = Path()) -> Build:
    """Only the wheel's directory is read, and only for a package that the catalogue says picks."""
    row = session.catalogue.package(build.name, build.version)
    if not (row and row.picks and (artifact := readable_wheel(build))):
        return build
    store = session.store(_STORE)
    if (paths := store.get(artifact.sha256) if artifact.sha256 else None) is None:
        try:
            with open_wheel(session, build.name, artifact, folder) as wheel:
                paths = list(filter(is_shared_object, wheel.namelist()))
        except (Unreachable, *DAMAGE) as error:
            if isinstance(error, Unreachable) and artifact.origin == FROM_DEFAULT_INDEX:
                raise
            return build
        if artifact.sha256:
            store.put(artifact.sha256, paths)
    return with_picks(build, row.picks, paths)
