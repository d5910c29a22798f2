"""The packages that conda's records say are in a prefix."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lockgen.scan.distribution import Listed

_CONDA_METADATA = re.compile(r"lib/python[^/]+/site-packages/([^/]+\.(?:dist|egg)-info)(?:/METADATA|/PKG-INFO)?")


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
