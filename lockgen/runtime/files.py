"""Reading users' files, and writing files so that no one sees them half-written."""

import hashlib
import io
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lockgen.model.errors import BadInput, Undecided
from lockgen.model.problem import Code, Problem

MAX_FILE_BYTES = 16 * 2**20
COPY_AGAIN = "copy the bundle again, or make a new one with `lockgen bundle`"


def read_text(path: Path, *, limit: int = MAX_FILE_BYTES, keep_newlines: bool = False) -> str:
    """UTF-8 text without its byte-order mark and, unless asked otherwise, with "\\n" for every line end."""
    try:
        with path.open(encoding="utf-8-sig", newline="" if keep_newlines else None) as file:
            text = file.read(limit + 1)
    except UnicodeDecodeError as error:
        raise BadInput(f"{path.name} is not UTF-8 text", fix="save it as UTF-8", file=path) from error
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}", file=path) from error
    if len(text) > limit:
        raise BadInput(f"{path.name} is larger than the limit of {limit / 2**20:g} MB", file=path)
    return text


def read_any_text(path: Path, *, limit: int = MAX_FILE_BYTES) -> str:
    """For a file that lockgen never writes back: UTF-16 too, and a byte that is not UTF-8 becomes U+FFFD."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}", file=path) from error
    if len(content) > limit:
        raise BadInput(f"{path.name} is larger than the limit of {limit / 2**20:g} MB", file=path)
    text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors="replace").read()
    if "\0" in text:
        raise BadInput(f"{path.name} is not text", fix="save it as UTF-8", file=path)
    return text


def head_of(path: Path) -> str:
    """The start of a file, where its writer's mark would be. Empty for anything but a file."""
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(1024)


def sibling_temporary(path: Path) -> Path:
    """An unused name in the same folder, so that a rename onto `path` is atomic."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An unused name to write a file or a folder under. It becomes `path`, unless the block fails."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = sibling_temporary(path)
    try:
        yield draft
        try:
            draft.replace(path)
        except OSError:
            # A folder stays if another process made it first.
            if not (draft.is_dir() and path.is_dir()):
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """`durable=False` skips the flush to disk, for files that can be made again."""
    with replacing(path) as draft, draft.open("wb") as file:
        if path.is_file():
            shutil.copymode(path, draft)
        file.write(content.encode() if isinstance(content, str) else content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def checked_file(file: Path, sha256: str | None, package: str, fix: str | None = None) -> Path:
    if not file.is_file() or sha256 not in (None, sha256_of(file)):
        fault = "does not have the locked hash" if file.exists() else "is missing"
        raise Undecided(Problem.plain(Code.HASH_MISMATCH, f"{file} {fault}", package=package, fix=fix))
    return file
