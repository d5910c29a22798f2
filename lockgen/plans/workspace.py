"""The files that a plan sees: the user's project, read only, under a record of what the plan would have written."""

import configparser
import os
import posixpath
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from lockgen.plans import limits
from lockgen.plans.words import Place, Text, is_known
from lockgen.runtime.files import read_any_text

HOME = "/~"
_LONGEST_PATH = 4096
_TERMINAL_CODE = re.compile(r"\x1b(\[[\d;?]*[A-Za-z~]|\(B)")


@dataclass(frozen=True)
class Download:
    url: str


@dataclass(frozen=True)
class Clone:
    """A folder or file of a git repository that the plan clones."""

    url: str
    ref: str | None = None
    inner: str = ""

    @property
    def pip_url(self) -> str:
        url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", self.url)
        return f"git+{url}" + f"@{self.ref}" * bool(self.ref) + f"#subdirectory={self.inner}" * bool(self.inner)


@dataclass(frozen=True, eq=False)
class Made:
    """A wheel that the plan builds."""


class Mark(Enum):
    FOLDER = "one that the plan makes"
    OPAQUE = "something whose contents cannot be known"
    REMOVED = "removed"


@dataclass(frozen=True)
class Copy:
    workspace: "PlanWorkspace"
    path: str
    moment: int


Found = Path | Text | Download | Clone | Made | Mark
"""A Path is the user's own file or folder."""
SpecEntry = Found | Copy


@dataclass
class Disk:
    """The user's files. Only those under `roots` are read, so a plan cannot quote the rest of the machine."""

    plan: Path
    roots: tuple[Path, ...]
    project: Path
    """Where the plan starts."""
    own_names: frozenset[str] = frozenset()
    """What the project's repository may be called, so that a clone of it is recognised."""
    edits: Mapping[str, str] = field(default_factory=dict)
    """Contents to use in place of the real ones, by label: a fix on trial."""
    texts: dict[str, str] = field(default_factory=dict)
    """What has been read, by label."""
    unclean: set[str] = field(default_factory=set)
    """Those with CRLF, a byte-order mark, colour codes or no-break spaces."""
    converted: set[str] = field(default_factory=set)
    """Notebooks and UTF-16 files, to which no diff of their text applies."""

    def holds(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        return ".git" not in path.parts and any(real.is_relative_to(root) for root in self.roots)

    def label(self, path: Path) -> str:
        if os.path.abspath(path) == os.path.abspath(self.plan):
            return str(self.plan)
        return os.path.abspath(path) if self.plan.is_absolute() else os.path.relpath(path)

    def read(self, path: Path) -> Text:
        label = self.label(path)
        if label not in self.texts and path.suffix.lower() == ".ipynb":
            from lockgen.plans.notebook import as_script

            self.texts[label] = as_script(read_any_text(Path(label), limit=limits.NOTEBOOK_BYTES), Place(label, 1))
            self.texts[label] = self.texts[label].replace("\xa0", " ")
            self.converted.add(label)
        elif label not in self.texts:
            # Commands that were pasted from a web page often hold no-break spaces, and from a terminal its codes.
            text, codes = _TERMINAL_CODE.subn("", read_any_text(Path(label), limit=limits.FILE_BYTES))
            self.texts[label] = text.replace("\xa0", " ")
            content = path.read_bytes()
            if is_wide := content.startswith((BOM_UTF16_BE, BOM_UTF16_LE)):
                self.converted.add(label)
            if codes or is_wide or content.startswith(BOM_UTF8) or re.search(rb"(?m)\r\n|^[^#\n]*\xc2\xa0", content):
                self.unclean.add(label)
        return Text(self.edits.get(label, self.texts[label]), Place(label, 1))

    def line(self, place: Place) -> str:
        lines = self.edits.get(place.file, self.texts.get(place.file, "")).split("\n")
        return lines[place.line - 1] if 0 < place.line <= len(lines) else ""


def url_filename(url: str) -> str:
    return unquote(re.split(r"[?#]", url)[0].rstrip("/").rpartition("/")[2])


def repository_root(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


def absolute(cwd: str, path: str) -> str:
    joined = posixpath.join(cwd, path)
    return "/" + posixpath.normpath(joined).lstrip("/") if is_known(joined) else joined.rstrip("/")


class PlanWorkspace:
    def __init__(self, disk: Disk, *, on_host: bool = True) -> None:
        self.disk = disk
        self.on_host = on_host
        """False inside an image, which holds only what is copied into it."""
        self.fallback: str | None = None
        """Where `cd` looks for a folder that is not in the present one."""
        self._log: list[str] = []
        self._entries: dict[str, list[tuple[int, SpecEntry]]] = {}

    @property
    def moment(self) -> int:
        return len(self._log)

    def is_own_name(self, name: str) -> bool:
        return name.lower() in self.disk.own_names

    def put(self, path: str, entry: SpecEntry) -> None:
        self._entries.setdefault(path, []).append((self.moment, entry))
        self._log.append(path)

    def copy(self, source: "PlanWorkspace", origin: str, path: str) -> None:
        self.put(path, Copy(source, origin, source.moment))

    def rewind(self, moment: int) -> None:
        while self.moment > moment:
            self._entries[self._log.pop()].pop()

    def find(self, path: str, moment: int | None = None, depth: int = 0) -> Found | None:
        if len(path) > _LONGEST_PATH or "\0" in path:
            return None
        if depth > limits.DEPTH.most:
            return Mark.OPAQUE
        for entry, inner in self._covering(path, moment):
            if entry is Mark.REMOVED:
                return None
            if isinstance(entry, Copy):
                found = entry.workspace.find(absolute(entry.path, inner), entry.moment, depth + 1)
            elif isinstance(entry, Clone):
                found = Clone(entry.url, entry.ref, posixpath.join(entry.inner, inner).strip("/"))
            elif isinstance(entry, Path):
                found = self._on_disk(entry / inner)
            else:
                found = entry if not inner or entry is Mark.OPAQUE else None
            if found is not None:
                return found
        return self._on_disk(Path(path)) if self.on_host else None

    def _covering(self, path: str, moment: int | None) -> Iterator[tuple[SpecEntry, str]]:
        """The entries at and above a path, newest first, each with the rest of the path."""
        parts = path.rstrip("/").split("/")
        hits = [
            (when, entry, "/".join(parts[length:]))
            for length in range(1, len(parts) + 1)
            for when, entry in self._entries.get("/".join(parts[:length]) or "/", ())[-limits.DEPTH.most :]
            if moment is None or when < moment
        ]
        return ((entry, inner) for _, entry, inner in sorted(hits, key=lambda hit: -hit[0]))

    def _on_disk(self, path: Path) -> Path | None:
        return path if (os.path.isfile(path) or os.path.isdir(path)) and self.disk.holds(path) else None

    def exists(self, path: str) -> bool | None:
        found = self.find(path)
        if found is Mark.OPAQUE or (isinstance(found, Clone) and found.inner):
            return None
        if found is not None or self.names_in(path):
            return True
        return False if self.on_host and is_known(path) and "\0" not in path and self.disk.holds(Path(path)) else None

    def is_folder(self, path: str) -> bool:
        found = self.find(path)
        if isinstance(found, Path):
            return found.is_dir()
        return found is Mark.FOLDER or isinstance(found, Clone) or (found is None and bool(self.names_in(path)))

    def read(self, path: str) -> Text | None:
        found = self.find(path)
        if isinstance(found, Path) and found.is_file():
            return self.disk.read(found)
        return found if isinstance(found, Text) else None

    def peek(self, path: str) -> str | None:
        """The start of a file that may not be text."""
        found = self.find(path)
        if isinstance(found, Path) and found.is_file():
            with found.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(limits.FILE_BYTES)
        return found.content if isinstance(found, Text) else None

    def written_under(self, folder: str) -> list[str]:
        return [
            path for path, entries in self._entries.items() if entries and path.startswith(folder.rstrip("/") + "/")
        ]

    def names_in(self, folder: str, depth: int = 0) -> set[str]:
        names = {path[len(folder.rstrip("/")) + 1 :].partition("/")[0] for path in self.written_under(folder)}
        copy = next((hit for hit in self._covering(folder, None) if isinstance(hit[0], Copy)), None)
        if copy and isinstance(copy[0], Copy) and depth < limits.DEPTH.most:
            names |= copy[0].workspace.names_in(absolute(copy[0].path, copy[1]), depth + 1)
        if isinstance(found := self.find(folder), Path) and os.access(found, os.R_OK) and found.is_dir():
            names |= set(os.listdir(found))
        return names

    def glob(self, cwd: str, pattern: str) -> list[str]:
        matches = ["/" if pattern.startswith("/") else ""]
        for part in filter(None, pattern.split("/")):
            if any(wildcard in part for wildcard in "*?["):
                matches = [
                    posixpath.join(start, name)
                    for start in matches[: limits.LOOP_TURNS.most]
                    for name in sorted(self.names_in(absolute(cwd, start)))
                    if fnmatchcase(name, part) and not name.startswith(".")
                ]
            else:
                matches = [posixpath.join(start, part) for start in matches]
        return [match for match in matches if self.find(absolute(cwd, match)) is not None]


def submodule(workspace: PlanWorkspace, path: str) -> Clone | None:
    """What a path in a submodule that is not checked out stands for."""
    for parent in map(str, PurePosixPath(path).parents):
        if text := workspace.read(absolute(parent, ".gitmodules")):
            modules = configparser.ConfigParser(interpolation=None, strict=False)
            with suppress(configparser.Error):
                modules.read_string(text.content.replace("\t", ""))
            for section in modules.values():
                folder = absolute(parent, section.get("path", "\0"))
                if f"{path}/".startswith(f"{folder}/") and ":" in section.get("url", ""):
                    return Clone(section["url"], inner=path.removeprefix(folder).strip("/"))
    return None
