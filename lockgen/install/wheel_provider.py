"""Where each package's wheel comes from: the index, another host, a build or a bundle."""

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from lockgen.artifacts import artifact_url, fetch_artifact
from lockgen.indexes.downloads import is_fetched
from lockgen.install.build.wheels import build_wheel, cached_wheel
from lockgen.install.bundle_format import Bundle
from lockgen.install.selection import Item, Selection
from lockgen.model.build import TORCH
from lockgen.model.errors import Refusal, Undecided, Unreachable
from lockgen.model.origin import PYTORCH_INDEX_URL
from lockgen.model.problem import Code, Problem
from lockgen.model.urls import host_of, without_credentials
from lockgen.runtime.files import sha256_of
from lockgen.session import Session

T = TypeVar("T")


@dataclass(frozen=True)
class Wheel:
    name: str
    filename: str
    sha256: str
    size: int
    where: str | Path
    """An address for uv to download, or a file."""


def in_parallel(work: Callable[[str], T], names: Iterable[str]) -> list[T]:
    pool = ThreadPoolExecutor(16)
    try:
        return list(pool.map(work, names))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class WheelProvider:
    def __init__(
        self, session: Session, selection: Selection, bundle: Bundle | None, retry: Callable[..., str]
    ) -> None:
        """`retry` gives the user's command with further arguments."""
        self._session = session
        self._selection = selection
        self.bundle = bundle
        self._retry = retry
        self._files: dict[str, Path] = {}
        self._reached: set[str] = set()
        self.local = bundle.files if bundle else None

    def require_reach(self, names: Collection[str]) -> None:
        """Finds out in seconds, before any large download, whether something cannot be had."""
        problems = list(filter(None, in_parallel(self._out_of_reach, sorted(set(names) - self._reached))))
        if problems:
            raise Undecided(*problems)
        self._reached.update(names)

    def is_at_hand(self, name: str) -> bool:
        """Whether it can be had without a build and without any host but the index."""
        item = self._selection.items[name]
        if item.from_source:
            return self.built(name) is not None
        return bool(self.bundle) or item.artifact.source != "url" or is_fetched(self._session, item.artifact)

    def built(self, name: str) -> Path | None:
        if name not in self._files:
            if self.bundle and name in self.bundle.built:
                return self.bundle.files / self.bundle.built[name].filename
            if wheel := cached_wheel(self._session, self._selection.resolution, name, self._selection.folder):
                self._files[name] = wheel
        return self._files.get(name)

    def build(self, name: str, python: Path) -> None:
        resolution, folder = self._selection.resolution, self._selection.folder
        self._files[name] = build_wheel(self._session, resolution, name, folder, python, local=self.local)

    def fetch(self, name: str) -> Path:
        """A prebuilt wheel as a file, which uv is then given in place of its address."""
        artifact = self._selection.items[name].artifact
        if name not in self._files:
            if self.bundle:
                self._files[name] = self.bundle.files / str(artifact.filename)
            elif artifact.source == "path":
                self._files[name] = (self._selection.folder / str(artifact.location)).absolute()
            else:
                self._files[name] = fetch_artifact(self._session, name, artifact)
        return self._files[name]

    def wheels(self, names: Collection[str], *, afresh: bool = False) -> list[Wheel]:
        return in_parallel(lambda name: self._wheel(name, afresh=afresh), sorted(names))

    def _wheel(self, name: str, *, afresh: bool) -> Wheel:
        item = self._selection.items[name]
        artifact = item.artifact
        if item.from_source:
            file = self.built(name)
            assert file is not None
            bundled = self.bundle.built.get(name) if self.bundle else None
            return Wheel(name, file.name, bundled.sha256 if bundled else sha256_of(file), file.stat().st_size, file)
        # uv unpacks as it downloads. Other hosts go through lockgen's cache, which a later mirror then shares.
        streamed = artifact.source == "index" and not self.bundle and name not in self._files
        address = self._address(item, afresh=afresh) if streamed else None
        where = address or self.fetch(name)
        return Wheel(name, str(artifact.filename), str(artifact.sha256), artifact.size or 0, where)

    def _address(self, item: Item, *, afresh: bool) -> str | None:
        """None where uv would need a login other than the index's, which it has."""
        url = artifact_url(self._session, item.build.name, item.artifact, afresh=afresh)
        address = self._session.settings.rewrite(url)
        public = without_credentials(address)
        if "?" in address or address.startswith("file:"):
            return None
        return public if public == address or host_of(address) == host_of(self._session.public_index_url) else None

    def _out_of_reach(self, name: str) -> Problem | None:
        item = self._selection.items[name]
        artifact = item.artifact
        built = self.built(name) if item.from_source else None
        if not item.from_source and (self.bundle or artifact.source == "path"):
            self._require_file(name, self.fetch(name))
        elif built:
            self._require_file(name, built)
        elif self.bundle:
            return None
        elif artifact.source == "git":
            from lockgen.backends.git import checkout_artifact

            try:
                checkout_artifact(self._session, artifact)
            except Unreachable as error:
                return self._ways_on(item, error)
        elif artifact.source in ("url", "pytorch") and not is_fetched(self._session, artifact):
            try:
                self._session.http.probe(artifact_url(self._session, name, artifact))
            except Unreachable as error:
                return self._ways_on(item, error)
        return None

    def _require_file(self, name: str, file: Path) -> None:
        if not file.is_file():
            fix = "copy the bundle again, or make a new one with `lockgen bundle`" if self.bundle else None
            raise Refusal(Problem.plain(Code.MISSING_FILE, f"{file} is missing", package=name, fix=fix))

    def _ways_on(self, item: Item, error: Unreachable) -> Problem:
        name, artifact = item.build.name, item.artifact
        address = PYTORCH_INDEX_URL if artifact.source == "pytorch" else str(artifact.location).removeprefix("git+")
        origin = "/".join(address.split("/")[:3])
        ways = [f"{self._retry('--mirror', f'{origin}=https://YOUR-MIRROR')}   # a folder will do too"]
        if name in self._selection.resolution.recipes and not item.from_source:
            ways.append(f"{self._retry('--build', name)}   # compile it here")
        if name != TORCH:
            ways.append(f"{self._retry('--without', name)}   # leave it out")
        message = f"{artifact.filename or name} is out of reach: {error}. Nothing was changed."
        return Problem.plain(Code.UNREACHABLE, message, package=name, fix="\n".join(ways))
