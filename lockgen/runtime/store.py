"""Small answers kept in the cache. A cache that cannot be written only costs time."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from lockgen.runtime.files import write_atomically


class JsonStore:
    """JSON values by key, in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str, *, max_age: float | None = None) -> Any:
        path = self._path(key)
        with suppress(OSError, ValueError):
            if max_age is None or time.time() - path.stat().st_mtime < max_age:
                return json.loads(path.read_bytes())
        return None

    def put(self, key: str, value: Any) -> None:
        with suppress(OSError):
            write_atomically(self._path(key), json.dumps(value, separators=(",", ":")), durable=False)

    def _path(self, key: str) -> Path:
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
