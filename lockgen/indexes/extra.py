"""Indexes beside the default one: how each is opened, and which of them has a package."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from lockgen.indexes.flat import FlatFolder, FlatPage
from lockgen.indexes.simple import SimpleIndex
from lockgen.model.build import Artifact
from lockgen.model.errors import Unreachable
from lockgen.model.metadata import Metadata
from lockgen.model.origin import DEFAULT_INDEX, ExtraIndex, FromIndex, Index, login_prefix
from lockgen.model.source import IndexFile, PackageSource
from lockgen.runtime.http import HttpError
from lockgen.runtime.logins import Login, login_from_variables
from lockgen.runtime.runtime import Runtime


def open_index(runtime: Runtime, index: Index, start: Path) -> PackageSource:
    """A folder's path begins at `start`."""
    if index.is_local:
        return FlatFolder(runtime, index, start)
    admit(runtime, index, login_from_variables(index.name))
    return _RemoteIndex(
        runtime, index, FlatPage(runtime, index) if index.flat else SimpleIndex(runtime, index, lambda _: None)
    )


def admit(runtime: Runtime, index: Index, login: Login | None = None) -> None:
    _trust_if_here(runtime, str(index.url))
    if login:
        runtime.http.logins.add(runtime.settings.rewrite(str(index.url)), login)


def _trust_if_here(runtime: Runtime, url: str) -> None:
    """No firewall stands before this machine itself. Any other host is contacted only as the settings allow."""
    if _is_here(url):
        runtime.http.trust(url)


def _is_here(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class _RemoteIndex:
    runtime: Runtime
    index: Index
    source: PackageSource

    def files(self, name: str) -> list[IndexFile]:
        with self._naming_the_login():
            files = self.source.files(name)
        for file in files if _is_here(str(self.index.url)) else ():
            _trust_if_here(self.runtime, file.url)
        return files

    def metadata(self, file: IndexFile) -> Metadata:
        with self._naming_the_login():
            return self.source.metadata(file)

    def url_of(self, name: str, artifact: Artifact, *, afresh: bool = False) -> str:
        with self._naming_the_login():
            url = self.source.url_of(name, artifact, afresh=afresh)
        if _is_here(str(self.index.url)):
            _trust_if_here(self.runtime, url)
        return url

    @contextmanager
    def _naming_the_login(self) -> Iterator[None]:
        try:
            yield
        except HttpError as error:
            if error.code not in (401, 403):
                raise
            raise LoginRefused(self.index, error) from error


class LoginRefused(Unreachable):
    def __init__(self, index: Index, error: HttpError) -> None:
        prefix, host = login_prefix(index.name), urlsplit(str(index.url)).hostname
        fix = f"set {prefix}_USERNAME and {prefix}_PASSWORD, or put the login for {host} in ~/.netrc"
        if login_from_variables(index.name):
            fix = f"check {prefix}_USERNAME and {prefix}_PASSWORD"
        super().__init__(f"the index {index.name} refuses access: {error}", fix=fix)
        self.code = error.code


@dataclass(frozen=True)
class IndexChain:
    """A `PackageSource` of several. A package comes from the index that it is bound to, or the first that has it."""

    indexes: Sequence[ExtraIndex]
    source: Callable[[Index], PackageSource] = field(repr=False)
    merged: bool = False
    """As pip has it: a package's files are those of all."""
    has_default: bool = True

    @property
    def bound(self) -> dict[str, ExtraIndex]:
        return {name: index for index in self.indexes for name in index.packages}

    def elsewhere(self, name: str) -> list[IndexFile] | None:
        """None for a package that is the default index's alone. An index that fails is never passed over."""
        name = canonicalize_name(name)
        if own := self.bound.get(name):
            return self.source(own.index).files(name)
        found: list[IndexFile] = []
        for index in self.indexes:
            if not index.packages and (self.merged or not found):
                found += self.source(index.index).files(name)
        if found and self.merged and self.has_default:
            found += self.source(DEFAULT_INDEX).files(name)
        return found if found or not self.has_default else None

    def files(self, name: str) -> list[IndexFile]:
        found = self.elsewhere(name)
        return self.source(DEFAULT_INDEX).files(name) if found is None else found

    def metadata(self, file: IndexFile) -> Metadata:
        return self.source(file.index).metadata(file)

    def url_of(self, name: str, artifact: Artifact, *, afresh: bool = False) -> str:
        index = artifact.origin.index if isinstance(artifact.origin, FromIndex) else DEFAULT_INDEX
        return self.source(index).url_of(name, artifact, afresh=afresh)
