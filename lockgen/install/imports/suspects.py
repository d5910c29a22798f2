"""Which package a traceback points to, and which of its releases might be tried instead."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, pairwise
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.indexes.releases import Release, releases_for
from lockgen.install.imports.probe import Failure
from lockgen.model.build import Build
from lockgen.model.lock import Resolution
from lockgen.model.origin import FromIndex
from lockgen.model.spec import Spec
from lockgen.scan.imports.lookup import lineage
from lockgen.scan.imports.sources import file_on_index
from lockgen.scan.installed import read_environment
from lockgen.session import Session


@dataclass(frozen=True)
class Suspect:
    importer: Build
    provider: str
    versions: tuple[Version, ...]
    """To try, newest first. The last was current when the importer was published."""
    module: str
    """What the importer uses of it, as far as that is known."""


class Suspects:
    """For one installed stack."""

    def __init__(self, session: Session, spec: Spec, resolution: Resolution, prefix: Path) -> None:
        self._session, self._spec, self._resolution, self._stack = session, spec, resolution, resolution.stack
        self._owners = {
            path.partition(".")[0].removesuffix("/__init__").replace("/", "."): name
            for name, package in read_environment(prefix, outside=False).distributions.items()
            for path in package.paths()
            if path.endswith((".py", ".so"))
        }

    def owner(self, module: str) -> str | None:
        return next((self._owners[each] for each in reversed(lineage(module)) if each in self._owners), None)

    def of(self, failure: Failure) -> Iterator[Suspect]:
        """The likeliest first."""
        pairs, named = list(dict.fromkeys(self._pairs(failure))), self._named(failure)
        seen = set()
        # An importer may have been broken from its first day, so the requested package's date is a second guess.
        for dated in (None, failure.entry.package):
            for importer, provider in pairs:
                versions = self._earlier(provider, self._date(dated or importer))
                if versions and (provider, versions) not in seen:
                    seen.add((provider, versions))
                    yield Suspect(self._stack[importer], provider, versions, named.get(provider, provider))

    def _pairs(self, failure: Failure) -> Iterator[tuple[str, str]]:
        """Importer and provider."""
        owners = [failure.entry.package, *(self.owner(module) for module, _ in failure.frames)]
        chain = [name for name, _ in groupby(name for name in owners if name and name in self._stack)]
        calls = list(pairwise(chain))[::-1]
        yield from ((chain[-1], name) for name in self._named(failure) if name != chain[-1])
        yield from calls[:1]
        direct = self._resolution.dependencies.get(chain[-1], ())
        yield from ((chain[-1], name) for name in sorted(direct, key=self._cost))
        yield from calls[1:]
        yield from ((chain[-1], name) for name in sorted(self._resolution.needed_for(chain[-1]), key=self._cost))

    def _named(self, failure: Failure) -> dict[str, str]:
        """The packages that the message or the failing line speaks of, each with its module."""
        words = re.findall(r"[A-Za-z_][\w.]*\w", failure.error)
        found = [(self.owner(module), module) for module in (*failure.named, *words, *map(str.lower, words))]
        if absent := failure.absent_module:
            found.insert(0, (self._session.catalogue.provider_of(absent) or self.owner(absent), absent))
        named: dict[str, str] = {}
        for name, module in found:
            if name and (name in self._stack or module == absent):
                named.setdefault(name, module)
        return named

    def _cost(self, name: str) -> tuple[int, bool, str]:
        """What is compiled breaks its users most often, but torch takes gigabytes to try."""
        build = self._stack.get(name)
        is_pure = not build or (build.filename or "").endswith("any.whl")
        return bool(build and (build.torch or build.built_for)), is_pure, name

    def _date(self, name: str) -> datetime | None:
        build = self._stack[name]
        file = file_on_index(self._session, build) if isinstance(build.origin, FromIndex) else None
        return file.uploaded if file else None

    def _earlier(self, name: str, when: datetime | None) -> tuple[Version, ...]:
        """With no date to go by, all of them."""
        spec, present = self._spec, self._stack.get(name)
        if present and not isinstance(present.origin, FromIndex):
            return ()
        files = [each for each in self._session.source().files(name) if not each.yanked]
        releases = [each for each in releases_for(files, spec.target, spec.as_of) if not each.version.is_prerelease]
        releases = [each for each in releases if each.wheel] or releases
        then = next((each.version for each in releases if _was_out(each, when)), None)
        asked = [each.specifier for each in spec.requires if isinstance(each, Requirement) and each.name == name]
        return tuple(
            version
            for version in (each.version for each in releases)
            if (not present or version < Version(present.version.public)) and (not then or version >= then)
            if all(version in specifier for specifier in asked)
        )


def _was_out(release: Release, when: datetime | None) -> bool:
    return bool(when and release.file.uploaded and release.file.uploaded <= when)
