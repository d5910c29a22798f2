"""uv's resolver with further indexes, none of which uv contacts.

lockgen lists the packages that they own in a folder, which uv asks first. A release there needs nothing until uv has
chosen it and lockgen has read it. So a conflict is a true one, and an answer is final once all of it has been read,
and the owner is known of each package that uv weighed: it steps back in silence from one that it cannot find.
"""

import json
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from urllib.parse import quote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.backends.uv.resolver import UvCompleter
from lockgen.indexes.downloads import download
from lockgen.indexes.extra import IndexChain
from lockgen.indexes.releases import Release, releases_for
from lockgen.model.completion import UvConflict, UvRequest, UvResult
from lockgen.model.errors import Undecided, Unreachable
from lockgen.model.markers import applies, python_allows, requirements_with
from lockgen.model.metadata import Metadata
from lockgen.model.problem import Code, Problem
from lockgen.runtime.concurrency import in_parallel

MAX_RUNS = 100
_READ_AHEAD = 8


@dataclass(frozen=True)
class OverlayCompleter:
    plain: UvCompleter
    chain: IndexChain

    def complete(self, request: UvRequest) -> UvResult:
        with tempfile.TemporaryDirectory(dir=self.plain.runtime.scratch) as name:
            return _Overlay(self, request, Path(name)).resolve()


class _Overlay:
    def __init__(self, completer: OverlayCompleter, request: UvRequest, folder: Path) -> None:
        self._plain, self._chain, self._request, self._folder = completer.plain, completer.chain, request, folder
        self._asked = {*(each.name for each in request.pinned), *request.excludes}
        self._owned: dict[str, dict[Version, Release]] = {}
        self._read: dict[tuple[str, Version], Metadata] = {}
        self._given = {(each.name, each.version) for each in (*request.pinned, *request.available)}
        self._assumptions: list[str] = []
        self._weighed: set[str] = set()
        self._extras: dict[str, frozenset[str]] = {}

    def resolve(self) -> UvResult:
        request = self._request
        self._look_up(self._chain.bound)
        roots = (each for each in request.requirements if applies(each, request.target))
        self._anticipate([*roots, *self._asked_by(request.pinned)])
        for _ in range(MAX_RUNS):
            try:
                # Until it is known whose each package is, no code runs: one of the default index may be a stranger's.
                draft = self._run(replace(request, files=False, may_run_backends=False, skip_unreadable=True))
                if not self._learn(draft) and not self._learn(result := self._finish(draft)):
                    return result
            except UvConflict as conflict:
                if not self._look_up([*self._weighed, *filter(None, [conflict.proof.unknown])]):
                    raise
        message = f"gave up after {MAX_RUNS} runs of uv with further indexes"
        raise Undecided(Problem.plain(Code.GAVE_UP, message, fix="pin more versions"))

    def _finish(self, draft: UvResult) -> UvResult:
        request, chosen = self._request, self._chosen(draft)
        known = {name for name, _ in (*chosen, *self._given)}
        if (request.files and draft.packages.keys() - known) or draft.assumptions:
            pinned = [*request.pinned, *(self._read[key] for key in chosen)]
            preferences = {name: each.version for name, each in draft.packages.items()}
            draft = self._run(replace(request, pinned=pinned, preferences=preferences))
        packages = dict(draft.packages)
        for name, version in self._chosen(draft):
            packages[name] = replace(packages[name], file=self._owned[name][version].file)
        return UvResult(packages, (*draft.assumptions, *self._assumptions))

    def _chosen(self, result: UvResult) -> list[tuple[str, Version]]:
        releases = ((name, each.version) for name, each in result.packages.items())
        return [key for key in releases if key[1] in self._owned.get(key[0], ()) and key not in self._given]

    def _learn(self, result: UvResult) -> bool:
        """Whether the answer rests on something that was not known."""
        unread = [key for key in self._chosen(result) if key not in self._read]
        is_misplaced = self._look_up([*result.packages, *self._weighed])
        # A second release of one package means that uv is walking down its list.
        for name, version in [key for key in unread if any(key[0] == name for name, _ in self._read)]:
            older = (each for each, release in self._owned[name].items() if each < version and release.wheel)
            unread += [(name, each) for each in older if (name, each) not in self._read][:_READ_AHEAD]
        self._anticipate(self._needs_of(unread))
        return is_misplaced or bool(unread)

    def _anticipate(self, requirements: list[Requirement]) -> None:
        """Reads what uv is likely to choose. That spares runs, and keeps private names from the default index."""
        request = self._request
        while requirements:
            self._look_up(each.name for each in requirements)
            likely: dict[str, Version] = {}
            widened = set()
            for each in requirements:
                name, preferred = canonicalize_name(each.name), request.preferences.get(each.name)
                if not each.extras <= (extras := self._extras.get(name, frozenset())):
                    self._extras[name] = extras | each.extras
                    widened.add(name)
                allowed = list(each.specifier.filter(self._owned.get(name, ())))
                if allowed and not any(name == known for known, _ in self._read):
                    version = preferred if preferred in allowed else allowed[0]
                    likely |= {name: version} if self._owned[name][version].wheel else {}
            again = [each for each in (*request.pinned, *self._read.values()) if each.name in widened]
            requirements = [*self._needs_of(list(likely.items())), *self._asked_by(again)]

    def _asked_by(self, releases: Iterable[Metadata]) -> list[Requirement]:
        target, extras = self._request.target, self._extras
        needs = (one for each in releases for one in requirements_with(each, target, extras.get(each.name, ())))
        return [] if self._request.no_deps else list(needs)

    def _needs_of(self, releases: list[tuple[str, Version]]) -> list[Requirement]:
        usable = []
        for metadata in in_parallel(self._metadata, releases):
            self._read[metadata.name, metadata.version] = metadata
            if python_allows(metadata.requires_python, self._request.target):
                usable.append(metadata)
            else:
                del self._owned[metadata.name][metadata.version]
                self._write_page(metadata.name)
        return self._asked_by(usable)

    def _metadata(self, key: tuple[str, Version]) -> Metadata:
        (name, version), request = key, self._request
        file = self._owned[name][version].file
        try:
            metadata = self._chain.metadata(file)
        except Undecided as error:
            if (
                isinstance(error, Unreachable)
                or file.is_wheel
                or not (request.may_run_backends or request.skip_unreadable)
            ):
                raise
            if request.skip_unreadable:
                self._assumptions.append(f"{name} {version} needs nothing: only its build backend could tell.")
                return Metadata(name, version)
            metadata = self._plain.uv.metadata_from_backend(download(self._plain.runtime, file.artifact, file.url))
            self._assumptions.append(f"The requirements of {name} {version} come from running its build backend.")
        return replace(metadata, name=name, version=version)

    def _look_up(self, names: Iterable[str]) -> bool:
        """Whether any is new, and not the default index's."""
        new = sorted({str(canonicalize_name(name)) for name in names} - self._asked)
        self._asked.update(new)
        for name, files in zip(new, in_parallel(self._chain.elsewhere, new), strict=True):
            if files is not None:
                releases = releases_for(files, self._request.target, self._request.as_of)
                self._owned[name] = {each.version: each for each in releases}
                self._write_page(name)
        return not self._owned.keys().isdisjoint(new)

    def _write_page(self, name: str) -> None:
        files = (file for each in self._owned[name].values() for file in (each.wheel, each.sdist) if file)
        # They have been sifted by date already, and uv would drop those that have none.
        links = (
            f'<a href="{quote(file.filename)}" data-upload-time="2000-01-01T00:00:00Z"{" data-yanked" * file.yanked}>'
            f"{escape(file.filename)}</a>\n"
            for file in files
        )
        (self._folder / name).mkdir(exist_ok=True)
        (self._folder / name / "index.html").write_text("".join(links), encoding="utf-8")

    def _run(self, request: UvRequest) -> UvResult:
        config = [f'[[index]]\nname = "lockgen-others"\nurl = {json.dumps(self._folder.as_uri())}']
        config += [f'[[dependency-metadata]]\nname = "{name}"' for name in self._owned]
        declared = [*request.known_sdists, *self._read.values()]
        completer = replace(self._plain, config=tuple(config), weighing=self._weighed.update)
        return completer.complete(replace(request, known_sdists=declared))
