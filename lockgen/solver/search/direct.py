"""Requirements that name their own source: a path, a git repository or a URL."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urldefrag

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from lockgen.backends.git import checkout, split_git_url
from lockgen.formats.values import once_each
from lockgen.indexes.downloads import download
from lockgen.indexes.metadata import unpack_descriptions, wheel_metadata
from lockgen.model.build import Artifact, Build
from lockgen.model.causes.solver import NeedsOtherPython
from lockgen.model.errors import BadInput, Refusal, Undecided, Unreachable
from lockgen.model.markers import applies, python_allows, requirements_with, wheel_rank, without_marker
from lockgen.model.metadata import Metadata
from lockgen.model.origin import Git, Local, Url
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import LocalRequirement, Spec, UrlRequirement, Wanted
from lockgen.model.urls import public_text, redact, without_credentials
from lockgen.runtime.files import sha256_of
from lockgen.session import Session
from lockgen.solver.options import Options
from lockgen.solver.search.candidate import Candidate
from lockgen.solver.search.limits import Limits


@dataclass
class Roots:
    """A spec's requirements by name, and the only candidates of those that name a source."""

    requirements: list[Requirement] = field(default_factory=list)
    direct: dict[str, Candidate] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)

    @cached_property
    def names(self) -> list[str]:
        """Read it only once `requirements` is whole."""
        return list(dict.fromkeys(requirement.name for requirement in self.requirements))


def read_roots(session: Session, spec: Spec, options: Options) -> Roots:
    return _Reader(session, spec, options).read()


class _Reader:
    def __init__(self, session: Session, spec: Spec, options: Options) -> None:
        self._session, self._spec, self._options = session, spec, options
        self._roots = Roots()

    def read(self) -> Roots:
        roots, target = self._roots, self._spec.target
        limits = Limits(self._spec)
        placed = [self._named(each) for each in limits.with_urls]
        for wanted in once_each(self._spec.requires):
            if isinstance(wanted, Requirement) and canonicalize_name(wanted.name) in limits.overridden:
                stated = [Requirement(without_marker(wanted))] if applies(wanted, target) else []
                roots.requirements += limits.replacing(stated, keep_extras=True)
            elif not isinstance(wanted, Requirement) or applies(wanted, target):
                roots.requirements += limits.replacing([self._named(wanted)], keep_extras=True)
        followed = [*(each for each in roots.requirements if each.name in roots.direct), *placed]
        for parent in followed:
            declared = requirements_with(roots.direct[parent.name].metadata, target, parent.extras)
            for inner in limits.replacing(declared):
                if inner.url and inner.name in roots.names and inner.name not in roots.direct:
                    roots.assumptions.append(
                        f"The spec's {inner.name} is used in place of {parent.name}'s {redact(inner.url)}."
                    )
                elif inner.url and inner.name not in roots.direct:
                    followed.append(self._named(inner))
        return roots

    def _named(self, wanted: Wanted) -> Requirement:
        if isinstance(wanted, Requirement) and not wanted.url:
            return Requirement(without_marker(wanted))
        name = canonicalize_name(wanted.name) if isinstance(wanted, Requirement) else None
        if isinstance(wanted, LocalRequirement):
            candidate = self._from_path(wanted)
        elif (url := self._options.logins.get(wanted.url or "", wanted.url or "")).startswith("git+"):
            candidate = self._from_git(url)
        else:
            candidate = self._from_url(url)
        if name not in (None, candidate.name):
            raise BadInput(f"{redact(str(wanted))} names {name}, but the package there is {candidate.name}")
        earlier = self._roots.direct.setdefault(candidate.name, candidate)
        if earlier.builds[0].artifact != candidate.builds[0].artifact:
            raise BadInput(f"{candidate.name} is asked for from two places", fix=f"keep one: {redact(str(wanted))}")
        extras = () if isinstance(wanted, UrlRequirement) else wanted.extras
        return Requirement(candidate.name + (f"[{','.join(extras)}]" if extras else ""))

    def _from_path(self, wanted: LocalRequirement) -> Candidate:
        path = self._spec.folder / wanted.path
        if path.is_dir():
            return self._from_project(path, Artifact(Local(wanted.path, wanted.editable)))
        if not path.is_file():
            raise BadInput(f"{path} does not exist")
        artifact = Artifact(Local(wanted.path), path.name, sha256_of(path), path.stat().st_size)
        if artifact.is_wheel:
            return self._from_wheel(wheel_metadata(path, path.name), artifact)
        return self._from_sdist(download(self._session, artifact, path.absolute().as_uri()), artifact)

    def _from_git(self, url: str) -> Candidate:
        repository, _, subdirectory = split_git_url(url)
        if without_credentials(url) in self._options.previous_urls:
            place = (without_credentials(repository), subdirectory)
            for locked in (build.origin for build in self._kept()):
                if isinstance(locked, Git) and (locked.url, locked.subdirectory) == place:
                    url = f"git+{repository}@{locked.commit}#{urldefrag(url).fragment}"
        found = checkout(self._session, url)
        return self._from_project(found.folder, found.artifact)

    def _from_url(self, url: str) -> Candidate:
        url, fragment = urldefrag(url)
        filename = unquote(url.partition("?")[0].rpartition("/")[2])
        stated = re.search(r"(?:^|&)sha256=([0-9a-fA-F]{64})", fragment)
        artifact = Artifact(Url(public_text(url)), filename, stated[1].lower() if stated else None)
        if not artifact.is_wheel:
            sdist = download(self._session, self._with_known_hash(artifact, ()), url)
            return self._from_sdist(sdist, replace(artifact, sha256=sdist.parent.name, size=sdist.stat().st_size))
        name = self._wheel_name(filename)
        wheels = self._session.catalogue.release_wheels(name, self._spec.target)
        catalogued = [build for build in wheels if build.filename == filename]
        artifact = self._with_known_hash(artifact, catalogued)
        row = self._session.catalogue.package(name, catalogued[0].version) if catalogued else None
        if not artifact.sha256 and self._options.for_lock:
            wheel = download(self._session, artifact, url)
            artifact = replace(artifact, sha256=wheel.parent.name, size=wheel.stat().st_size)
            return self._from_wheel(wheel_metadata(wheel, filename), artifact)
        if row and row.requires is not None:
            return self._from_wheel(Metadata(name, catalogued[0].version, tuple(row.requires)), artifact)
        with self._session.http.open_ranged(url) as remote:
            return self._from_wheel(wheel_metadata(remote, filename), artifact)

    def _kept(self) -> list[Build]:
        return [build for build in self._options.previous.values() if build.name not in self._options.upgrade]

    def _with_known_hash(self, artifact: Artifact, catalogued: Iterable[Build]) -> Artifact:
        """A hash that the lock or the catalogue holds for the same URL."""
        assert isinstance(artifact.origin, Url)
        for known in filter(None, (build.artifact for build in (*self._kept(), *catalogued))):
            same = isinstance(known.origin, Url) and unquote(known.origin.url) == unquote(artifact.origin.url)
            if same and known.sha256 and artifact.sha256 in (None, known.sha256):
                return replace(artifact, sha256=known.sha256, size=known.size)
        return artifact

    def _wheel_name(self, filename: str) -> str:
        try:
            name, _, _, tags = parse_wheel_filename(filename)
        except InvalidWheelFilename as error:
            raise BadInput(f"{filename} is not the name of a wheel") from error
        target = self._spec.target
        if wheel_rank(tags, target) is None:
            raise Refusal(Problem(Code.NO_SOLUTION, NeedsOtherPython(filename, None, target), package=name))
        return name

    def _from_wheel(self, metadata: Metadata, artifact: Artifact) -> Candidate:
        self._wheel_name(artifact.filename or "")
        build = self._session.catalogue.describe(
            metadata.name,
            metadata.version,
            artifact=artifact,
            requires=metadata.requires,
            platform=self._spec.target.platform,
        )
        return Candidate(metadata.name, metadata.version, "wheel", builds=(build,), metadata=metadata)

    def _from_sdist(self, sdist: Path, artifact: Artifact) -> Candidate:
        return self._from_project(unpack_descriptions(self._session, sdist), artifact, whole=sdist)

    def _from_project(self, folder: Path, artifact: Artifact, whole: Path | None = None) -> Candidate:
        from lockgen.projects.project import read_project

        try:
            project = read_project(folder, self._spec.target)
            metadata, compiles = project.metadata, project.compiles_extension
            self._roots.assumptions += project.assumptions
        except Undecided as error:
            if isinstance(error, Unreachable) or not self._options.for_lock:
                raise
            metadata, compiles = self._session.uv.metadata_from_backend(whole or folder), False
            self._roots.assumptions.append(f"The requirements of {metadata.name} come from running its build backend.")
        if isinstance(artifact.origin, Local) and artifact.origin.path in self._options.declared:
            metadata = replace(metadata, requires=self._options.declared[artifact.origin.path])
        if not python_allows(metadata.requires_python, self._spec.target):
            cause = NeedsOtherPython(metadata.name, metadata.requires_python, self._spec.target)
            raise Refusal(Problem(Code.NO_SOLUTION, cause, package=metadata.name))
        build = Build(metadata.name, metadata.version, artifact, requires=metadata.requires)
        return Candidate(build.name, build.version, "source", builds=(build,), metadata=metadata, compiles=compiles)
