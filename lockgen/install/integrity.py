"""Finds the files of installed packages that are gone or are not what was installed."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from lockgen.runtime.concurrency import in_parallel, usable_cores
from lockgen.runtime.files import sha256_of
from lockgen.scan.distribution import Listed, record_digest

Owner = TypeVar("Owner")

_LARGE = 4 * 2**20
_UNPACKING_NS = 300 * 10**9


@dataclass(frozen=True)
class HashPolicy:
    """Every file's size is checked. This says which are hashed as well."""

    deep: bool = False
    written_after_ns: int | None = None
    suspects: Collection[str] = ()
    accepted: Mapping[str, str] = field(default_factory=dict)


def damaged_files(
    prefix: Path, listed: Mapping[Owner, Sequence[Listed]], hash_policy: HashPolicy, fresh: Collection[Owner] = ()
) -> dict[Owner, list[str]]:
    """Of `fresh` packages, just linked from the cache, only the newest file is hashed.

    A file edited through another environment's hard link is newer than all that were unpacked with it. So is, as a
    rule, the largest, which is therefore spared unless it is newer than unpacking can explain.
    """
    root = f"{prefix}/"
    doubtful: list[tuple[Owner, Listed]] = []
    for owner, files in listed.items():
        since = None if owner in fresh else hash_policy.written_after_ns
        linked: list[tuple[int, int, Listed]] = []
        for file in files:
            try:
                found = os.stat(root + file.path, follow_symlinks=bool(file.digest))
            except OSError:
                doubtful.append((owner, file))
                continue
            if file.size is not None and file.size != found.st_size:
                doubtful.append((owner, file))
            elif file.digest:
                written = found.st_mtime_ns
                if hash_policy.deep or file.path in hash_policy.suspects or (since is not None and written >= since):
                    doubtful.append((owner, file))
                elif found.st_nlink > 1 and owner in fresh:
                    linked.append((written, found.st_size, file))
        unpacked = min((row[0] for row in linked), default=0) + _UNPACKING_NS
        if linked := [row for row in linked if row[1] < _LARGE or row[0] > unpacked]:
            doubtful.append((owner, max(linked, key=lambda row: row[0])[2]))

    paths = {file.path for _, file in doubtful}
    threads = min(8, usable_cores())
    hashes = dict(in_parallel(lambda path: (path, content_hash(prefix / path)), paths, threads))
    wrong = [(owner, file.path) for owner, file in doubtful if not _matches(file, hashes[file.path])]
    if not wrong:
        return {}

    # Packages do share files (opencv-python and its headless twin); the last one installed wins.
    intact = {path for path, found in hashes.items() if hash_policy.accepted.get(path) == found}
    shared = (file for files in listed.values() for file in files if file.path in hashes)
    intact.update(file.path for file in shared if _matches(file, hashes[file.path]))
    damaged = defaultdict(list)
    for owner, path in wrong:
        if path not in intact:
            damaged[owner].append(path)
    return dict(damaged)


def content_hash(file: Path) -> str:
    """Empty where there is no file to read."""
    try:
        return sha256_of(file) if file.is_file() else ""
    except OSError:
        return ""


def _matches(file: Listed, sha256: str) -> bool:
    return bool(sha256) and file.digest.rstrip("=") in (sha256, record_digest(bytes.fromhex(sha256)))
