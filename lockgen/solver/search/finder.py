"""All that the solver knows of candidates. Nothing is fetched before it is needed, or twice."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.catalogue.catalogue import Bound
from lockgen.indexes.metadata import read_sdist, wheel_metadata
from lockgen.model.build import TORCH, Build
from lockgen.model.causes.rules import SkipsBinary
from lockgen.model.causes.solver import NeedsOtherPython
from lockgen.model.causes.sources import SiteFileUnreachable
from lockgen.model.errors import Undecided, Unreachable
from lockgen.model.libraries import name_for_cuda
from lockgen.model.linking import could_be_for_any_torch
from lockgen.model.markers import python_allows, requirements_with
from lockgen.model.metadata import Metadata
from lockgen.model.origin import Url
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import Spec
from lockgen.rules.allow import as_allowed
from lockgen.rules.audit import audit_build, audit_pair
from lockgen.runtime.once import Once
from lockgen.scan.binary.inspect import is_indexed, with_exports, with_wheel_needs, worth_reading
from lockgen.scan.binary.picks import with_wheel_picks
from lockgen.session import Session
from lockgen.solver.hashes import lacks_hash
from lockgen.solver.options import Options
from lockgen.solver.search.candidate import Candidate, Constraint, required
from lockgen.solver.search.direct import Roots
from lockgen.solver.search.labelled import merit, with_true_labels
from lockgen.solver.search.learnt import LearntImports, code_of
from lockgen.solver.search.limits import Limits
from lockgen.solver.search.listing import Listing, present_candidate, usable_image
from lockgen.solver.search.live import LiveReleases
from lockgen.solver.search.sites import MakersSites

Codes = frozenset[str]

_READ_AHEAD = 8


class CandidateFinder:
    def __init__(self, session: Session, spec: Spec, options: Options, roots: Roots) -> None:
        session = session.using(spec.indexes, spec.folder)
        self.session, self.spec, self.roots = session, spec, roots
        self.target, self.catalogue = spec.target, session.catalogue
        self.assumptions = tuple(roots.assumptions)
        if self.target.base:
            image = usable_image(self.catalogue, self.target, self.target.base)
            options = replace(options, present=image.stack, fixed=frozenset({TORCH} & image.stack.keys()))
            self.assumptions = (*image.assumptions, *self.assumptions)
        self.options, self.limits = options, Limits(spec)
        self.index, self.completer = session.source(), session.completer
        self.sites = MakersSites(session, spec, options.present)
        self.live = LiveReleases(session, spec)
        self._elsewhere = session.chain.elsewhere if session.chain else lambda _: None
        self._listing = Listing(self.catalogue, session.source, spec, options, self.sites, self._elsewhere)
        self.unusable: dict[Candidate, Problem] = {}
        """What only reading a file has shown."""
        self.is_coupled = self._listing.is_coupled
        self.followed = {*roots.names, *roots.direct, *options.fixed}
        """Packages besides the coupled ones whose requirements resolvelib follows. uv's answers add to them."""
        self.extras: dict[str, set[str]] = {}
        for requirement in roots.requirements:
            self.extras.setdefault(requirement.name, set()).update(requirement.extras)
        self.learnt = LearntImports(options.imports)
        self.hashed_only = False
        """Pass over release wheels whose hash is unknown."""
        self._on_rocm = self.target.is_amd or any("+rocm" in str(each.specifier) for each in roots.requirements)
        self._known = Once()
        self._read_before: set[str] = set()
        self._workers = ThreadPoolExecutor(_READ_AHEAD)

    def close(self) -> None:
        self._workers.shutdown(wait=False, cancel_futures=True)

    def follows(self, name: str) -> bool:
        return name in self.followed or self.is_coupled(name)

    def is_elsewhere(self, name: str) -> bool:
        """A further index owns it."""
        return self._elsewhere(name) is not None

    def candidates(self, name: str, variant: str | None = None) -> Iterator[Candidate]:
        if name in self.roots.direct:
            yield self.roots.direct[name]
            return
        if name in self.options.present and name not in self.options.build:
            yield self._known.get(("present", name), lambda: present_candidate(self.options.present[name]))
        if name not in self.options.fixed:
            yield from self._listed(name, variant)

    def find(self, name: str, version: Version, *, wheel: bool) -> Candidate | None:
        route = "wheel" if wheel else "source"
        return next((each for each in self._listed(name, None) if (each.version, each.route) == (version, route)), None)

    def metadata(self, candidate: Candidate) -> Metadata | None:
        """None for an sdist that tells its requirements only to a build backend."""
        return candidate.metadata or self._known.get(("metadata", candidate), lambda: self._read(candidate))

    def requirements(self, candidate: Candidate) -> list[Requirement]:
        """What it asks of the packages that are followed."""
        return [each for each in self.every_requirement(candidate) if self.follows(each.name)]

    def every_requirement(self, candidate: Candidate) -> list[Requirement]:
        self._read_ahead(candidate)
        metadata = self.metadata(candidate)
        extras = frozenset(self.extras.get(candidate.name, ()))
        active = self._known.get(
            ("requirements", candidate, extras), lambda: requirements_with(metadata, self.target, extras)
        )
        imported = self.learnt.requirements(candidate.name, candidate.version)
        return self.limits.replacing([*active, *imported])

    def bounds(self, release: Candidate | Build) -> list[Bound]:
        """Limits that its metadata leaves out. Every part of the solver gets them here."""
        name, version = release.name, release.version
        bounds = [*self.catalogue.bounds_of(name, version), *self.learnt.bounds(name, version)]
        if not (allowed := self.spec.allow.get(name)):
            return bounds
        # One that may be broken is still kept to wherever the request lets it be.
        lifted = [each for each in bounds if each.severity == "error" and code_of(each) in allowed]
        return [replace(each, severity="warning", prefer=True) if each in lifted else each for each in bounds]

    def lacking(self, candidate: Candidate, requirement: Requirement) -> set[str]:
        """The extras that it does not have. Only a wheel on the index is sure to list them all."""
        if not requirement.extras:
            return set()
        self._read_ahead(candidate)
        metadata = self.metadata(candidate)
        if metadata and (metadata.extras or (candidate.file and candidate.file.is_wheel)):
            return {str(canonicalize_name(extra)) for extra in requirement.extras} - {*metadata.extras}
        return set()

    def requested(self, requirement: Requirement) -> Constraint:
        """Installers get round a conflict with a release from before the extra. That is not what was asked for."""
        constraint = required(requirement)

        @cache
        def exists(extra: str) -> bool:
            usable = filter(constraint.accepts, self.candidates(requirement.name))
            wheels = (each for each in usable if each.file and each.file.is_wheel and not each.file.yanked)
            finals = (each for each in wheels if requirement.specifier.prereleases or not each.version.is_prerelease)
            return any(extra not in self.lacking(each, requirement) for each in finals)

        def accepts(candidate: Candidate) -> bool:
            if not constraint.accepts(candidate):
                return False
            lacking = self._unlisted(candidate, requirement) or self.lacking(candidate, requirement)
            return not any(map(exists, lacking))

        return replace(constraint, accepts=accepts)

    def _unlisted(self, candidate: Candidate, requirement: Requirement) -> set[str]:
        """Of an sdist from before a wheel, the extras that it does not list. That wheel may spare the download."""
        if not (requirement.extras and candidate.route == "source" and candidate.file):
            return set()
        later = (each for each in self.candidates(candidate.name) if each.version > candidate.version)
        if not (wheels := [each for each in later if each.file and each.file.is_wheel]):
            return set()
        if lacking := self.lacking(min(wheels, key=lambda each: each.version), requirement):
            return lacking
        metadata = self.metadata(candidate)
        return {str(canonicalize_name(extra)) for extra in requirement.extras} - {
            *(metadata.extras if metadata else ())
        }

    def builds(self, candidate: Candidate) -> tuple[Build, ...]:
        """With all that metadata and binaries tell. A source is described by `fit`, once its torch is known."""
        return self._known.get(("builds", candidate), lambda: tuple(map(self._inspected, self._described(candidate))))

    def is_compiled(self, candidate: Candidate) -> bool:
        """A torch extension that would be built from source."""

        def decide() -> bool:
            if self.is_coupled(candidate.name):
                return True
            if candidate.file is None:
                return candidate.compiles
            if self.catalogue.package(candidate.name) or self.metadata(candidate) is None:
                return False
            return read_sdist(self.session, candidate.file).compiles_extension

        return candidate.route == "source" and self._known.get(("compiled", candidate), decide)

    def links_torch(self, candidate: Candidate) -> bool:
        return self.is_compiled(candidate) or any(build.depends_on_torch_build for build in self.builds(candidate))

    def obstacle(self, candidate: Candidate, ignored: Codes, *, at_a_glance: bool = False) -> Problem | None:
        """Why the target can use none of its builds, whatever the torch. At a glance, nothing is fetched."""

        def find() -> Problem | None:
            if candidate.is_absent or candidate.route == "source":
                return None
            builds = self._glance(candidate) if at_a_glance else self.builds(candidate)
            if not at_a_glance and candidate in self.unusable:
                return self.unusable[candidate]
            first = None
            for build in builds:
                if not (error := self._first_error(audit_build(build, self.target, self.catalogue), ignored)):
                    return None
                first = first or error
            return first

        return self._known.get(("obstacle", candidate, ignored, at_a_glance), find)

    def fit(self, candidate: Candidate, torch: Candidate, ignored: Codes = frozenset()) -> Build | None:
        """The best of its builds that works with this torch on the target."""

        def find() -> Build | None:
            fitting = [build for build, error in self.trials(candidate, torch, ignored) if error is None]
            return max(fitting, key=lambda build: merit(build, self.builds(torch)[0]), default=None)

        return self._known.get(("fit", candidate, torch, ignored, self.hashed_only), find)

    def may_fit(self, candidate: Candidate, torch: Candidate, ignored: Codes) -> bool:
        """By its label alone, which fetches nothing."""
        return self._known.get(
            ("may fit", candidate, torch, ignored),
            lambda: not self._error(self._describe(candidate, ()), self.builds(torch)[0], ignored),
        )

    def _error(self, build: Build, torch: Build, ignored: Codes) -> Problem | None:
        error = self._first_error(audit_pair(build, torch, self.target, self.catalogue), ignored)
        return error or self._first_error(audit_build(build, self.target, self.catalogue), ignored)

    def idleness(self, candidate: Candidate, torch: Candidate) -> Problem | None:
        """Why it would run without its binary beside this torch."""
        if not (self.links_torch(candidate) and (build := self.fit(candidate, torch))):
            return None
        problems = audit_pair(build, self.builds(torch)[0], self.target, self.catalogue)
        return next((each for each in problems if each.code == Code.NO_BINARY_FOR_TORCH), None)

    def trials(self, candidate: Candidate, torch: Candidate, ignored: Codes) -> Iterator[tuple[Build, Problem | None]]:
        """Each build that could be installed, with the first error that it has beside this torch."""
        torch_build = self.builds(torch)[0]
        wheel = self._wheel_in_place_of(candidate, torch_build)
        for build in [wheel] if wheel else self.builds(candidate):
            if self.is_compiled(candidate) and not wheel:
                build = self.catalogue.describe_compiled(
                    build.name,
                    build.version,
                    torch_build,
                    self.target,
                    artifact=build.artifact,
                    requires=build.requires,
                )
            elif self.hashed_only and isinstance(build.origin, Url) and lacks_hash(build):
                continue
            if candidate.labels and build.needs is None and not self._error(build, torch_build, ignored):
                # The symbols confirm a label, but only one that fits: there may be hundreds.
                build = with_wheel_needs(self.session, build, folder=self.spec.folder)
            yield build, self._error(build, torch_build, ignored)

    def _wheel_in_place_of(self, candidate: Candidate, torch: Build) -> Build | None:
        """Its hash is not on record, so it is no choice where such wheels cannot be fetched."""
        if (
            candidate.route != "source"
            or not candidate.file
            or candidate.file.index.url
            or candidate.name in self.options.build
            or self.hashed_only
        ):
            return None
        return self.catalogue.wheel_in_place_of_sdist(candidate.name, candidate.version, torch, self.target)

    def as_weighed(self, problem: Problem) -> Problem:
        """A helper with no binary for this torch can sit idle, but not a package that the user asked for."""
        asked_for = problem.package in self.roots.names and not self.options.present
        # One that turns its binary off by itself is made to be used without it.
        if problem.code == Code.NO_BINARY_FOR_TORCH and asked_for and not isinstance(problem.cause, SkipsBinary):
            problem = replace(problem, code=Code.TORCH_MISMATCH, severity="error")
        return as_allowed(problem, self.spec.allow)

    def _first_error(self, problems: Iterable[Problem], ignored: Codes) -> Problem | None:
        weighed = map(self.as_weighed, problems)
        return next((each for each in weighed if each.severity == "error" and each.code not in ignored), None)

    def presumed_torch(self, candidate: Candidate) -> Version | None:
        """Where nothing says what a wheel was built for: the torch minor that was current at its upload."""
        if candidate.route != "wheel" or not (candidate.file and candidate.file.uploaded):
            return None
        built_for = self._described(candidate)[0].built_for
        if built_for and (built_for.torch or built_for.torch_range):
            return None
        return self.catalogue.torches.current_at(candidate.file.uploaded)

    def is_long_shot(self, candidate: Candidate, torch: Candidate) -> bool:
        """That torch's whole wheel would have to be read for its symbols, and it is not of the extension's time."""
        presumed = self.presumed_torch(candidate) if torch.file else None
        if presumed is None or presumed.release[:2] == torch.version.release[:2]:
            return False
        build = self._glance(torch)[0]
        return could_be_for_any_torch(self.builds(candidate)[0]) and not is_indexed(
            self.session, build, self.target.platform
        )

    def _listed(self, name: str, variant: str | None) -> list[Candidate]:
        if not (self.is_coupled(name) or self.sites.of(name)) or self.is_elsewhere(TORCH):
            variant = None

        def find() -> list[Candidate]:
            if not self.is_elsewhere(name):
                self.live.learn_wheels(name, self.options.previous.get(name))
            return with_true_labels(self.session, self._listing.candidates(name, variant), self.spec.folder)

        return self._known.get(("listed", name, variant), find)

    def _read_ahead(self, candidate: Candidate) -> None:
        """A second version of one package means that resolvelib is walking down its list."""
        if not candidate.file or candidate.labels or ("metadata", candidate) in self._known:
            return
        if candidate.name in self._read_before and candidate.route == "wheel":
            listed = self._listed(candidate.name, candidate.file.index.variant)
            following = listed[listed.index(candidate) + 1 :] if candidate in listed else []
            for each in following[:_READ_AHEAD]:
                if each.file and each.file.is_wheel:
                    self._workers.submit(self._listing.source(each.file.index).metadata, each.file)
        self._read_before.add(candidate.name)

    def _read(self, candidate: Candidate) -> Metadata | None:
        if candidate.file is None:
            artifact = candidate.builds[0].artifact
            assert artifact and isinstance(artifact.origin, Url) and artifact.filename
            with self.session.http.open_ranged(artifact.origin.url, artifact.size) as wheel:
                return replace(wheel_metadata(wheel, artifact.filename), version=candidate.version)
        try:
            metadata = self._listing.source(candidate.file.index).metadata(candidate.file)
        except Undecided as error:
            if candidate.is_from_site:
                cause = SiteFileUnreachable(candidate.file.filename, error.problems[0].cause)
                self.unusable[candidate] = Problem(Code.OUT_OF_REACH, cause, "note", candidate.name)
                return None
            if isinstance(error, Unreachable) or candidate.file.is_wheel:
                raise
            return None
        if candidate.file.index.url and not python_allows(metadata.requires_python, self.target):
            needs = NeedsOtherPython(candidate.file.filename, metadata.requires_python, self.target)
            self.unusable[candidate] = Problem(Code.NO_SOLUTION, needs, "note", candidate.name)
        if candidate.cuda is None:
            return metadata
        return replace(metadata, requires=tuple(name_for_cuda(each, candidate.cuda) for each in metadata.requires))

    def _describe(self, candidate: Candidate, requires: tuple[str, ...]) -> Build:
        assert candidate.file
        if candidate.route == "source":
            return Build(candidate.name, candidate.version, candidate.file.artifact, requires=requires)
        return self.catalogue.describe(
            candidate.name,
            candidate.version,
            artifact=candidate.file.artifact,
            requires=requires,
            platform=self.target.platform,
            labels=candidate.labels,
        )

    def _glance(self, candidate: Candidate) -> tuple[Build, ...]:
        if candidate.file is None:
            return candidate.builds
        build = self._describe(candidate, ())
        return self.builds(candidate) if build.torch and not build.torch.catalogued else (build,)

    def _described(self, candidate: Candidate) -> tuple[Build, ...]:
        # The solver weighs every torch against each extension, and the catalogue says enough for that.
        if candidate.name == TORCH and candidate.file:
            known = self._describe(candidate, ())
            if known.torch and known.torch.catalogued:
                return (known,)
        metadata = self.metadata(candidate)
        requires = metadata.requires if metadata else ()
        if candidate.file:
            build = self._describe(candidate, requires)
            # Some put the label in the file's name alone, and installers go by the metadata.
            is_stated = metadata and candidate.labels and metadata.version in (candidate.rank, candidate.version)
            return (replace(build, version=metadata.version) if metadata and is_stated else build,)
        return tuple(replace(build, requires=requires) for build in candidate.builds)

    def _inspected(self, build: Build) -> Build:
        if build.torch:
            return with_exports(self.session, build, platform=self.target.platform)
        if build.name in self.options.present and build == self.options.present[build.name]:
            return build
        build = with_wheel_picks(self.session, build, self.spec.folder)
        if worth_reading(
            build, self.catalogue, requested=build.name in (*self.roots.names, *self.spec.build), on_rocm=self._on_rocm
        ):
            return with_wheel_needs(self.session, build, folder=self.spec.folder)
        return build
