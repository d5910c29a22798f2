"""One installed Python package. Each of its metadata files is read only when it is asked for."""

import base64
import csv
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from installer.records import InvalidRecordEntry, parse_record_file
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.model.machine import Site
from lockgen.model.versions import version_or_none

BUILD_RECORD = "lockgen-build.json"
METADATA_FOLDER = re.compile(r"(\w[\w.-]*?)(?:-(\d[^-]*)(?:-py[\d.]+)?)?\.(?:dist-info|egg-info|egg-link)")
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


def distribution_name(metadata_folder: str) -> str | None:
    return canonicalize_name(match[1]) if (match := METADATA_FOLDER.fullmatch(metadata_folder)) else None


@dataclass(frozen=True)
class Distribution:
    info: Path
    """Its dist-info or egg-info."""
    site: Site = "own"

    @cached_property
    def name(self) -> str:
        """Normalised. Only the name of a dist-info folder is sure to give it."""
        stated = [] if self.info.suffix == ".dist-info" else self._field("Name")
        return canonicalize_name(stated[0]) if stated else distribution_name(self.info.name) or ""

    @property
    def folder_version(self) -> str:
        """Known even where the metadata is damaged. Empty if the folder's name has none."""
        return (match[2] or "") if (match := METADATA_FOLDER.fullmatch(self.info.name)) else ""

    @property
    def is_readable(self) -> bool:
        return bool(self._field("Name") and any(map(version_or_none, self._field("Version")[:1])))

    @cached_property
    def version(self) -> Version:
        """Only of one that is readable."""
        return Version(self._field("Version")[0])

    @cached_property
    def requires(self) -> tuple[str, ...]:
        return tuple(self._field("Requires-Dist") or _egg_requirements(self.read("requires.txt")))

    @cached_property
    def _headers(self) -> str:
        return (self.read("METADATA") or self.read("PKG-INFO") or text_or_empty(self.info)).partition("\n\n")[0]

    def _field(self, name: str) -> list[str]:
        """The e-mail parser is too slow for a whole environment."""
        return [value.strip() for value in re.findall(rf"^{name}:(.*)", self._headers, re.MULTILINE | re.IGNORECASE)]

    @property
    def root(self) -> Path:
        """Where the paths of RECORD start."""
        return self.info.parent

    @property
    def installer(self) -> str | None:
        return self.read("INSTALLER").strip() or None

    @property
    def tags(self) -> list[str]:
        """Of the wheel that it came from."""
        return re.findall(r"^Tag: *(\S+)", self.read("WHEEL"), re.MULTILINE)

    @property
    def direct_url(self) -> dict[str, Any]:
        """PEP 610's record; empty for what came from an index."""
        with suppress(ValueError):
            if isinstance(record := json.loads(self.read("direct_url.json")), dict):
                return record
        return {}

    @property
    def is_editable(self) -> bool:
        folder = self.direct_url.get("dir_info")
        return isinstance(folder, dict) and bool(folder.get("editable"))

    def read(self, name: str) -> str:
        """One of its metadata files; empty if there is none."""
        return text_or_empty(self.info / name)

    @cached_property
    def rows(self) -> list[str]:
        """The lines of RECORD."""
        try:
            return (self.info / "RECORD").read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
        except OSError:
            return []

    @property
    def fingerprint(self) -> str:
        """The same for the same wheel, whichever tool installed it. Environments store it, so it must not change."""
        own = sorted(row for row in self.rows if ",sha256=" in row and not _INSTALLER_ROW.match(row))
        return hashlib.sha256("\n".join(own).encode(errors="surrogateescape")).hexdigest()

    def record(self, containing: str = "") -> Iterator[tuple[str, str, str]]:
        """Path, hash and size, without the damaged rows. `containing` saves parsing every row."""
        rows = (row.replace("\0", "") for row in self.rows if containing in row)
        while True:
            with suppress(InvalidRecordEntry, csv.Error):
                yield from parse_record_file(rows)
                return

    def files(self) -> Iterator[Listed]:
        """For a package in PREFIX/lib/pythonX.Y/site-packages."""
        site = "/".join(self.root.parts[-3:])
        for name, digest, size in self.record():
            if not name.endswith((".pyc", "/")):
                path = os.path.normpath(f"{site}/{name}") if name.startswith(".") else f"{site}/{name}"
                yield Listed(
                    path, digest[7:] if digest[:7] == "sha256=" else "", int(size) if size.isdecimal() else None
                )

    def paths(self, containing: str = "") -> dict[str, Path]:
        """From RECORD or, for an editable install or an installer that keeps none, from its top-level packages."""
        if self.is_editable:
            project = Path(unquote(urlsplit(str(self.direct_url.get("url"))).path))
            roots = [project, project / "src"]
        elif (self.info / "RECORD").exists():
            return {path: self.root / path for path, _, _ in self.record(containing) if containing in path}
        else:
            roots = [self.root]
        tops = [
            top for top in self.read("top_level.txt").split() or [self.name.replace("-", "_")] if top.isidentifier()
        ]
        return {
            str(path.relative_to(root)): path
            for root in roots
            for top in tops
            for path in sorted([*root.glob(f"{top}.*"), *root.glob(f"{top}/**/*")])
            if containing in path.name and path.is_file()
        }

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def text_or_empty(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def _egg_requirements(text: str) -> Iterator[str]:
    marker = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, condition = line.strip("[]").partition(":")
            marker = " and ".join(filter(None, [condition and f"({condition})", extra and f'extra == "{extra}"']))
        else:
            yield f"{line}; {marker}" if marker else line
