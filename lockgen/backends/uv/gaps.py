"""Where uv's view of the index differs from lockgen's: files with no upload time, and listings that are out of date."""

import re
from collections.abc import Collection, Iterable
from datetime import datetime

from lockgen.model.source import PackageSource, release_of
from lockgen.runtime.concurrency import in_parallel
from lockgen.runtime.runtime import Runtime


class IndexGaps:
    """What one run of lockgen has learnt, for all its runs of uv."""

    def __init__(self, runtime: Runtime, source: PackageSource) -> None:
        self._source = source
        self.undated: frozenset[str] = frozenset()
        self._stale = set(runtime.upgrading or ())
        self._is_all_stale = runtime.upgrading is None
        self._doubted: set[str] = set()

    def take_refreshes(self) -> list[str]:
        """The arguments with which the next run of uv asks the index again."""
        arguments = (
            ["--refresh"] if self._is_all_stale else [f"--refresh-package={name}" for name in sorted(self._stale)]
        )
        self._stale, self._is_all_stale = set(), False
        return arguments

    def dating(self, as_of: datetime | None) -> list[str]:
        """uv takes a file with no upload time for a new one, so it is not left to date such a package."""
        exempt = [f"--exclude-newer-package={name}=false" for name in sorted(self.undated)]
        return ["--exclude-newer", as_of.isoformat(), *exempt] if as_of else []

    def constraints(self, as_of: datetime | None) -> list[str]:
        """Of those packages, the releases that are known to be too new."""
        lines = []
        for name in sorted(self.undated) if as_of else ():
            files = self._source.files(name)
            in_time = {file.version for file in files if not (as_of and file.uploaded and file.uploaded > as_of)}
            lines += [f"{name}!={version}" for version in sorted({file.version for file in files} - in_time)]
        return lines

    def learn_undated(self, filenames: Iterable[str]) -> set[str]:
        """Returns their packages."""
        names = {release[0] for release in map(release_of, filenames) if release}
        self.undated |= names
        return names

    def look_for_undated(self, resolved: str, others: set[str]) -> None:
        """In a whole resolution, since uv stops at the first. `others` may not be the index's."""
        names = set(re.findall(r"(?m)^([\w.-]+)(?:\[\S*\])?==", resolved)) - self.undated - others
        listings = in_parallel(self._source.files, names)
        self.learn_undated(file.filename for files in listings for file in files if not file.upload_time)

    def doubt(self, absent: Collection[str]) -> bool:
        """Whether uv should ask again for packages of which it saw no file. It reads a sign-in page as an empty one,
        and keeps it. Raises Unreachable if the index still gives one."""
        new = set(absent) - self._doubted
        listed = {name for name in new if self._source.files(name)}
        self._doubted |= new
        self._stale |= listed
        return bool(listed)
