"""Which releases of a package have a name, and which need it: found by bisecting the index."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.indexes.releases import releases_for
from lockgen.model.build import Build
from lockgen.model.errors import Unreachable
from lockgen.model.imports import NeededName
from lockgen.model.source import IndexFile
from lockgen.model.target import Target
from lockgen.runtime.http import HttpError
from lockgen.scan.imports import stdlib
from lockgen.scan.imports.lookup import Answer
from lockgen.scan.imports.release import Reader, ReleaseCode
from lockgen.scan.imports.report import Need
from lockgen.scan.imports.sources import likeness, remote_files
from lockgen.scan.imports.walk import file_needs, provides, still_needs
from lockgen.session import Session

_LONGEST_STEP = 6
"""A name may have lived for only a few releases, which a longer step would jump over."""


class History:
    def __init__(self, session: Session, reader: Reader, target: Target, as_of: datetime | None) -> None:
        self._session, self._reader, self._target, self._as_of = session, reader, target, as_of
        self._code: dict[IndexFile, ReleaseCode] = {}

    def require_index(self) -> None:
        """Raises Unreachable within seconds, where a command can do without the index."""

        def probe() -> Unreachable | None:
            try:
                self._session.http.probe(f"{self._session.index_url}/pip/")
            except Unreachable as error:
                return None if isinstance(error, HttpError) and error.code in (404, 416) else error
            return None

        if error := self._session.once("index outage", probe):
            raise error

    def releases(self, name: str) -> list[IndexFile]:
        """One file of each final release, for any machine, oldest first."""

        def find() -> list[IndexFile]:
            files = (each for each in self._session.source().files(name) if not each.yanked)
            known = (each for each in files if not (self._as_of and (each.uploaded or self._as_of) > self._as_of))
            best = {each.version: each for each in sorted(known, key=likeness)}
            return [best[version] for version in sorted(best) if not version.is_prerelease]

        return self._session.once(f"releases {name} {self._as_of}", find)

    def current_at(self, name: str, when: datetime | None) -> IndexFile | None:
        earlier = (each for each in reversed(self.releases(name)) if when and each.uploaded and each.uploaded <= when)
        return next(earlier, None)

    def answer(self, name: str, version: Version, need: NeededName) -> Answer:
        file = next((each for each in self.releases(name) if each.version == version), None)
        return self._answer(file, need) if file else Answer.UNKNOWN

    def with_providers(
        self, need: NeededName, lacking: Version, when: datetime | None, *, sure: bool = False
    ) -> NeededName:
        """Adds the provider's releases, on one side of `lacking`, that have it. `when` is the importer's date.

        `sure` takes only releases that are seen to have it, for a name that was missed where the code does not tell.
        """
        assert need.provider
        older, newer = self._around(need.provider, lacking)
        # The importer's authors ran it with this one, so it counts even where it cannot be read for sure.
        then = self.current_at(need.provider, when)
        guesses = [(side, side.index(then), not sure) for side in (older, newer) if then and then in side]
        guesses += [(side, place, False) for side in (newer, older) for place in gallop(len(side), _LONGEST_STEP)]
        having = {Answer.YES} if sure else {Answer.YES, Answer.UNKNOWN}
        for side, place, trusted in guesses:
            answer = self._answer(side[place], need)
            if answer is Answer.YES or (trusted and answer is Answer.UNKNOWN):
                first = bisect_left(side, True, hi=place, key=lambda file: self._answer(file, need) in having)
                nearest, edge = side[first].version, side[first - 1].version if first else lacking
                versions = SpecifierSet(f"<{edge.public}" if side is older else f">={nearest}")
                if side is newer and self._answer(side[-1], need) not in having:
                    # It went again, and pip would take the newest release.
                    until = self.with_providers(need, side[-1].version, side[first].uploaded, sure=sure)
                    versions &= until.provided_by or ""
                last_python = self._last_python(need.provider, nearest, versions) if side is older else None
                return replace(need, provided_by=versions, nearest=nearest, last_python=last_python)
        return need

    def with_pythons(self, need: NeededName) -> NeededName:
        minors = [each for each in stdlib.MINORS if not stdlib.lacks(need.dotted, (3, each))]
        if minors and minors[0] > self._target.python.minor:
            return replace(need, provided_by=SpecifierSet(f">=3.{minors[0]}"), nearest=Version(f"3.{minors[0]}"))
        if minors:
            return replace(need, provided_by=SpecifierSet(f"<3.{minors[-1] + 1}"), nearest=Version(f"3.{minors[-1]}"))
        return need

    def needed_by(self, importer: Build, found: Need, need: NeededName) -> SpecifierSet:
        """A name that came later is needed from some release on; any other, up to some release.

        The other side is left open: a release from long before the need is no way round it.
        """
        older, newer = self._around(importer.name, importer.version)
        side = older if need.came_later else newer
        # One file is quick to read, and nearly always tells. Only the release that it points to is read in full.
        first = _first(side, lambda file: not file_needs(self.code(file), found))
        if first is not None:
            rest = side[first:]
            further = _first(rest, lambda file: still_needs(self.code(file), found) is Answer.NO)
            first = None if further is None else first + further
        if first is None:
            return SpecifierSet()
        if need.came_later:
            return SpecifierSet(f">={(side[first - 1] if first else importer).version.public}")
        return SpecifierSet(f"<{side[first].version}")

    def code(self, file: IndexFile) -> ReleaseCode:
        if file not in self._code:
            self._code[file] = self._reader.release(file.name, remote_files(self._session, file.name, file.artifact))
        return self._code[file]

    def _answer(self, file: IndexFile, need: NeededName) -> Answer:
        return provides(self.code(file), need.module, need.name)

    def _around(self, name: str, version: Version) -> tuple[list[IndexFile], list[IndexFile]]:
        """The older releases and the newer, each with the nearest first."""
        releases, public = self.releases(name), Version(version.public)
        return [r for r in reversed(releases) if r.version < public], [r for r in releases if r.version > public]

    def _last_python(self, name: str, nearest: Version, versions: SpecifierSet) -> Version | None:
        """Old compiled code seldom builds on a new Python."""
        files = [each for each in self._session.source().files(name) if each.version in versions and each.is_wheel]
        is_compiled = not any(each.version == nearest and each.filename.endswith("any.whl") for each in files)

        def has_wheel(minor: int) -> bool:
            usable = releases_for(files, replace(self._target, python=Version(f"3.{minor}")))
            return any(not release.file.filename.endswith("any.whl") for release in usable)

        minors = range(self._target.python.minor, stdlib.MINORS[0], -1) if is_compiled else range(0)
        last = next(filter(has_wheel, minors), None)
        return Version(f"3.{last}") if last and last != self._target.python.minor else None


def gallop(length: int, longest_step: int | None = None) -> Iterator[int]:
    """0, 1, 3, 7 and so on, ending with the last place."""
    place = 0
    while place < length - 1:
        yield place
        place += min(place + 1, max(longest_step or length, length // 16))
    if length:
        yield length - 1


def _first(side: Sequence[IndexFile], holds: Callable[[IndexFile], bool]) -> int | None:
    low = 0
    for place in gallop(len(side)):
        if holds(side[place]):
            return bisect_left(side, True, lo=low, hi=place, key=holds)
        low = place + 1
    return None
