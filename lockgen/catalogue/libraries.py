"""The CUDA libraries, the wheels that hold them, and the packages that open them at run time."""

from collections.abc import Iterable
from functools import cached_property

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.catalogue.library_rows import LibraryRow, LoadsRow
from lockgen.catalogue.store import Store
from lockgen.model.build import TORCH, Build
from lockgen.model.libraries import soname_parts


class CudaLibraries:
    def __init__(self, store: Store) -> None:
        self._store = store

    def is_known(self, soname: str) -> bool:
        """It is one of the CUDA libraries, in any major."""
        parts = soname_parts(soname)
        return parts is not None and parts[0] in self._names

    @cached_property
    def majors(self) -> list[int]:
        """Of CUDA, newest first."""
        return sorted({row.cuda for row in self._rows}, reverse=True)

    def cuda_of_wheel(self, name: str) -> int | None:
        """None unless the package is one that holds a CUDA library."""
        return self._wheels.get(name)

    def cuda_of(self, sonames: Iterable[str]) -> int | None:
        """The one CUDA major that has them all, if they tell."""
        each = [majors for soname in sonames if (majors := {row.cuda for row in self._holding(soname)})]
        common = set.intersection(*each) if each else set()
        return common.pop() if len(common) == 1 else None

    def of_toolkit(self, cuda: int) -> list[str]:
        return [soname for row in self._rows if row.cuda == cuda and row.in_toolkit for soname in row.sonames]

    def of_torch(self, version: Version, cuda: int) -> list[str]:
        """What a release brings with it."""
        row = self.loads(TORCH, version)
        return [*self.of_toolkit(cuda), *(row.libraries if row else ())]

    def of_wheel(self, build: Build) -> list[str]:
        rows = (row for row in self._rows if Requirement(row.wheel).name == build.name)
        return [name for row in rows if build.version in Requirement(row.wheel).specifier for name in row.sonames]

    def is_in_toolkit(self, soname: str) -> bool:
        return any(row.in_toolkit for row in self._holding(soname))

    @staticmethod
    def among(soname: str, provided: Iterable[str], *, any_major: bool = False) -> str | None:
        """The library of that major. Its parts, such as libcudnn_ops, come with it."""
        wanted, length = soname_parts(soname), 1 if any_major else 2
        found = (each for each in provided if wanted and (soname_parts(each) or ())[:length] == wanted[:length])
        return min(found, key=len, default=None)

    def wheel_for(self, soname: str, cuda: int | None) -> Requirement | None:
        return next((Requirement(row.wheel) for row in self._holding(soname) if cuda in (None, row.cuda)), None)

    def loads(self, name: str, version: Version) -> LoadsRow | None:
        """Of the rows that cover the version, the last."""
        rows = reversed(self.loads_rows(name))
        return next((row for row in rows if row.versions.contains(version, prereleases=True)), None)

    def loads_rows(self, name: str) -> list[LoadsRow]:
        return self._loads.get(name, [])

    @property
    def loading_packages(self) -> list[str]:
        return list(self._loads)

    @property
    def wheel_names(self) -> list[str]:
        return list(self._wheels)

    def _holding(self, soname: str) -> list[LibraryRow]:
        return [row for row in self._rows if soname_parts(soname) in map(soname_parts, row.sonames)]

    @cached_property
    def _rows(self) -> list[LibraryRow]:
        return self._store.rows("library", LibraryRow)

    @cached_property
    def _names(self) -> set[str]:
        return {parts[0] for row in self._rows for soname in row.sonames if (parts := soname_parts(soname))}

    @cached_property
    def _wheels(self) -> dict[str, int]:
        return {Requirement(row.wheel).name: row.cuda for row in self._rows}

    @cached_property
    def _loads(self) -> dict[str, list[LoadsRow]]:
        rows: dict[str, list[LoadsRow]] = {}
        for row in self._store.rows("loads", LoadsRow):
            rows.setdefault(row.package, []).append(row)
        return rows
