"""Reading a wheel, a project or a repository; or, where it is unreachable, choosing a substitute."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from lockgen.catalogue.labels import read_label
from lockgen.indexes.downloads import download
from lockgen.indexes.metadata import unpack_descriptions, wheel_metadata
from lockgen.indexes.releases import Release
from lockgen.model.build import TORCH, Artifact
from lockgen.model.errors import BadInput, Undecided
from lockgen.model.markers import parse_requirement, wheel_rank
from lockgen.model.metadata import Metadata
from lockgen.model.origin import FromIndex, Git, Local, Url, pytorch_index
from lockgen.model.problem import Code
from lockgen.model.urls import redact
from lockgen.plans.replay.environment import Installed, PlanEnvironment
from lockgen.plans.replay.indexes import Indexes, links_torch
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay.recipes import BuildTraits, catalogued, recipe_of_sdist
from lockgen.plans.replay.resolving import metadata_of, releases
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import Command, Word, is_known
from lockgen.projects.project import UNKNOWN_VERSION, read_project
from lockgen.runtime.files import sha256_of

_REPOSITORY = re.compile(
    r"(?:git\+)?(?:\w+://)?(?:[^/@]*@)?[^/:]+[/:](?P<path>[^@#?]+?)(?:\.git)?/?"
    r"(?:@(?P<ref>[^#]*)|/archive/(?:refs/\w+/)?(?P<tag>[^/]+?)\.(?:zip|tar\.gz))?(?:[#?](?P<fragment>.*))?"
)


@dataclass(frozen=True)
class Source:
    metadata: Metadata
    artifact: Artifact
    recipe: BuildTraits | None = None
    """None for what is already built."""
    fits_python: bool = True
    is_substitute: bool = False
    exact: bool = True
    """False where the substitute is only a release near it."""
    unseen: bool = False
    """There is no substitute for it."""
    made: Installed | None = None
    """A wheel that an earlier step built."""


@dataclass
class Origins:
    world: SimulatedMachine
    environment: PlanEnvironment
    command: Command

    def wheel(self, filename: str, word: Word, *, url: str | None = None, file: Path | None = None) -> Source:
        try:
            name, version, _, tags = parse_wheel_filename(filename)
        except (InvalidWheelFilename, InvalidVersion):
            raise Unreadable(f"{filename} is not the name of a wheel", word.place) from None
        artifact = Artifact(Url(redact(url)) if url else Local(str(file)), filename)
        if not url and not file:
            artifact = Artifact(Url(""), filename)
            self.world.log.assume(f"{filename} ({word.place}) is not in the project; only its name was checked.")
        target, catalogue = self.environment.target, self.world.session.catalogue
        if wheel_rank(tags, target) is None:
            return Source(Metadata(name, version), artifact, fits_python=False)
        row, release = catalogue.package(name, version), None
        if file:
            read = wheel_metadata(file, filename)
        elif row and row.requires is not None:
            read = Metadata(name, version, tuple(row.requires))
        elif (release := self._release(name, version)) and release.file.filename == filename:
            read, artifact = metadata_of(self.world.session, release.file), release.file.artifact
        else:
            read = self._remote_metadata(url, filename) or self._like(name, version, release, filename)
        described = catalogue.describe(name, version, artifact=artifact, platform=target.platform)
        return Source(replace(read, name=name, version=read.version if file else described.version), artifact)

    def _remote_metadata(self, url: str | None, filename: str) -> Metadata | None:
        http = self.world.session.http
        with suppress(Undecided, ValueError):
            if url and url.startswith("http") and http.permits(url):
                with http.open_ranged(url.partition("#")[0], None) as stream:
                    return wheel_metadata(stream, filename)
        return None

    def _release(self, name: str, version: Version) -> Release | None:
        listed = releases(self.world, name, self.environment.target)
        return next((each for each in listed if each.version == Version(version.public)), None)

    def _like(self, name: str, version: Version, release: Release | None, what: str) -> Metadata:
        """The requirements of a build that cannot be fetched, from the index's release of the same version."""
        requires: tuple[str, ...] = (TORCH,) if read_label(version.local or "").torch else ()
        extras: tuple[str, ...] = ()
        if release:
            read = metadata_of(self.world.session, release.file)
            # CUDA's libraries go with the variant, and the audit takes them from the catalogue.
            requires, extras = tuple(line for line in read.requires if not is_cuda_library(line)), read.extras
        needs = f"what {name} {release.version} on the index requires" if release else "nothing that moves torch"
        self.world.log.assume(f"{what} is not read. It is taken to require {needs}.")
        return Metadata(name, version, requires, extras=extras)

    def labelled(self, requirement: Requirement, indexes: Indexes, word: Word) -> Source | None:
        pins = [clause.version for clause in requirement.specifier if clause.operator in ("==", "===")]
        try:
            version, name = Version(pins[0] if pins else ""), requirement.name
        except InvalidVersion:
            return None
        installed = self.environment.packages.get(name)
        if not (version.local or (version.is_devrelease and indexes.nightly)) or indexes.lists(name):
            return None
        if installed and requirement.specifier.contains(installed.build.version, prereleases=True):
            return None
        if not (indexes.variant or indexes.others):
            message = f"the default index has no {name} {version}, and this step names no other"
            self.world.log.warn(Code.NO_INDEX, message, word.place, "add the index that has it", name)
        version = version if version.local or not indexes.variant else Version(f"{version}+{indexes.variant}")
        metadata = self._like(name, version, self._release(name, version), f"{name} {version}")
        return Source(metadata, Artifact(FromIndex(pytorch_index(version.local or ""))))

    def project(self, folder: Path, word: Word, artifact: Artifact | None = None) -> Source:
        session, target = self.world.session, self.environment.target
        variables = {name: value for name, value in sorted(self.command.env.items()) if is_known(value)}
        variables = {name: value for name, value in variables.items() if name not in ("HOME", "PATH", "PWD")}
        try:
            key = f"project {folder} {target.python} {variables}"
            project = session.once(key, lambda: read_project(folder, target, variables))
        except (Undecided, BadInput) as error:
            raise Unreadable(error.problems[0].cause, word.place, *error.problems[0].fixes) from None
        for assumption in project.assumptions:
            self.world.log.assume(assumption)
        recipe = catalogued(session, project.metadata.name, project.metadata.version, BuildTraits.of(project))
        return Source(project.metadata, artifact or Artifact(Local(str(folder))), recipe)

    def sdist(self, file: Path, word: Word) -> Source:
        session, artifact = self.world.session, Artifact(Local(str(file)), file.name, sha256_of(file))
        copy = download(session, artifact, file.absolute().as_uri())
        return self.project(unpack_descriptions(session, copy), word, artifact)

    def repository(self, url: str, name: str | None, word: Word) -> Source:
        parts = _REPOSITORY.fullmatch(url[:1000])
        if not parts:
            raise Unreadable(f"{url[:200]} is not a URL that lockgen can read", word.place)
        reference = parts["ref"] or parts["tag"] or ""
        inner = re.search(r"subdirectory=([^&]+)", parts["fragment"] or "")
        repository = parts["path"].rpartition("/")[2]
        sdist = re.fullmatch(r"(.+)-(\d[^-]*)\.(?:tar\.gz|zip)", repository)
        if sdist:
            repository, reference = sdist[1], sdist[2]
        # Where the index has a stranger's project under its name, it may have this one under another.
        if not name or self.world.session.catalogue.may_be_unrelated(name):
            known = self._distribution(repository, inner[1] if inner else None)
            name = known if not name or known in self.world.facts.by_repository.values() else name
        is_fixed = re.fullmatch(r"[0-9a-f]{7,40}|\D*\d+\.\d.*", reference)
        # Today's tip of a branch says less of an earlier day than that day's release does.
        is_dated = self.world.setting.as_of and not self.world.setting.follows_branches
        prefers_release = is_dated and not is_fixed and self._has_release(name)
        if url.startswith("git+") and not prefers_release and (found := self.world.checkout(url)):
            return self.project(found.folder, word, found.artifact)
        # A repository's other projects are taken to be of its kind, as flash-attn's kernels are.
        links = self._links(name) or self._links(self._distribution(repository, None))
        return self._substitute(redact(url), name, reference, word, links=links)

    def _links(self, name: str) -> bool:
        return self.world.facts.project(name).source_only_extension or links_torch(self.world.session.catalogue, name)

    def _distribution(self, repository: str, inner: str | None) -> str:
        catalogue = self.world.session.catalogue
        name = re.sub(r"[^a-z0-9]+", "-", repository.lower()).strip("-") or "unnamed"
        for known in catalogue.package_names:
            row = catalogue.package(known)
            # A fork keeps the repository's name.
            home = (row.releases.github or "") if row and row.releases else ""
            if home.lower().partition("/")[2] == repository.lower() and known.count("-") < 2:
                name = known
        name = self.world.facts.by_repository.get(name, name)
        if inner and inner.strip("/") != "python" and not self.world.facts.project(name).source_only_extension:
            return canonicalize_name(re.sub(r"[^A-Za-z0-9]+", "-", f"{name}-{inner}").strip("-"))
        return name

    def _has_release(self, name: str) -> bool:
        catalogue = self.world.session.catalogue
        row = catalogue.package(name)
        if self.world.facts.project(name).source_only_extension or (row and row.unrelated_on_index):
            return False
        listed = releases(self.world, name, self.environment.target)
        row = catalogue.package(name, listed[0].version) if listed else None
        return bool(listed) and not (row and row.unrelated_on_index)

    def _substitute(self, url: str, name: str, reference: str, word: Word, *, links: bool) -> Source:
        session, artifact = self.world.session, Artifact(Git(url))
        if self._has_release(name):
            listed = releases(self.world, name, self.environment.target)
            tagged = next((each for each in listed if re.sub(r"^\D*", "", reference) == str(each.version)), None)
            release = tagged or listed[0]
            with suppress(Undecided):
                metadata = metadata_of(session, release.sdist or release.file if links else release.file)
                recipe = recipe_of_sdist(session, release.sdist) if links and release.sdist else BuildTraits(links)
                if not tagged or (links and not release.sdist):
                    metadata = _ahead(metadata, keep_pin=not links or release.sdist is not None)
                self.world.log.assume(f"{name} {release.version} from the index was checked in place of {url}.")
                return Source(metadata, artifact, recipe, is_substitute=True, exact=tagged is not None)
        # Only a build that needs the installed torch is worth that option.
        links = links or ("--no-build-isolation" in self.command.args and self.environment.torch is not None)
        does = "compile against the torch of that moment" if links else "leave torch alone"
        self.world.log.assume(f"{url} is unreachable, and has no release on the index. It is taken to {does}.")
        if not links:
            self.environment.unseen.append(word)
        return Source(Metadata(name, UNKNOWN_VERSION), artifact, BuildTraits(links), is_substitute=True, unseen=True)


def is_cuda_library(name: str) -> bool:
    return name.startswith(("nvidia-", "cuda-"))


def _ahead(metadata: Metadata, *, keep_pin: bool) -> Metadata:
    """A checkout is newer than the last release, whose ceiling on torch it has most likely lifted."""
    dropped = ("<", "<=") if keep_pin else ("<", "<=", "==")
    requires = []
    for line in metadata.requires:
        if (parsed := parse_requirement(line)) and parsed.name == TORCH:
            lifted = Requirement(line)
            lifted.specifier = SpecifierSet(",".join(str(c) for c in parsed.specifier if c.operator not in dropped))
            line = str(lifted)
        requires.append(line)
    return replace(metadata, requires=tuple(requires))
