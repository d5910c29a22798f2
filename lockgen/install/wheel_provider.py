"""Where each package's wheel comes from: the index, another host, a build or a bundle."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lockgen.artifacts import artifact_url, fetch_artifact
from lockgen.indexes.downloads import is_fetched
from lockgen.indexes.extra import LoginRefused
from lockgen.install.build.wheels import build_wheel, cached_wheel
from lockgen.install.bundle_format import Bundle
from lockgen.install.selection import Item, Selection
from lockgen.model.build import TORCH
from lockgen.model.causes.locks import UnreachableFile
from lockgen.model.errors import Refusal, Undecided, Unreachable
from lockgen.model.fixes import RunCommand
from lockgen.model.origin import FROM_DEFAULT_INDEX, PYTORCH_INDEX_URL, FromIndex, Git, Local, Url
from lockgen.model.problem import Code, Problem
from lockgen.model.urls import host_of, without_credentials
from lockgen.runtime.concurrency import in_parallel
from lockgen.runtime.files import COPY_AGAIN, sha256_of
from lockgen.session import Session


@dataclass(frozen=True)
class Wheel:
    name: str
    filename: str
    sha256: str
    size: int
    where: str | Path
    """A URL for uv to download, or a file."""


@dataclass
class WheelProvider:
    session: Session
    selection: Selection
    retry: Callable[..., str]
    """Gives the user's command with further arguments."""
    bundle: Bundle | None = None
    from_lock: bool = True
    """Otherwise nothing can be left out, and whatever the catalogue has a recipe for can be built."""
    _files: dict[str, Path] = field(default_factory=dict)
    _reached: set[str] = field(default_factory=set)

    @property
    def local(self) -> Path | None:
        return self.bundle.files if self.bundle else None

    def require_reach(self, names: Collection[str]) -> None:
        """Finds out in seconds, before any large download, whether something cannot be had."""
        problems = list(filter(None, in_parallel(self._check_reach, sorted(set(names) - self._reached))))
        if problems:
            raise Undecided(*problems)
        self._reached.update(names)

    def is_at_hand(self, name: str) -> bool:
        """Whether it can be had without a build and without any host but the index."""
        item = self.selection.items[name]
        if item.from_source:
            return self.built(name) is not None
        return bool(self.bundle) or not isinstance(item.artifact.origin, Url) or is_fetched(self.session, item.artifact)

    def built(self, name: str) -> Path | None:
        if name not in self._files:
            if self.bundle and name in self.bundle.built:
                return self.bundle.files / self.bundle.built[name].filename
            if wheel := cached_wheel(self.session, self.selection.resolution, name, self.selection.folder):
                self._files[name] = wheel
        return self._files.get(name)

    def unbuilt(self, names: Iterable[str]) -> set[str]:
        return {name for name in names if self.selection.items[name].from_source and not self.built(name)}

    def build(self, name: str, python: Path) -> None:
        resolution, folder = self.selection.resolution, self.selection.folder
        self._files[name] = build_wheel(self.session, resolution, name, folder, python, local=self.local)

    def fetch(self, name: str) -> Path:
        """A prebuilt wheel as a file, which uv is then given in place of its URL."""
        artifact = self.selection.items[name].artifact
        if name not in self._files:
            if self.bundle:
                self._files[name] = self.bundle.files / str(artifact.filename)
            elif isinstance(artifact.origin, Local):
                self._files[name] = (self.selection.folder / artifact.origin.path).absolute()
            else:
                self._files[name] = fetch_artifact(self.session, name, artifact)
        return self._files[name]

    def wheels(self, names: Collection[str], *, afresh: bool = False) -> list[Wheel]:
        return in_parallel(lambda name: self._wheel(name, afresh=afresh), sorted(names))

    def _wheel(self, name: str, *, afresh: bool) -> Wheel:
        item = self.selection.items[name]
        artifact = item.artifact
        if item.from_source:
            file = self.built(name)
            assert file is not None
            bundled = self.bundle.built.get(name) if self.bundle else None
            return Wheel(name, file.name, bundled.sha256 if bundled else sha256_of(file), file.stat().st_size, file)
        # uv unpacks as it downloads. Other hosts go through lockgen's cache, which a later mirror then shares.
        streamed = artifact.origin == FROM_DEFAULT_INDEX and not self.bundle and name not in self._files
        where = (streamed and self._url(item, afresh=afresh)) or self.fetch(name)
        return Wheel(name, str(artifact.filename), str(artifact.sha256), artifact.size or 0, where)

    def _url(self, item: Item, *, afresh: bool) -> str | None:
        """None where uv would need a login other than the index's, which it has."""
        url = self.session.settings.rewrite(artifact_url(self.session, item.build.name, item.artifact, afresh=afresh))
        public = without_credentials(url)
        if "?" in url or url.startswith("file:"):
            return None
        return public if public == url or host_of(url) == host_of(self.session.public_index_url) else None

    def _check_reach(self, name: str) -> Problem | None:
        item = self.selection.items[name]
        artifact, origin = item.artifact, item.artifact.origin
        file = self.built(name) if item.from_source else None
        if not item.from_source and (self.bundle or isinstance(origin, Local)):
            file = self.fetch(name)
        if file and not file.is_file():
            fix = COPY_AGAIN if self.bundle else None
            raise Refusal(Problem.plain(Code.MISSING_FILE, f"{file} is missing", package=name, fix=fix))
        if file or self.bundle:
            return None
        try:
            if isinstance(origin, Git):
                from lockgen.backends.git import checkout_artifact

                checkout_artifact(self.session, artifact)
            elif artifact.is_download and origin != FROM_DEFAULT_INDEX and not is_fetched(self.session, artifact):
                self.session.http.probe(artifact_url(self.session, name, artifact))
        except Unreachable as error:
            cause = UnreachableFile(artifact.filename or name, error.problems[0].cause)
            # A login is no matter for a mirror.
            fixes = error.problems[0].fixes if isinstance(error, LoginRefused) else tuple(self._options(item))
            return Problem(Code.UNREACHABLE, cause, package=name, fixes=fixes)
        return None

    def _options(self, item: Item) -> Iterator[RunCommand]:
        name, origin = item.build.name, item.artifact.origin
        url = origin.url.removeprefix("git+") if isinstance(origin, Git | Url) else PYTORCH_INDEX_URL
        url = origin.index.url if isinstance(origin, FromIndex) and origin.index.url else url
        host = "/".join(url.split("/")[:3])
        yield RunCommand(self.retry("--mirror", f"{host}=https://YOUR-MIRROR"), "a folder will do too")
        row = None if self.from_lock else self.session.catalogue.package(name)
        if not item.from_source and (name in self.selection.resolution.recipes or (row and row.build)):
            yield RunCommand(self.retry("--build", name), "compile it here")
        if self.from_lock and name != TORCH:
            yield RunCommand(self.retry("--without", name), "leave it out")
