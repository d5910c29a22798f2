"""A distribution's requirements, read without running any of it."""

import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any

from packaging.metadata import parse_email
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from lockgen.indexes.downloads import download
from lockgen.model.errors import BadInput, Undecided
from lockgen.model.metadata import Metadata
from lockgen.model.problem import Code, Problem
from lockgen.model.source import IndexFile
from lockgen.runtime.files import replacing
from lockgen.runtime.http import HttpError
from lockgen.runtime.runtime import Runtime

if TYPE_CHECKING:
    from lockgen.projects.project import Project

_DESCRIPTIVE_DEPTH = 3
_DESCRIPTIVE_BYTES = 2**21
_DESCRIPTIVE_SUFFIXES = ("", ".cfg", ".in", ".md", ".py", ".rst", ".toml", ".txt")


class UnreadableMetadata(Undecided):
    def __init__(self, filename: str, reason: str) -> None:
        super().__init__(Problem.plain(Code.UNREADABLE, f"cannot read the requirements of {filename}: {reason}"))


def read_metadata(runtime: Runtime, file: IndexFile) -> Metadata:
    """Raises Undecided for an sdist that tells its requirements only to a build backend."""

    def read() -> Metadata:
        store = runtime.store("metadata")
        if file.sha256 and (kept := store.get(file.sha256)):
            return metadata_from_json(kept)
        metadata = _remote_wheel(runtime, file) if file.is_wheel else _sdist(runtime, file)
        if file.sha256:
            store.put(file.sha256, metadata_to_json(metadata))
        return metadata

    return runtime.once(f"metadata {file.url}", read)


def read_sdist(runtime: Runtime, file: IndexFile) -> "Project":
    from lockgen.projects.project import read_project

    def read() -> "Project":
        folder = unpack_descriptions(runtime, download(runtime, file.artifact, file.url))
        try:
            return read_project(folder)
        except BadInput as error:
            raise UnreadableMetadata(file.filename, str(error).replace(str(folder), "it")) from error

    return runtime.once(f"sdist {file.url}", read)


def wheel_metadata(wheel: Path | IO[bytes], filename: str) -> Metadata:
    try:
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.namelist():
                if member.endswith(".dist-info/METADATA") and member.count("/") == 1:
                    return parse_metadata(archive.read(member), filename)
    except (zipfile.BadZipFile, OSError) as error:
        raise UnreadableMetadata(filename, "it is not a wheel") from error
    raise UnreadableMetadata(filename, "it has no METADATA")


def parse_metadata(content: bytes, filename: str) -> Metadata:
    # The description, which follows the first blank line, is most of the file and slow to parse.
    raw, _ = parse_email(content.partition(b"\n\n")[0])
    try:
        name, version = canonicalize_name(raw["name"]), Version(raw["version"])
    except (KeyError, InvalidVersion) as error:
        raise UnreadableMetadata(filename, "it gives no valid name and version") from error
    extras = tuple(map(canonicalize_name, raw.get("provides_extra", ())))
    return Metadata(name, version, tuple(raw.get("requires_dist", ())), raw.get("requires_python"), extras)


def metadata_to_json(metadata: Metadata) -> list[Any]:
    return [metadata.name, str(metadata.version), metadata.requires, metadata.requires_python, metadata.extras]


def metadata_from_json(row: list[Any]) -> Metadata:
    name, version, requires, requires_python, extras = row
    return Metadata(name, Version(version), tuple(requires), requires_python, tuple(extras))


def unpack_descriptions(runtime: Runtime, sdist: Path) -> Path:
    """A folder with those files of an sdist that can describe it. `sdist` lies in a folder named by its hash."""
    folder = runtime.writable_cache("descriptions") / sdist.parent.name
    if folder.is_dir():
        return folder
    try:
        with replacing(folder) as draft:
            draft.mkdir()
            for path, content in _descriptive_members(sdist):
                with suppress(FileExistsError, NotADirectoryError, IsADirectoryError):
                    (draft / path).parent.mkdir(parents=True, exist_ok=True)
                    (draft / path).write_bytes(content)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise UnreadableMetadata(sdist.name, "it is not an archive") from error
    return folder


def _descriptive_members(sdist: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    def wanted(name: str, size: int) -> PurePosixPath | None:
        # Nearly all have one top folder; a few hold their files bare.
        path = PurePosixPath(*PurePosixPath(name).parts[1:] or [name])
        shallow = 0 < len(path.parts) <= _DESCRIPTIVE_DEPTH and ".." not in path.parts and not path.is_absolute()
        return path if shallow and size <= _DESCRIPTIVE_BYTES and path.suffix in _DESCRIPTIVE_SUFFIXES else None

    if sdist.suffix == ".zip":
        with zipfile.ZipFile(sdist) as archive:
            for entry in archive.infolist():
                if not entry.is_dir() and (path := wanted(entry.filename, entry.file_size)):
                    yield path, archive.read(entry)
        return
    with tarfile.open(sdist) as tar:
        for member in tar:
            if member.isfile() and (path := wanted(member.name, member.size)) and (file := tar.extractfile(member)):
                yield path, file.read()


def _sdist(runtime: Runtime, file: IndexFile) -> Metadata:
    read = read_sdist(runtime, file).metadata
    return Metadata(file.name, file.version, read.requires, read.requires_python or file.requires_python, read.extras)


def _remote_wheel(runtime: Runtime, file: IndexFile) -> Metadata:
    # Some mirrors serve FILE.metadata without advertising it, so always try.
    path, mark, query = file.url.partition("?")
    with suppress(HttpError, UnreadableMetadata):
        content = runtime.http.get(f"{path}.metadata{mark}{query}").content
        return parse_metadata(content, file.filename)
    with runtime.http.open_ranged(file.url, file.size) as wheel:
        return wheel_metadata(wheel, file.filename)
