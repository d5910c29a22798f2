"""From the entries of a lock to builds: where each file can be read, and what it requires."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.backends.git import checkout_artifact
from lockgen.catalogue.labels import label_in, minor_of
from lockgen.indexes.metadata import wheel_metadata
from lockgen.lockfiles.contents import LockContents, LockEntry
from lockgen.model.build import TORCH, Artifact, Build
from lockgen.model.errors import BadInput, Undecided, Unreachable
from lockgen.model.metadata import Metadata
from lockgen.model.origin import PYTORCH_INDEX_URL, FromIndex, Git, Index, Local, Url, pytorch_index
from lockgen.model.source import IndexFile
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.model.urls import host_of, public_text, without_credentials
from lockgen.report.wording import listed
from lockgen.runtime.http import HttpError
from lockgen.runtime.runtime import FRESH_SECONDS
from lockgen.session import Session

# Raise the number when what is kept changes.
_STORE = "locked-files-1"
_VARIANT = re.compile(rf"{re.escape(PYTORCH_INDEX_URL)}/(cu\d+|cpu|xpu|rocm[\d.]+)(/|$)")
_THREADS = 16


@dataclass(frozen=True)
class LockedBuild:
    build: Build
    """A source is not yet described as compiled: that depends on how it is installed."""
    entry: LockEntry
    metadata: Metadata | None = None
    """Where the wheel's own was read."""
    file: IndexFile | None = None
    """The very same file on the default index."""
    unread: str | None = None
    """The source that could not be reached."""


@dataclass(frozen=True)
class LockedStack:
    packages: Mapping[str, LockedBuild] = field(default_factory=dict)

    @property
    def stack(self) -> Stack:
        """`audit` also needs its binaries, libraries and imports read."""
        return Stack(each.build for each in self.packages.values())

    @property
    def dependencies(self) -> dict[str, tuple[str, ...]]:
        return {name: each.entry.dependencies for name, each in self.packages.items()}

    @property
    def assumptions(self) -> list[str]:
        unread: dict[str, list[str]] = {}
        for name, each in sorted(self.packages.items()):
            if each.unread:
                unread.setdefault(each.unread, []).append(name)
        return [
            f"{source} was not read. File names and the catalogue stand in for {listed(names)}."
            for source, names in unread.items()
        ]


def locked_stack(session: Session, contents: LockContents, target: Target, folder: Path) -> LockedStack:
    """Local paths start at `folder`. Entries with no file for the target are left out.

    Raises Unreachable if the default index is.
    """
    reader = _EntryReader(session, target, folder)
    with ThreadPoolExecutor(_THREADS) as workers:
        read = list(workers.map(reader.read, (each for each in contents.entries.values() if each.artifact)))
    return LockedStack({each.build.name: each for each in (*reader.of_conda(contents.conda), *read)})


@dataclass(frozen=True)
class _EntryReader:
    session: Session
    target: Target
    folder: Path

    def read(self, entry: LockEntry) -> LockedBuild:
        artifact, file, metadata, unread = entry.artifact, None, None, None
        assert artifact is not None
        match artifact.origin:
            case Local(path):
                artifact = replace(artifact, origin=replace(artifact.origin, path=str(self.folder / path)))
                if not (self.folder / path).exists():
                    artifact, unread = replace(artifact, origin=Url("")), path
                elif artifact.is_wheel:
                    metadata = wheel_metadata(self.folder / path, artifact.filename or "")
            case Git(url):
                try:
                    checkout_artifact(self.session, artifact)
                except (Unreachable, BadInput):
                    artifact, unread = Artifact(Git(url)), url
            case Url(url) if file := self._on_index(entry, artifact):
                artifact = file.artifact
                metadata = self.session.source().metadata(file) if file.is_wheel else None
            case Url(url):
                url = url or self._url_on(entry, artifact)
                artifact = replace(artifact, origin=Url(url))
                metadata = self._remote_metadata(url, artifact)
                if not (metadata or (not artifact.is_wheel and self._answers(url))):
                    unread = entry.index or (host_of(url) if url else "An index that the lock does not name")
                if variant := _VARIANT.match(entry.index or url):
                    artifact = replace(artifact, origin=FromIndex(pytorch_index(variant[1])))
                elif unread:
                    artifact = replace(artifact, origin=Url(""))
        requires = metadata.requires if metadata else ()
        build = Build(entry.name, entry.version, artifact)
        if artifact.is_wheel or entry.name == TORCH:
            build = self._described(entry.name, entry.version, artifact, requires)
        return LockedBuild(build, entry, metadata, file, unread)

    def _described(self, name: str, version: Version, artifact: Artifact, requires: tuple[str, ...] = ()) -> Build:
        catalogue = self.session.catalogue
        return catalogue.describe(name, version, artifact=artifact, requires=requires, platform=self.target.platform)

    def _on_index(self, entry: LockEntry, artifact: Artifact) -> IndexFile | None:
        """By name and hash, so that it does not matter through which mirror the lock was made."""
        session, filename = self.session, artifact.filename or ""
        # Public indexes take no labelled versions.
        if label_in(filename) and host_of(entry.index or "") != host_of(session.public_index_url):
            return None
        store, key = session.store(_STORE), f"{session.public_index_url} {filename} {artifact.sha256}"
        # A file stays what it is, but one that is absent may yet be uploaded.
        if not (row := store.get(key)) and store.get(key, max_age=FRESH_SECONDS) is None:
            same = (each for each in session.source().files(entry.name) if each.filename == filename)
            file = next((each for each in same if len({each.sha256, artifact.sha256} - {None}) < 2), None)
            row = [without_credentials(file.url), file.sha256 or artifact.sha256, file.size] if file else []
            if file and "?" in file.url:
                return file
            store.put(key, row)
        if not row:
            return None
        session.http.trust(row[0])
        return IndexFile(entry.name, entry.version, filename, session.with_login(row[0]), row[1], row[2])

    def _url_on(self, entry: LockEntry, artifact: Artifact) -> str:
        """Poetry names only the index and the file."""
        if not (entry.index and self.session.http.permits(entry.index)):
            return ""
        store, key = self.session.store(_STORE), f"{entry.index} {artifact.filename}"
        if (url := store.get(key, max_age=FRESH_SECONDS)) is None:
            url = ""
            with suppress(Undecided):
                files = self.session.source(Index(host_of(entry.index), url=entry.index)).files(entry.name)
                url = next((public_text(each.url) for each in files if each.filename == artifact.filename), "")
            store.put(key, url)
        return str(url)

    def _remote_metadata(self, url: str, artifact: Artifact) -> Metadata | None:
        if artifact.is_wheel and self._answers(url):
            file = IndexFile("", Version("0"), artifact.filename or "", url, artifact.sha256, artifact.size)
            with suppress(Undecided):
                return self.session.source().metadata(file)
        return None

    def _answers(self, url: str) -> bool:
        """Each host is asked once, so that one which is down costs one wait."""

        def probe() -> bool:
            try:
                self.session.http.probe(url)
            except Unreachable as error:
                # The lack of one file says nothing of the others.
                return isinstance(error, HttpError) and error.code == 404
            return True

        is_permitted = url.startswith("http") and self.session.http.permits(url)
        return is_permitted and self.session.once(f"answers {host_of(url)}", probe)

    def of_conda(self, entries: tuple[LockEntry, ...]) -> list[LockedBuild]:
        """The Python packages among them. conda's solver has already matched its extensions to its torch."""
        renamed = self.session.catalogue.plans.by_conda_name if entries else {}

        def distribution(name: str) -> str:
            return canonicalize_name(renamed.get(name, name))

        found: dict[str, LockedBuild] = {}
        for entry in entries:
            if entry.artifact and "python" in entry.dependencies and entry.name not in ("python-abi", "python_abi"):
                name, needs = distribution(entry.name), tuple(map(distribution, entry.dependencies))
                build = self._described(name, entry.version, entry.artifact)
                found[name] = LockedBuild(build, replace(entry, name=name, dependencies=needs))
        for name, each in found.items():
            built_for, needs = each.build.built_for, tuple(n for n in each.entry.dependencies if n in found)
            if built_for and not (built_for.torch or built_for.torch_range) and TORCH in needs:
                built_for = replace(built_for, torch=minor_of(found[TORCH].build.version))
            build = replace(each.build, built_for=built_for)
            found[name] = LockedBuild(build, replace(each.entry, dependencies=needs))
        return list(found.values())
