"""Rows for the wheels that a package attaches to its GitHub releases."""

from datetime import timedelta
from typing import Any
from urllib.parse import quote

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.labels import label_in, read_label
from lockgen.indexes.github import Asset

_BUILD_TIME = timedelta(days=3)


def release_wheel_rows(assets: list[Asset], repository: str, name: str, shipped: Catalogue) -> list[dict[str, Any]]:
    versions = {asset: version for asset in assets if (version := _wheel_version(asset, name))}
    # One name can lie under two tags; setup.py looks under the tag of its version.
    by_name = {asset.name: asset for asset in sorted(versions, key=lambda asset: asset.tag == f"v{versions[asset]}")}
    newest = shipped.package(name, max(versions.values(), default=None))
    newest_glibc = newest.releases.glibc if newest and newest.releases else None
    rows: dict[tuple[str, bool], dict[str, Any]] = {}
    for _, asset in sorted(by_name.items()):
        folder = f"https://github.com/{repository}/releases/download/{quote(asset.tag)}"
        if _is_recorded(asset, folder, name, shipped):
            continue
        # A wheel added to an old release is built on the runner of the newest one.
        is_late = asset.uploaded - asset.released > 10 * _BUILD_TIME and not read_label(label_in(asset.name)).image_tag
        is_new = shipped.wheels(name).named(asset.name) is None
        row: dict[str, Any] = {
            "package": name,
            "url": folder,
            "glibc": str(newest_glibc) if is_late and is_new and newest_glibc else None,
            "source": f"https://github.com/{repository}/releases/tag/{quote(asset.tag)}",
            "confidence": "read",
            "files": [],
        }
        file = {"name": asset.name, "sha256": asset.sha256, "size": asset.size, "published": asset.uploaded}
        rows.setdefault((folder, is_late and is_new), row)["files"].append(file)
    return list(rows.values())


def _wheel_version(asset: Asset, name: str) -> Version | None:
    """None for anything but a Linux wheel of this package whose name says which torch it is for."""
    try:
        wheel_name, version, _, _ = parse_wheel_filename(asset.name)
    except ValueError:
        return None
    labels = read_label(version.local or "")
    is_wanted = wheel_name == name and "linux" in asset.name and labels.cuda and (labels.torch or labels.image_tag)
    return Version(version.public) if is_wanted else None


def _is_recorded(asset: Asset, folder: str, name: str, shipped: Catalogue) -> bool:
    known = shipped.wheels(name).named(asset.name)
    if known is None or known.row.url != folder or asset.sha256 not in (None, known.file.sha256):
        return False
    return known.row.published is not None and abs(asset.uploaded - known.row.published) <= _BUILD_TIME
