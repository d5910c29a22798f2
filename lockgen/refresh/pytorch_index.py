"""Rows from the PyTorch index: which variants each torch has, and their files."""

import re
from collections.abc import Iterator
from typing import Any

from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.labels import glibc_in, minor_of
from lockgen.indexes.variants import listed_variants
from lockgen.model.build import TORCH
from lockgen.model.errors import Unreachable
from lockgen.model.origin import PYTORCH_INDEX_URL, pytorch_index
from lockgen.model.source import IndexFile
from lockgen.refresh.default_index import platform_of
from lockgen.refresh.writing import Rows
from lockgen.session import Session


def pytorch_index_rows(session: Session, shipped: Catalogue) -> Rows:
    oldest = min(row.torch for row in shipped.torches.variants.values())
    listed = {variant: _linux_wheels(session, variant, oldest) for variant in _variant_names(session, shipped)}
    if not any(listed.values()):
        raise Unreachable("it lists no torch")
    rows: Rows = {"variant": [], "wheel": []}
    for variant, files in listed.items():
        source = f"{PYTORCH_INDEX_URL}/{variant}/{TORCH}/"
        rows["variant"] += [{**row, "source": source} for row in _variant_rows(variant, files, shipped)]
        new = [
            {"name": file.filename, "sha256": file.sha256, "published": file.uploaded}
            for file in files
            if not ((known := shipped.wheels(TORCH).named(file.filename)) and file.sha256 in (None, known.file.sha256))
        ]
        if new:
            rows["wheel"].append(
                {"package": TORCH, "variant": variant, "source": source, "confidence": "read", "files": new}
            )
    return rows


def _variant_names(session: Session, shipped: Catalogue) -> list[str]:
    return sorted({*(row.name for row in shipped.torches.variants.values()), *listed_variants(session)})


def _linux_wheels(session: Session, variant: str, oldest: Version) -> list[IndexFile]:
    """Without the label, a file could be of any variant."""
    return [
        file
        for file in sorted(session.source(pytorch_index(variant)).files(TORCH), key=lambda file: file.filename)
        if file.version >= oldest and file.version.local == variant and not file.version.is_prerelease
        if platform_of(file) and not re.search(r"-cp\d+t-", file.filename)
    ]


def _variant_rows(variant: str, files: list[IndexFile], shipped: Catalogue) -> Iterator[dict[str, Any]]:
    latest = {(minor_of(file.version), platform): file for file in files if (platform := platform_of(file))}
    for (minor, platform), file in latest.items():
        row: dict[str, Any] = {"torch": str(minor), "name": variant, "platform": platform, "confirmed": True}
        known = shipped.torches.variants.get((minor.release, variant, platform))
        if known is None:
            glibc = glibc_in(file.filename)
            yield row | {"glibc": glibc and str(glibc), "from_metadata": True, "confidence": "derived"}
        elif not known.confirmed:
            yield row
