"""The files of a distribution, by the paths they have, or would have, in site-packages."""

import io
import os
import tarfile
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from pathlib import Path

from lockgen.runtime.once import Once

NOT_LIBRARY = frozenset(
    {
        "benchmark",
        "benchmarks",
        "build",
        "conftest",
        "dist",
        "doc",
        "docs",
        "example",
        "examples",
        "noxfile",
        "setup",
        "test",
        "tests",
    }
)
_LARGEST_SOURCE = 2**24


class UnreadableFiles(Exception):
    """The files cannot be had, so nothing is known of the distribution. A caller's `fetch` may raise it too."""


class UnknownLayout(UnreadableFiles):
    """The files are there and hold no code that can be found: another try would give the same."""


class Files(ABC):
    key: str | None = None
    """Names this content for ever; without it nothing is cached."""
    built = True
    """False where a build may add modules."""
    own_code = False
    """Whether every module is a starting point."""

    @abstractmethod
    def paths(self) -> Collection[str]: ...

    @abstractmethod
    def read(self, paths: Collection[str]) -> dict[str, bytes]: ...


class InstalledFiles(Files):
    """An installed distribution: its site-packages folder, and the paths in its RECORD."""

    def __init__(self, root: Path, record: Iterable[str], key: str | None = None) -> None:
        self._root, self._record, self.key = root, record, key

    def paths(self) -> Collection[str]:
        return self._paths

    @cached_property
    def _paths(self) -> list[str]:
        return [path for path in self._record if not path.startswith(("..", "/"))]

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        return _read_local({path: self._root / path for path in paths})


class ProjectFiles(Files):
    """The user's own folder: its packages and scripts, without tests, docs and environments."""

    built = False
    own_code = True

    def __init__(self, root: Path) -> None:
        self._root = root

    def paths(self) -> Collection[str]:
        return self._found.keys()

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        return _read_local({path: self._found[path] for path in paths})

    @cached_property
    def _found(self) -> dict[str, Path]:
        found = {}
        prefix = "" if (self._root / "src/__init__.py").exists() else "src/"
        for folder, folders, names in os.walk(self._root):
            if "pyvenv.cfg" in names or "conda-meta" in folders:
                folders.clear()
                continue
            folders[:] = sorted(name for name in folders if "." not in name and name != "node_modules")
            for file in (Path(folder, name) for name in sorted(names) if name.endswith((".py", ".pyi", ".so"))):
                found[file.relative_to(self._root).as_posix().removeprefix(prefix)] = file
        return found


class SdistFiles(Files):
    """A source archive, laid out as its wheel would be, or with `as_source` as its setup.py sees it."""

    built = False

    def __init__(self, download: Callable[[], bytes], sha256: str | None = None, *, as_source: bool = False) -> None:
        self._download, self._as_source = download, as_source
        self.key = sha256 and sha256 + ("-source" if as_source else "")
        self._made = Once()

    def paths(self) -> Collection[str]:
        return self._laid_out.keys()

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        return {path: self._laid_out[path] for path in paths}

    @property
    def _laid_out(self) -> dict[str, bytes]:
        return self._made.get("layout", self._lay_out)

    def _lay_out(self) -> dict[str, bytes]:
        members = {name.removeprefix("./").partition("/")[2]: data for name, data in _unpack(self._download()).items()}
        if self._as_source:
            return members
        listing = min((path for path in members if path.endswith(".egg-info/top_level.txt")), key=len, default=None)
        tops = members[listing].decode(errors="replace").split() if listing else []
        # setuptools writes the egg-info beside the packages.
        roots = ["".join(f"{part}/" for part in listing.split("/")[:-2])] if listing else []
        roots += [root for root in ("src/", "python/", "lib/") if f"{root}__init__.py" not in members]
        for root in (*roots, ""):
            inside = {path.removeprefix(root): data for path, data in members.items() if path.startswith(root)}
            named = set(tops) or {path.partition("/")[0].removesuffix(".py") for path in inside} - NOT_LIBRARY
            kept = {path: data for path, data in inside.items() if path.partition("/")[0].removesuffix(".py") in named}
            if any(path.endswith(".py") for path in kept):
                present = {path.partition("/")[0].removesuffix(".py") for path in kept}
                return kept | {f"{top}.so": b"" for top in tops if top not in present}
        raise UnknownLayout("the sdist has no Python package in a usual place")


def _unpack(archive: bytes) -> dict[str, bytes]:
    def wanted(name: str, size: int) -> bool:
        return name.endswith((".py", ".pyi", "/top_level.txt")) and size <= _LARGEST_SOURCE

    try:
        if archive.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
                return {m.filename: zipped.read(m) for m in zipped.infolist() if wanted(m.filename, m.file_size)}
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            return {
                m.name: f.read() for m in tar if m.isfile() and wanted(m.name, m.size) and (f := tar.extractfile(m))
            }
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise UnreadableFiles(f"the sdist is damaged: {error}") from error


def _read_local(files: dict[str, Path]) -> dict[str, bytes]:
    """A file that is gone or closed to us is left out, and so is unknown."""
    return {path: file.read_bytes() for path, file in files.items() if file.is_file() and os.access(file, os.R_OK)}
