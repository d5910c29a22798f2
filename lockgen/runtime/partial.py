"""The part of a download that has arrived, from which a later try or a later run goes on."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from lockgen.runtime.files import sibling_temporary


class Part:
    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path, self._file = path, file
        self._digest = hashlib.sha256()
        self.size = 0
        self.validator: str | None = None
        """The ETag or date under which these bytes were served."""
        file.seek(0)
        while block := file.read(2**20):
            self._digest.update(block)
            self.size += len(block)

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()

    def append(self, chunk: bytes) -> None:
        self._file.write(chunk)
        self._file.flush()
        self._digest.update(chunk)
        self.size += len(chunk)

    def clear(self) -> None:
        self._file.truncate(0)
        self._digest, self.size, self.validator = hashlib.sha256(), 0, None


@contextmanager
def arriving(dest: Path, *, lasting: bool) -> Iterator[Part]:
    """It becomes `dest` unless the block fails. A `lasting` one outlives a failure or a kill; only a hash can vouch
    for such a part. While another process fills it, this one gets a part of its own."""
    dest.parent.mkdir(parents=True, exist_ok=True)
    shared = dest.with_name(f".{dest.name}.part")
    held = _take(shared) if lasting else None
    path = shared if held else sibling_temporary(dest)
    with held or path.open("a+b") as file:
        try:
            yield Part(path, file)
        except BaseException as error:
            # A full disk is not to be kept full.
            if not held or isinstance(error, OSError) or not os.fstat(file.fileno()).st_size:
                path.unlink(missing_ok=True)
            raise
        path.replace(dest)


def _take(path: Path) -> IO[bytes] | None:
    with suppress(OSError):
        file = path.open("a+b")
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its last holder may have finished, and renamed it, since it was opened.
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        file.close()
    return None
