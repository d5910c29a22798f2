"""Wheels that hold nothing but metadata, so that uv can resolve around a package that it cannot fetch."""

import zipfile
from pathlib import Path

from lockgen.model.markers import parse_requirement, without_marker
from lockgen.model.metadata import Metadata


def plain_requirements(requires: tuple[str, ...]) -> list[str]:
    """Without URLs, which uv would go and fetch, and without malformed lines."""
    parsed = filter(None, map(parse_requirement, requires))
    return [without_marker(each) + (f"; {each.marker}" if each.marker else "") for each in parsed]


def write_stub_wheel(folder: Path, metadata: Metadata) -> Path:
    stem = f"{metadata.name.replace('-', '_')}-{metadata.version}"
    fields = [
        "Metadata-Version: 2.1",
        f"Name: {metadata.name}",
        f"Version: {metadata.version}",
        *(f"Provides-Extra: {extra}" for extra in metadata.extras),
        *(f"Requires-Dist: {line}" for line in plain_requirements(metadata.requires)),
    ]
    folder.mkdir(exist_ok=True)
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(fields) + "\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path
