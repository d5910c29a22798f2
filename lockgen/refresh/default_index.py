"""Rows from the metadata of the default index."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.labels import cuda_required, glibc_in, torch_pin
from lockgen.model.build import TORCH
from lockgen.model.errors import Unreachable
from lockgen.model.platform import Platform
from lockgen.model.source import IndexFile
from lockgen.refresh.writing import Rows
from lockgen.session import Session

_LINUX = [platform for platform in Platform if platform.is_linux]
_THREADS = 8


def default_index_rows(session: Session, shipped: Catalogue) -> Rows:
    files = session.source().files(TORCH)
    if not files:
        raise Unreachable("it lists no torch")
    catalogue = session.catalogue
    names = [name for name in catalogue.package_names if (row := catalogue.package(name)) and row.follows_torch]
    return {
        "torch": [row for platform in _LINUX for row in _torch_rows(session, files, platform, shipped)],
        "package": [row for name in names for row in _pin_rows(session, name, shipped)],
    }


def _torch_rows(
    session: Session, files: list[IndexFile], platform: Platform, shipped: Catalogue
) -> Iterator[dict[str, Any]]:
    known = {version for version, row_platform in shipped.torches.releases if row_platform == platform}
    wheels = [wheel for wheel in _one_per_release(files, platform) if min(known) < wheel.version not in known]
    for wheel, requires in _with_requirements(session, wheels):
        cuda, glibc = cuda_required(requires, platform), glibc_in(wheel.filename)
        uploads = [file.uploaded for file in files if file.version == wheel.version and file.uploaded]
        yield {
            "version": str(wheel.version),
            "platform": platform,
            "released": min(uploads, default=None),
            "cuda": cuda and str(cuda),
            "glibc": glibc and str(glibc),
            "from_metadata": True,
            "source": f"the default index: the metadata of {wheel.filename}",
            "confidence": "derived",
        }


def _pin_rows(session: Session, name: str, shipped: Catalogue) -> Iterator[dict[str, Any]]:
    def is_known(version: Version) -> bool:
        row = shipped.package(name, version)
        return row is not None and (row.torch is not None or not row.links_torch)

    wheels = _one_per_release(session.source().files(name), Platform.LINUX_64)
    oldest = min((wheel.version for wheel in wheels if is_known(wheel.version)), default=Version("0"))
    new = [wheel for wheel in wheels if wheel.version > oldest and not is_known(wheel.version)]
    for wheel, requires in _with_requirements(session, new):
        if pin := torch_pin(requires):
            yield {
                "name": name,
                "versions": f"=={wheel.version}",
                "torch": pin.public,
                "source": f"the default index: the metadata of {wheel.filename}",
                "confidence": "read",
            }


def platform_of(file: IndexFile) -> Platform | None:
    """None for another system."""
    return next((each for each in _LINUX if re.search(rf"linux\w*_{each.arch}\.whl$", file.filename)), None)


def _one_per_release(files: Iterable[IndexFile], platform: Platform) -> list[IndexFile]:
    wheels = {
        file.version: file
        for file in sorted(files, key=lambda file: (file.version, file.filename))
        if platform_of(file) == platform
        if not (file.version.is_prerelease or file.version.local or file.yanked)
    }
    return list(wheels.values())


def _with_requirements(session: Session, wheels: list[IndexFile]) -> list[tuple[IndexFile, tuple[str, ...]]]:
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(lambda wheel: (wheel, session.source(wheel.index).metadata(wheel).requires), wheels))
