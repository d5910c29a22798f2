"""Builds that are newer than the catalogue, asked for only once the default index shows that there may be some."""

import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.catalogue.labels import minor_of, read_label
from lockgen.indexes.github import GITHUB_API, GitHub, token_from_environment
from lockgen.indexes.release_rows import release_wheel_rows
from lockgen.indexes.releases import releases_for
from lockgen.indexes.variants import listed_variants
from lockgen.model.build import TORCH, Build
from lockgen.model.errors import Unreachable
from lockgen.model.origin import DEFAULT_INDEX, Url, pytorch_index
from lockgen.model.problem import Code, Message, Problem
from lockgen.model.spec import Spec
from lockgen.runtime.concurrency import in_parallel
from lockgen.session import Session


class LiveReleases:
    def __init__(self, session: Session, spec: Spec) -> None:
        self._session, self._spec, self._catalogue = session, spec, session.catalogue
        self.notes: dict[str, Problem] = {}

    def learn_wheels(self, name: str, locked: Build | None) -> None:
        """Add a package's newest GitHub release files to this run's catalogue."""
        row = self._catalogue.package(name)
        if not (row and row.releases and (repository := row.releases.github)):
            return
        github = GitHub(self._session, GITHUB_API, token_from_environment())
        may_ask = name not in self.notes and self._session.http.permits(github.releases_url(repository))
        if may_ask and (new := self._beyond_catalogue(name)):

            def learn() -> None:
                assets = github.recent_assets(repository, afresh=self._session.asks_again(name))
                self._catalogue.add_wheels(name, release_wheel_rows(assets, repository, name, self._catalogue))

            try:
                self._session.once(f"live {name}", learn)
            except Unreachable as error:
                message = f"{new} is newer than the catalogue, and wheels of {name} could not be looked for: {error}"
                self.notes[name] = Problem(
                    Code.OUT_OF_REACH, Message(message), "note", name, fixes=error.problems[0].fixes
                )
        self._keep(locked, f"https://github.com/{repository}/releases/download/")

    def variants(self, versions: Sequence[Version]) -> set[str]:
        """The parts of the PyTorch index that have a torch for which the catalogue confirms none."""
        torches, target = self._catalogue.torches, self._spec.target
        minors = {row.torch for row in torches.variants.values()}
        confirmed = (each for each in minors if any(map(_is_cuda, torches.other_variants(each, target.platform))))
        newest = max(confirmed, default=None)
        new = {each.public for each in versions if newest and minor_of(each) > newest and not each.is_prerelease}
        if not new or target.cpu_only:
            return set()
        last = {row.name for row in torches.variants.values() if newest and minor_of(row.torch) >= newest}
        # The index keeps every part that it ever had, and no new torch returns to an old CUDA.
        oldest = min(filter(None, (read_label(name).cuda for name in last)), default=Version("0"))
        try:
            names = last | {name for name in listed_variants(self._session) if _cuda_of(name) >= oldest}
        except Unreachable:
            # The attempts that follow will say so.
            return set(filter(_is_cuda, last))
        wanted = sorted(name for name in names if _cuda_of(name) >= oldest)

        def has_new(name: str) -> bool:
            with suppress(Unreachable):
                files = self._session.source(pytorch_index(name)).files(TORCH)
                return any(each.version.public in new for each in releases_for(files, target, self._spec.as_of))
            return True

        return {name for name, has in zip(wanted, in_parallel(has_new, wanted), strict=True) if has}

    def _beyond_catalogue(self, name: str) -> str | None:
        """A release that the spec allows, of the package or of torch, and for which the catalogue lists no wheel yet.
        Wheels for a new torch are often added to an old release."""
        listed = [each.split("-")[1].partition("+") for each in self._catalogue.wheels(name).names]
        own = max(map(Version, {version for version, _, _ in listed}), default=Version("0"))
        if (newest := self._newest(name)) and newest > own:
            return f"{name} {newest}"
        torch = max(filter(None, (read_label(label).torch for label in {each[2] for each in listed})), default=None)
        if torch and not self._spec.target.base and (newest := self._newest(TORCH)) and minor_of(newest) > torch:
            return f"{TORCH} {newest}"
        return None

    def _newest(self, name: str) -> Version | None:
        spec = self._spec
        stated = [each for each in (*spec.requires, *spec.constraints) if isinstance(each, Requirement)]
        bounds = [each.specifier for each in stated if canonicalize_name(each.name) == name]
        releases = releases_for(self._session.source(DEFAULT_INDEX).files(name), spec.target, spec.as_of)
        finals = (each.version for each in releases if not each.version.is_prerelease)
        return next((each for each in finals if all(each in bound for bound in bounds)), None)

    def _keep(self, locked: Build | None, releases: str) -> None:
        """A wheel that was found live stays a choice for its lock, wherever that is locked again."""
        artifact = locked and locked.artifact
        if not (locked and artifact and artifact.is_wheel and isinstance(artifact.origin, Url)):
            return
        folder, _, filename = artifact.origin.url.rpartition("/")
        if folder.startswith(releases) and re.fullmatch(r"[\w.+-]+", filename := unquote(filename)):
            known = self._catalogue.wheels(locked.name).named(filename)
            if known is None:
                file = {"name": filename, "sha256": artifact.sha256, "size": artifact.size}
                row = {"package": locked.name, "url": folder, "glibc": locked.glibc and str(locked.glibc)}
                self._catalogue.add_wheels(locked.name, [row | {"files": [file]}])


def _is_cuda(variant: str) -> bool:
    return read_label(variant).cuda is not None


def _cuda_of(variant: str) -> Version:
    return read_label(variant).cuda or Version("0")
