"""A uv project's own settings, in the terms of a spec."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lockgen.formats.index_tables import INDEX_NAME, parse_location
from lockgen.formats.last_word import parse_override
from lockgen.formats.names import PYPROJECT_FILE, UV_CONFIG_FILE, UV_LOCK_FILE
from lockgen.formats.safe import normal_path
from lockgen.formats.values import parse_as_of, parse_wanted
from lockgen.lockfiles.contents import NO_VERSION, LockContents, LockEntry, Parts, normalised, well_formed
from lockgen.lockfiles.manifest import Manifest, located
from lockgen.model.build import TORCH, Artifact, Build
from lockgen.model.errors import BadInput
from lockgen.model.markers import applies, without_marker
from lockgen.model.origin import FROM_DEFAULT_INDEX, PYTORCH_INDEX_URL, ExtraIndex, FromIndex, pytorch_index
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import LocalRequirement, Wanted
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.model.urls import public_text, without_credentials
from lockgen.runtime.files import read_text
from lockgen.session import Session
from lockgen.tables.document import Document, line_of

Table = Mapping[str, Any]
LIMITS = ("constraint-dependencies", "override-dependencies", "exclude-dependencies")
_SPANS = {"w": timedelta(weeks=1), "d": timedelta(days=1), "h": timedelta(hours=1), "m": timedelta(minutes=1)}
_NOT_FOLLOWED = {
    "resolution": "highest",
    "prerelease": "if-necessary-or-explicit",
    "index-strategy": "first-index",
    **dict.fromkeys(("exclude-newer-package", "dependency-metadata", "no-index", "no-sources", "no-sources-package")),
}
"""The settings that change versions and that a spec cannot express, each with uv's default."""
_OF_BUILDS = (
    *("build-constraint-dependencies", "extra-build-dependencies", "extra-build-variables", "config-settings"),
    *("config-settings-package", "no-binary", "no-binary-package", "no-build", "no-build-package"),
)


@dataclass
class Request:
    """What some parts of a project ask for on one target. Paths start at the workspace's root."""

    wanted: list[Wanted] = field(default_factory=list)
    bound: dict[str, str] = field(default_factory=dict)
    """The URL of the index that a package is tied to."""


class UvProject:
    """The root of a uv workspace, or a project that is in none. Texts that are given stand in for the files."""

    def __init__(self, folder: Path, pyproject: str | None = None, config: str | None = None) -> None:
        self.folder, file = folder, folder / PYPROJECT_FILE
        self.manifest = Manifest(read_text(file) if pyproject is None else pyproject, file, folder.absolute())
        self.own: Table = self.manifest.tools.get("uv", {})
        has_config = (folder / UV_CONFIG_FILE).is_file()
        self.config_file = folder / UV_CONFIG_FILE if has_config else file
        self._config_text = self.manifest.text
        self.config: Table = self.own
        """uv takes its general settings from uv.toml alone, if there is one."""
        if has_config:
            self._config_text = read_text(self.config_file) if config is None else config
            self.config = Document(self._config_text, self.config_file).data

    @classmethod
    def around(cls, folder: Path) -> "UvProject":
        """The workspace that the project in `folder` is a member of, or else itself."""
        here = folder.resolve()
        for parent in (each for each in here.parents if (each / PYPROJECT_FILE).is_file()):
            with suppress(BadInput):
                root = cls(Path(os.path.relpath(parent)))
                if any(each.folder and each.folder.resolve() == here for each in root.members.values()):
                    return root
            break
        return cls(folder)

    @cached_property
    def members(self) -> dict[str, Manifest]:
        """Without the root."""
        with well_formed(self.manifest.file):
            return self.manifest.members

    def path_to(self, place: Path) -> str:
        return normal_path(os.path.relpath(place, self.folder.absolute()))

    def limits(self, target: Target, *, only_config: bool = False) -> tuple[list[Requirement], list[Requirement]]:
        """The constraints and the overrides."""
        tables = [*([] if only_config else [self.own]), *([self.config] if self.config is not self.own else [])]
        with well_formed(self.config_file):
            constraints, overrides, excluded = (
                [self._limit(each, target) for table in tables for each in _listed(table, key) if isinstance(each, str)]
                for key in LIMITS
            )
        return constraints, [*overrides, *(Requirement(f"{each.name} ; python_version < '0'") for each in excluded)]

    def _limit(self, text: str, target: Target) -> Requirement:
        limit = parse_override(str(self.manifest.parsed(text)))
        source = self._source(limit.name, target)
        return located(limit, source, None) if applies(limit, target) and {"git", "url"} & source.keys() else limit

    def _source(self, name: str, target: Target, manifest: Manifest | None = None) -> Table:
        """One that holds whatever the extras and groups."""
        sources = (manifest or self.manifest).tools.get("uv", {}).get("sources", {})
        listed: Any = next((each for key, each in sources.items() if canonicalize_name(key) == name), [])
        for source in listed if isinstance(listed, list) else [listed]:
            marker = self.manifest.parsed(f"{name} ; {source['marker']}" if "marker" in source else name)
            if applies(marker, target) and not {"extra", "group"} & source.keys():
                return dict(source)
        return {}

    def request(self, parts: Parts, target: Target) -> Request:
        """Without the members themselves. As in uv, the sources of a project that comes by path count too."""
        request, waiting, seen = Request(), [(self.manifest, parts)], set[str]()
        for manifest, chosen in waiting:
            for stated in manifest.stated("uv", chosen, target):
                requirement, url = stated.requirement, stated.requirement.url or ""
                if stated.index:
                    request.bound.setdefault(requirement.name, stated.index)
                if url.startswith("file:"):
                    place = Path(re.sub(r"^file:(//(?=/))?", "", url))
                    source = self._source(requirement.name, target, self.members.get(stated.member or "", manifest))
                    editable = (source or self._source(requirement.name, target)).get("editable", False)
                    extras = normalised(sorted(requirement.extras))
                    request.wanted.append(
                        LocalRequirement(self.path_to(self.folder.absolute() / place), extras, editable)
                    )
                    if url not in seen and (file := place / PYPROJECT_FILE).is_file():
                        inner = Manifest(read_text(file), file, place)
                        known = tuple(each for each in extras if each in inner.extras())
                        waiting.append((inner, Parts(known, default_groups=False)))
                    seen.add(url)
                elif url:
                    request.wanted.append(parse_wanted(f"{without_marker(requirement)} @ {url}"))
                elif manifest is self.manifest:
                    request.wanted.append(Requirement(without_marker(requirement)))
        urls = {each.get("name"): each.get("url") for each in self._index_tables}
        for limit in (each for listed in self.limits(target) for each in listed):
            if index := urls.get(self._source(limit.name, target).get("index", "")):
                request.bound.setdefault(limit.name, index)
        return request

    @cached_property
    def _index_tables(self) -> list[Table]:
        with well_formed(self.config_file):
            config = self.config
            tables = [*_listed(config, "index"), *({"url": url} for url in _listed(config, "extra-index-url"))]
            tables += [{"url": url, "format": "flat"} for url in _listed(config, "find-links")]
            tables += [{"url": config["index-url"], "default": True}] if "index-url" in config else []
            tables += [each | {"explicit": True} for each in _listed(self.own, "index") if config is not self.own]
            return sorted(({**each, "url": each["url"].strip()} for each in tables), key=lambda one: "default" in one)

    @property
    def urls(self) -> list[str]:
        """All that uv may contact for the project, whatever the platform."""
        found = [each["url"] for each in self._index_tables]
        for manifest in (self.manifest, *self.members.values()):
            tool = manifest.tools.get("uv", {})
            lists = [manifest.project.get(key) for key in ("dependencies", "optional-dependencies")]
            lists += [
                manifest.data.get("dependency-groups"),
                *map(tool.get, ("sources", "index", "dev-dependencies", *LIMITS)),
            ]
            found += re.findall(r"""(?:https?|ssh)://[^\s'";]+""", repr(lists))
        return [url for url in dict.fromkeys(found) if "://" in url]

    def indexes(self, session: Session, bound: Mapping[str, str]) -> list[ExtraIndex]:
        """In the order in which uv asks them, less the one that is lockgen's default anyway."""
        known = {each["url"] for each in self._index_tables}
        tables = [*self._index_tables, *({"url": url, "explicit": True} for url in sorted({*bound.values()} - known))]
        found: dict[str, ExtraIndex] = {}
        for number, table in enumerate(tables, 1):
            packages = tuple(sorted(name for name, url in bound.items() if url == table["url"]))
            if (table.get("explicit") and not packages) or self._is_default(session, table):
                continue
            with well_formed(self.config_file):
                url, parts = parse_location(table["url"]), urlsplit(table["url"])
            name = table["name"] if INDEX_NAME.fits(str(table.get("name", ""))) else f"index-{number}"
            login = (parts.username, parts.password or "") if parts.username else None
            packages = packages if table.get("explicit") else ()
            found.setdefault(name, ExtraIndex(name, public_text(url), table.get("format") == "flat", packages, login))
        return list(found.values())

    def _is_default(self, session: Session, table: Table) -> bool:
        return without_credentials(session.settings.rewrite(table["url"] + "/")).rstrip("/") == session.public_index_url

    @cached_property
    def as_of(self) -> datetime | None:
        """A span, such as "7 days" or "P7D", counts back from the start of today."""
        text = str(self.config.get("exclude-newer") or "")
        if spans := re.findall(r"(?i)(\d+) ?([wdhm])[a-z]*", text):
            today = datetime.now(timezone.utc).replace(hour=0, minute=0, second=0, microsecond=0)
            return today - sum((int(count) * _SPANS[unit.lower()] for count, unit in spans), timedelta())
        try:
            return parse_as_of(text) if text else None
        except BadInput:
            line = self._line("exclude-newer")
            raise BadInput(f"exclude-newer: {text!r} is not a date", file=self.config_file, line=line) from None

    def unfollowed(self, session: Session, consequence: str, *, builds: bool = False) -> Iterator[Problem]:
        """A warning for each setting that a spec cannot express."""
        keys = _NOT_FOLLOWED | (dict.fromkeys(_OF_BUILDS) if builds else {})
        found = [(key, key) for key, default in keys.items() if (self.config.get(key) or default) != default]
        for key in LIMITS:
            if any(not isinstance(each, str) for each in self.own.get(key, ())):
                found.append((key, f"an entry of {key} that is for one package alone"))
        for table in self._index_tables:
            if table.get("default") and not self._is_default(session, table):
                found.append(
                    ("index", f"that {public_text(table['url'])} replaces the default index (it is asked first)")
                )
        for key, what in found:
            message = f"lockgen's solver does not follow {what}: {consequence}"
            yield Problem.plain(
                Code.UNUSED_SETTINGS, message, "warning", file=str(self.config_file), line=self._line(key)
            )

    def _line(self, key: str) -> int | None:
        return line_of(self._config_text, ("tool", "uv", key) if self.config is self.own else (key,))

    def locked(self, session: Session, parts: Parts, target: Target, text: str) -> LockContents:
        """`text` is a uv.lock's."""
        from lockgen.lockfiles.reading import LockFile

        return LockFile("uv", self.folder / UV_LOCK_FILE, text, self.manifest).contents(session, target, parts)


def _listed(table: Table, key: str) -> list[Any]:
    if not isinstance(found := table.get(key, []), list):
        raise TypeError(f"{key} must be a list")
    return found


def starting_stack(session: Session, contents: LockContents, target: Target) -> Stack:
    """The versions for a solve to keep. It costs no request."""
    entries = (each for each in contents.entries.values() if each.artifact and each.version != NO_VERSION)
    stack = Stack(Build(each.name, each.version, _artifact(each)) for each in entries)
    if torch := stack.get(TORCH):
        described = session.catalogue.describe(TORCH, torch.version, artifact=torch.artifact, platform=target.platform)
        stack = stack.with_builds(replace(described, requires=()))
    return stack


def _artifact(entry: LockEntry) -> Artifact | None:
    if not (entry.artifact and entry.index):
        return entry.artifact
    variant = entry.index.rstrip("/").partition(f"{PYTORCH_INDEX_URL}/")[2]
    return replace(entry.artifact, origin=FromIndex(pytorch_index(variant)) if variant else FROM_DEFAULT_INDEX)


def still_locked(git_urls: frozenset[str], lock_text: str) -> frozenset[str]:
    """Those whose branch or tag is the one that uv.lock has a commit for."""
    references = {url: urlsplit(url).path.partition("@")[2] for url in git_urls}
    return frozenset(url for url, each in references.items() if not each or f"={quote(each, safe='')}" in lock_text)
