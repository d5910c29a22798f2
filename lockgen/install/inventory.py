"""What the installers' own records say is in a prefix, read fast enough to do on every `create`."""

import base64
import csv
import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from lockgen.runtime.files import write_atomically

_METADATA = re.compile(r"(\w[\w.-]*?)(?:-(\d[^-]*)(?:-py[\d.]+)?)?\.(?:dist-info|egg-info|egg-link)")
_CONDA_METADATA = re.compile(r"lib/python[^/]+/site-packages/([^/]+\.(?:dist|egg)-info)(?:/METADATA|/PKG-INFO)?")
_INSTALLER_ROW = re.compile(r"\.\./|[^/]*\.dist-info/(INSTALLER|REQUESTED|RECORD|direct_url\.json|uv_\w+\.json),")


class Listed(NamedTuple):
    """A file as its package lists it."""

    path: str
    """From the prefix."""
    digest: str
    """sha256, in hex or in RECORD's base64; empty where none is listed."""
    size: int | None


def record_digest(sha256: bytes) -> str:
    return base64.urlsafe_b64encode(sha256).decode().rstrip("=")


@dataclass(frozen=True)
class PipPackage:
    name: str
    version: str
    prefix: Path
    info: Path

    @cached_property
    def rows(self) -> list[str]:
        try:
            return (self.info / "RECORD").read_text(encoding="utf-8", errors="surrogateescape").splitlines()
        except OSError:
            return []

    @property
    def fingerprint(self) -> str:
        """The same for the same wheel, whichever tool installed it; different for any other build."""
        own = sorted(row for row in self.rows if ",sha256=" in row and not _INSTALLER_ROW.match(row))
        return hashlib.sha256("\n".join(own).encode(errors="surrogateescape")).hexdigest()

    def files(self) -> Iterator[Listed]:
        site = str(self.info.parent.relative_to(self.prefix))
        for row in csv.reader(row.replace("\0", "") for row in self.rows):
            if len(row) == 3 and not row[0].endswith((".pyc", "/")):
                path = os.path.normpath(f"{site}/{row[0]}") if row[0].startswith(".") else f"{site}/{row[0]}"
                digest = row[1][7:] if row[1].startswith("sha256=") else ""
                yield Listed(path, digest, int(row[2]) if row[2].isdecimal() else None)

    def add_file(self, name: str, text: str) -> None:
        """Listed in RECORD, so that any installer removes it with the package."""
        write_atomically(self.info / name, text)
        path, content = f"{self.info.name}/{name}", text.encode()
        rows = [row for row in self.rows if not row.startswith(f"{path},")]
        rows.append(f"{path},sha256={record_digest(hashlib.sha256(content).digest())},{len(content)}")
        write_atomically(self.info / "RECORD", "\n".join(rows) + "\n")
        self.rows[:] = rows


@dataclass(frozen=True)
class CondaRecord:
    name: str
    version: str
    build: str
    sha256: str | None
    files: tuple[Listed, ...]

    @cached_property
    def python_metadata(self) -> set[str]:
        """The dist-info and egg-info folders that it put in site-packages."""
        matches = (_CONDA_METADATA.fullmatch(file.path) for file in self.files if "-info" in file.path)
        return {match[1] for match in matches if match}


def distribution_name(metadata_folder: str) -> str | None:
    return canonicalize_name(match[1]) if (match := _METADATA.fullmatch(metadata_folder)) else None


def site_folders(prefix: Path) -> list[Path]:
    """More than one only while Python is being changed."""
    return sorted(site for site in prefix.glob("lib/python3*/site-packages") if not site.parent.is_symlink())


def pip_packages(prefix: Path) -> list[PipPackage]:
    found = []
    for site in site_folders(prefix):
        for entry in sorted(os.listdir(site)):
            if match := _METADATA.fullmatch(entry):
                found.append(PipPackage(canonicalize_name(match[1]), match[2] or "", prefix, site / entry))
    return found


def conda_records(prefix: Path, within: str = "") -> dict[str, CondaRecord]:
    """Of the conda prefix at `within` the prefix. A record that cannot be read counts as none."""
    records = {}
    lead = f"{within}/" if within else ""
    for file in (prefix / within).glob("conda-meta/*.json"):
        try:
            table = json.loads(file.read_bytes())
            files = tuple(
                # A link's target is another package's to vouch for, and a patched file's listed size is not its own.
                Listed(lead + entry["_path"], "", None)
                if entry.get("path_type") in ("softlink", "directory")
                else Listed(
                    lead + entry["_path"],
                    entry.get("sha256_in_prefix") or entry.get("sha256") or "",
                    None if "prefix_placeholder" in entry else entry.get("size_in_bytes"),
                )
                for entry in table.get("paths_data", {}).get("paths", ())
                if not entry["_path"].endswith(".pyc")
            )
            name = table["name"]
            records[name] = CondaRecord(name, table["version"], table["build"], table.get("sha256"), files)
        except (ValueError, KeyError, TypeError, AttributeError):
            continue
    return records
