"""What each requirement of a step stands for: a name on the index, a wheel, a project or a repository."""

import posixpath
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from lockgen.model.build import TORCH, Artifact
from lockgen.model.markers import applies, parse_requirement, requirements_with
from lockgen.model.origin import Local
from lockgen.model.spec import LocalRequirement
from lockgen.model.urls import redact
from lockgen.plans.read.pip_request import Argument, PipRequest
from lockgen.plans.replay.environment import PlanEnvironment, RequestedPackage, Root
from lockgen.plans.replay.indexes import Indexes
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay.origins import Origins, Source
from lockgen.plans.replay.projects import project_folder
from lockgen.plans.replay_log import GIVE_CWD, RUNS_PIP, Unreadable
from lockgen.plans.words import Word, is_known, shown
from lockgen.plans.workspace import Clone, Download, Made, absolute, submodule, url_filename

_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tgz", ".tar.bz2")
_URL = re.compile(r"[a-z][a-z0-9+]*://|git\+", re.IGNORECASE)
_EXTRAS = re.compile(r"\[([\w\s,.-]*)\]$")


@dataclass
class Demands:
    """The requirements of one step."""

    world: SimulatedMachine
    environment: PlanEnvironment
    request: PipRequest
    indexes: Indexes
    roots: list[Root] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)
    """What does not come from the default index, by name."""
    needs: list[Requirement] = field(default_factory=list)
    """What those ask for."""
    loosened: set[str] = field(default_factory=set)
    tied: frozenset[str] | None = None
    """The only packages that the step's other indexes are asked for, as in a project. None is all."""
    excludes: tuple[str, ...] = ()

    @property
    def origins(self) -> Origins:
        return Origins(self.world, self.environment, self.request.command)

    def asks_indexes(self, name: str) -> bool:
        return self.tied is None or name in self.tied

    @property
    def root_names(self) -> set[str]:
        return {root.requirement.name for root in self.roots}

    def read(self, item: Argument) -> None:
        word, text = item.word, item.word.text.strip()
        is_location = item.editable or item.only_dependencies or _URL.match(text) or _looks_like_path(text)
        if is_location and not re.match(r"[\w.-]+\s*(\[.*\])?\s*@\s*\S", text.partition("://")[0]):
            location, _, marker = text.partition("; " if "://" in text else ";")
            if not marker or applies(self.parse(word.saying(f"any;{marker}")), self.environment.target):
                self._located(item, location.strip(), None)
            return
        requirement = self.parse(word)
        if not applies(requirement, self.environment.target):
            return
        if requirement.url:
            self._located(item, requirement.url, requirement)
        elif wheel := self._in_folders(requirement):
            self._located(item, wheel, requirement)
        else:
            self.environment.requested.append(RequestedPackage(requirement, word, requirement.name))
            self._labelled(requirement, word)
            self.roots.append(Root(requirement, word))

    def _in_folders(self, requirement: Requirement) -> str | None:
        """A wheel in a folder that --find-links names, unless the resolver is shown it."""
        workspace, stem = self.world.workspace, requirement.name.replace("-", "_")
        folders = (absolute(self.request.command.cwd, each) for each in self.request.options.get("find-links", ()))
        for folder in folders:
            for name in sorted(workspace.names_in(folder), reverse=True):
                found = re.fullmatch(rf"{stem}-(\d[\w.+]*)-.*\.whl", name, re.IGNORECASE)
                is_read = self.indexes.lists(requirement.name) and isinstance(workspace.find(f"{folder}/{name}"), Path)
                if found and not is_read and requirement.specifier.contains(found[1], prereleases=True):
                    return f"{folder}/{name}"
        return None

    def parse(self, word: Word) -> Requirement:
        try:
            requirement = Requirement(word.text.strip())
        except (InvalidRequirement, RecursionError):
            message = f"{redact(shown(word.text))[:200]!r} is not a requirement"
            if not self.request.command.source:
                raise word.place.bad_input(message) from None
            raise Unreadable(message, word.place) from None
        requirement.name = canonicalize_name(requirement.name)
        return requirement

    def _labelled(self, requirement: Requirement, word: Word) -> None:
        """torch==2.5.1+cu121, or a nightly: a build that the default index does not have."""
        if source := self.origins.labelled(requirement, self.indexes, word):
            self.sources[requirement.name] = source

    def _located(self, item: Argument, location: str, named: Requirement | None, *, nested: bool = False) -> None:
        word, extras = item.word, set(named.extras if named else ())
        if match := _EXTRAS.search(location):
            location = location[: match.start()]
            extras |= {canonicalize_name(extra.strip()) for extra in match[1].split(",") if extra.strip()}
        egg = re.search(r"[#&]egg=([A-Za-z0-9][\w.-]*)", location, re.ASCII)
        name = named.name if named else canonicalize_name(egg[1]) if egg else None
        source, place = self._source(location, name, word)
        builds_here = self.request.has("no-build-isolation") and self.environment.torch
        if source.is_substitute and source.recipe and source.recipe.links_torch and builds_here:
            source = self._unpinned(source)
        is_guess, name = source.is_substitute and name != source.metadata.name, source.metadata.name
        if item.only_dependencies:
            extras = set(source.metadata.extras) if self.request.has("all-extras") else self.request.names("extra")
        root = self.parse(word.saying(f"{name}[{','.join(sorted(extras))}]"))
        if place:
            self._note_request(item, root, source, place, nested=nested, is_guess=is_guess)
        if name in self.sources and nested:
            return
        self.sources[name] = source
        self.roots += [] if nested else [Root(root, word)]
        if self.request.has("no-deps"):
            return
        for needed in requirements_with(source.metadata, self.environment.target, extras):
            self.needs.append(needed)
            if needed.url:
                self._located(Argument(word), needed.url, needed, nested=True)
            else:
                self._labelled(needed, word)

    def _unpinned(self, source: Source) -> Source:
        """A release pins the torch that its wheel was built for, which says nothing of a build made here."""
        catalogue = self.world.session.catalogue

        def is_bound(line: str) -> bool:
            parsed = parse_requirement(line)
            row = catalogue.package(parsed.name) if parsed else None
            return bool(parsed and row and (row.links_torch or row.name == TORCH) and "==" in str(parsed.specifier))

        requires = tuple(line for line in source.metadata.requires if not is_bound(line))
        return replace(source, metadata=replace(source.metadata, requires=requires))

    def _source(self, location: str, name: str | None, word: Word) -> tuple[Source, str | Path | None]:
        """Also gives where it really is: a URL, or a path on this machine. None if the plan made it."""
        if location.startswith("file:"):
            location = unquote(re.sub(r"^file:(//)?", "", location))
        if _URL.match(location):
            return self._remote(location, name, word), location
        workspace, path = self.world.workspace, absolute(self.request.command.cwd, location)
        self.world.log.choices.need(path)
        found = workspace.find(path)
        if isinstance(found, Made):
            installed = self.world.made_wheels[found]
            assert installed.metadata is not None
            self.environment.requested += [
                asked for asked in installed.requested if asked not in self.environment.requested
            ]
            return Source(installed.metadata, installed.build.artifact or Artifact(Local("")), made=installed), None
        if isinstance(found, Download):
            self.world.log.choices.need(found.url)
            if is_known(found.url):
                return self._remote(found.url, name, word), found.url
        elif path.endswith(".whl") and is_known(path) and "*" not in path:
            file = found if isinstance(found, Path) else None
            return self.origins.wheel(posixpath.basename(path), word, file=file), file or Path(path)
        elif isinstance(found, Clone) and is_known(found.url, found.ref or ""):
            return self._remote(found.pip_url, name, word), found.pip_url
        elif isinstance(found, Path) and found.is_file():
            return self.origins.sdist(found, word), found
        elif folders := project_folder(self.world, path):
            real, edited = folders
            self._notice_pip_calls(f"{path}/setup.py", word)
            return self.origins.project(edited, word), real
        elif module := submodule(workspace, path):
            return self._remote(module.pip_url, name, word), module.pip_url
        if found is None and is_known(path):
            raise Unreadable(f"there is no project at {location}", word.place, GIVE_CWD)
        raise Unreadable(f"what {shown(location)} holds is known only by running the plan", word.place)

    def _notice_pip_calls(self, script: str, word: Word) -> None:
        """One that is indented is mostly a fallback for something missing."""
        calls = [line for line in (self.world.workspace.peek(script) or "").splitlines() if RUNS_PIP.search(line)]
        if any(re.match(r"\w", line) for line in calls):
            message = f"the setup.py of {word.text} runs pip itself, which cannot be replayed"
            self.world.log.cannot_read(message, word.place)
        elif calls:
            self.world.log.assume(f"The calls of pip in the setup.py of {word.text} ({word.place}) change nothing.")

    def _remote(self, url: str, name: str | None, word: Word) -> Source:
        if url_filename(url).endswith(".whl"):
            return self.origins.wheel(url_filename(url), word, url=url)
        return self.origins.repository(url, name, word)

    def _note_request(
        self, item: Argument, root: Requirement, source: Source, place: str | Path, *, nested: bool, is_guess: bool
    ) -> None:
        wanted: Requirement | LocalRequirement
        if isinstance(place, Path):
            wanted = LocalRequirement(str(place), tuple(sorted(root.extras)), item.editable)
        else:
            wanted = Requirement(str(root))
            wanted.url = place
        substitute = None
        if source.is_substitute and not source.unseen:
            substitute = Requirement(f"{root}=={source.metadata.version}" if source.exact else str(root))
        asked = RequestedPackage(wanted, item.word, root.name, substitute, source.is_substitute, nested)
        self.environment.requested.append(replace(asked, name_is_guess=is_guess))


def _looks_like_path(text: str) -> bool:
    plain = _EXTRAS.sub("", text.partition(";")[0].strip())
    return plain.startswith(".") or "/" in plain or plain.endswith(_ARCHIVES)
