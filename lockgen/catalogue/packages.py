"""Finds what the package rows say of one version."""

from functools import cached_property

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.catalogue.rows import PackageRow
from lockgen.catalogue.store import Entry, Store, merged


class Packages:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_version: dict[tuple[str, Version | None], PackageRow | None] = {}
        self._by_entries: dict[tuple[Entry, ...], PackageRow] = {}
        self._ranges: dict[Entry, SpecifierSet] = {}

    @cached_property
    def entries(self) -> dict[str, list[Entry]]:
        entries: dict[str, list[Entry]] = {}
        for entry in self._store.entries("package"):
            entries.setdefault(entry.package or "", []).append(entry)
        return entries

    def row(self, name: str, version: Version | None) -> PackageRow | None:
        """Every row that covers the version, laid over one another; with no version, those that cover all."""
        if name not in self.entries:
            return None
        if (name, version) not in self._by_version:
            covering = tuple(entry for entry in self.entries[name] if self._covers(entry, version))
            if covering and covering not in self._by_entries:
                self._by_entries[covering] = merged(PackageRow, covering)
            self._by_version[name, version] = self._by_entries.get(covering)
        return self._by_version[name, version]

    def _covers(self, entry: Entry, version: Version | None) -> bool:
        if "versions" not in entry.table:
            return True
        if entry not in self._ranges:
            self._ranges[entry] = SpecifierSet(entry.table["versions"])
        return version is not None and self._ranges[entry].contains(version, prereleases=True)
