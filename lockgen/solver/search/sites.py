"""Wheels on the sites of a package's own makers, which are asked without being named."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.catalogue.labels import variant_for
from lockgen.catalogue.source_rows import SiteRow
from lockgen.indexes.extra import LoginRefused
from lockgen.indexes.flat import EmptyPage, PlacedFile
from lockgen.model.build import TORCH
from lockgen.model.errors import Unreachable
from lockgen.model.origin import Index, Url
from lockgen.model.source import IndexFile
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack
from lockgen.model.urls import public_text
from lockgen.runtime.concurrency import in_parallel
from lockgen.runtime.http import HttpError
from lockgen.runtime.runtime import FRESH_SECONDS
from lockgen.session import Session


@dataclass(frozen=True)
class SkippedSite:
    site: SiteRow
    error: Unreachable


class MakersSites:
    def __init__(self, session: Session, spec: Spec, present: Stack) -> None:
        self._session, self._spec, self._present = session, spec, present
        self.skipped: dict[str, SkippedSite] = {}
        """By package."""

    def of(self, name: str) -> list[SiteRow]:
        return [site for site in self._session.catalogue.sites if site.makers and site.has(name)]

    def wheels(self, name: str, variant: str | None, on_index: list[IndexFile]) -> list[IndexFile]:
        """Those that add to the default index's. A site that cannot be had is noted, and gives none."""
        found: list[IndexFile] = []
        for site in self.of(name):
            lacking = _without_wheels(on_index) if site.for_sdists else None
            if lacking == set():
                continue
            try:
                files = self._files(site, name, variant)
            except Unreachable as error:
                self.skipped[name] = SkippedSite(site, error)
            else:
                found += (each for each in files if lacking is None or Version(each.version.public) in lacking)
        if not found:
            return []
        released: dict[str, str] = {}
        for file in on_index:
            if file.upload_time:
                released[file.version.public] = min(file.upload_time, released.get(file.version.public, "9"))
        there = {file.filename for file in on_index}
        # A site tells no dates, but a wheel is no older than its release.
        dated = (replace(each, upload_time=each.upload_time or released.get(each.version.public)) for each in found)
        return list({each.url: each for each in dated if each.index.flat or each.filename not in there}.values())

    def _files(self, site: SiteRow, name: str, variant: str | None) -> list[IndexFile]:
        def ask(page: Index) -> list[IndexFile]:
            return self._session.once(f"site {page} {name}", lambda: self._listed(page, name))

        pages = self._pages(site, variant)
        # One alone first, and once for the site: a host that is down then costs one wait.
        if pages and (error := self._session.once(f"site {site.name}", lambda: _failure(lambda: ask(pages[0])))):
            raise error
        return [file for files in in_parallel(ask, pages) for file in files]

    def _listed(self, page: Index, name: str) -> list[IndexFile]:
        session, url = self._session, str(page.url)
        store, key = session.store("listings"), f"absent {public_text(session.settings.rewrite(url))} {name}"
        if not session.asks_again(name) and store.get(key, max_age=FRESH_SECONDS):
            return []
        try:
            files = session.source(page).files(name)
        except (HttpError, LoginRefused, EmptyPage) as error:
            # A bucket answers 403 for what it lacks.
            if not isinstance(error, EmptyPage) and error.code not in (403, 404):
                raise
            store.put(key, True)
            return []
        return [
            replace(PlacedFile(**vars(file)), origin=Url(public_text(self._before_mirrors(file.url, url))))
            for file in files
            if file.is_wheel
        ]

    def _before_mirrors(self, url: str, page: str) -> str:
        """A mirror's page links to the mirror, and a lock must serve those who have another."""
        for prefix, replacement in self._session.settings.mirrors:
            if page.startswith(prefix) and url.startswith(mirror := replacement.rstrip("/") + "/"):
                return f"{prefix.rstrip('/')}/{url.removeprefix(mirror)}"
        return url

    def _pages(self, site: SiteRow, variant: str | None) -> list[Index]:
        """For each torch that could be chosen, newest first."""
        builds = [(torch, each) for torch, own in self._torches(variant) for each in site.variants or (own,)]
        pages = (site.page(torch, each) for torch, each in builds if site.torch is None or torch in site.torch)
        return list(dict.fromkeys(pages)) if "{" in site.url else [site.page(Version("0"), "")]

    def _torches(self, variant: str | None) -> Iterable[tuple[Version, str]]:
        spec, there = self._spec, self._present.torch
        if there and there.torch and (own := variant_for(there.torch.accelerator)):
            yield Version(there.version.base_version), own
        named = [each for each in (*spec.requires, *spec.constraints) if isinstance(each, Requirement)]
        limits = [one for each in named if each.name == TORCH and not each.marker for one in each.specifier]
        for row in reversed(self._session.catalogue.torches.releases.values()):
            own = variant or variant_for(row.accelerator)
            is_allowed = all(row.version in one or "+" in one.version for one in limits)
            is_out = not (spec.as_of and row.released and row.released > spec.as_of)
            runs = row.platform == spec.target.platform and (row.python is None or spec.target.python in row.python)
            if own and is_allowed and is_out and runs:
                yield row.version, own


def _failure(ask: Callable[[], object]) -> Unreachable | None:
    try:
        ask()
    except Unreachable as error:
        return error
    return None


def _without_wheels(files: list[IndexFile]) -> set[Version]:
    """Less those that only hold the name."""
    versions = {file.version for file in files} - {file.version for file in files if file.is_wheel}
    return {each for each in versions if not each.is_prerelease and each >= Version("0.1")}
