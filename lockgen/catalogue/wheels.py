"""The lists of wheels that lie outside the default index."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote

from packaging.version import Version

from lockgen.catalogue.labels import label_in, read_label
from lockgen.catalogue.rows import WheelFile, WheelRow
from lockgen.catalogue.store import Store, WrittenRow, merged
from lockgen.model.build import Artifact
from lockgen.model.origin import FromIndex, Url, pytorch_index
from lockgen.model.target import Target
from lockgen.tables.document import Document
from lockgen.tables.schema import FieldError, structure


@dataclass(frozen=True)
class ListedWheel:
    row: WheelRow
    """What it shares with others; `files` is empty."""
    file: WheelFile

    @cached_property
    def version(self) -> Version:
        return Version(self.file.name.split("-")[1].partition("+")[0])

    @property
    def artifact(self) -> Artifact:
        file = self.file
        url, variant = self.row.url, self.row.variant or ""
        origin = Url(wheel_url(url, file.name)) if url else FromIndex(pytorch_index(variant))
        return Artifact(origin, file.name, file.sha256, file.size)

    def existed_at(self, when: datetime | None) -> bool:
        published = self.file.published or self.row.published
        return when is None or published is None or published <= when


def wheel_url(folder: str, filename: str) -> str:
    return f"{folder.rstrip('/')}/{quote(filename)}"


class WheelList:
    """One package's. There can be thousands, so only those that are asked for become objects."""

    def __init__(self, store: Store, package: str) -> None:
        self._entries = store.wheel_entries(package)
        self._rows: dict[tuple[WrittenRow, ...], WheelRow] = {}

    @property
    def names(self) -> list[str]:
        return list(self._mentions)

    def add(self, rows: list[dict[str, Any]]) -> None:
        """Rows that this run has found, over those of the files. What is None is unknown."""

        def known(table: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in table.items() if value is not None}

        for position, row in enumerate(rows):
            table = known(row) | {"files": list(map(known, row["files"]))}
            self._entries.append(WrittenRow("wheel", table, Document("", row["url"]), position))
        vars(self).pop("_mentions", None)

    def named(self, filename: str) -> ListedWheel | None:
        mentions = self._mentions.get(filename)
        if mentions is None:
            return None
        entries = tuple(entry for entry, _ in mentions)
        if entries not in self._rows:
            bare = [replace(entry, table={**entry.table, "files": []}) for entry in entries]
            row = merged(WheelRow, bare)
            if row.url is None and row.variant is None:
                with entries[-1].blamed():
                    raise FieldError(
                        "the key url is missing", 'add url = "https://...", the folder that holds its files'
                    )
            self._rows[entries] = row
        row = self._rows[entries]
        # A hash belongs to the file at one URL.
        file: dict[str, Any] = {}
        for entry, table in mentions:
            if entry.table.get("url", row.url) == row.url:
                file |= table
        # Files were checked when they were read; only a date needs converting.
        return ListedWheel(row, structure(WheelFile, file) if "published" in file else WheelFile(**file))

    def fitting(self, target: Target, prefix: str = "", torch: Version | None = None) -> list[ListedWheel]:
        """Those for the target's Python and machine whose version starts with the prefix, and for no other torch."""
        minor = target.python.minor
        older = "|".join(str(number) for number in range(2, minor + 1))
        python = rf"cp3{minor}-(?:cp3{minor}m?|none)|cp3(?:{older})-abi3|(?:py2\.)?py3(?:{older})?-none"
        tags = re.compile(
            rf"[^-]+-(?={re.escape(prefix)}).*-(?:{python})-(?:any|[\w.]*linux\w*_{target.platform.arch})\.whl"
        )
        names = filter(tags.fullmatch, self._mentions)
        if torch:
            names = filter(lambda name: read_label(label_in(name)).torch in (None, torch), names)
        return [wheel for name in names if (wheel := self.named(name))]

    @cached_property
    def _mentions(self) -> dict[str, list[tuple[WrittenRow, dict[str, Any]]]]:
        mentions: dict[str, list[tuple[WrittenRow, dict[str, Any]]]] = {}
        for entry in self._entries:
            files = entry.table["files"]
            for file in files if isinstance(files, list) else [files]:
                table = file if isinstance(file, dict) else {"name": file}
                mentions.setdefault(table["name"], []).append((entry, table))
        return mentions
