"""What `pip install`, `uv pip install` and `uninstall` do to an environment."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.version import Version

from lockgen.catalogue.labels import label_in
from lockgen.indexes.metadata import UnreadableMetadata
from lockgen.indexes.releases import releases_for
from lockgen.model.build import TORCH, Artifact, Build
from lockgen.model.causes.plans import StepHasNoSolution
from lockgen.model.causes.solver import NeedsOtherPython
from lockgen.model.completion import UvConflict, UvPackage
from lockgen.model.errors import Refusal, Undecided, Unreachable
from lockgen.model.markers import applies, parse_requirement
from lockgen.model.metadata import Metadata
from lockgen.model.origin import FromIndex, Index, Url
from lockgen.model.problem import Code, Problem
from lockgen.model.source import IndexFile
from lockgen.plans.read.pip_request import PipRequest
from lockgen.plans.replay.building import Builder
from lockgen.plans.replay.choosing import Chooser
from lockgen.plans.replay.environment import Installed, PlanEnvironment, RequestedPackage, Root, Step, StepFailure
from lockgen.plans.replay.image_constraints import warn_of_held
from lockgen.plans.replay.indexes import is_on_pytorch_index, links_torch, may_have_variant, read_indexes
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay.origins import is_cuda_library
from lockgen.plans.replay.recipes import BuildTraits, recipe_of_sdist
from lockgen.plans.replay.resolving import limits_on, metadata_of, releases
from lockgen.plans.replay.sources import Demands
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import copied
from lockgen.plans.workspace import Made, absolute
from lockgen.scan.binary.needs import declares_torch

_THREADS = 8
BuildSource = Callable[[Metadata, Artifact, BuildTraits], Installed]


def install(
    world: SimulatedMachine,
    environment: PlanEnvironment,
    request: PipRequest,
    *,
    exact: bool = False,
    build: BuildSource | None = None,
    tied: frozenset[str] | None = None,
    excludes: tuple[str, ...] = (),
) -> bool:
    """False if the installer would fail. With `exact`, what the request does not name is removed."""
    demands = Demands(world, environment, request, read_indexes(world, request, tied), tied=tied, excludes=excludes)
    environment.indexes += demands.indexes.named
    first_request = len(environment.requested)
    for item in request.items:
        demands.read(item)
    if not request.has("upgrade"):
        demands.roots = [root for root in demands.roots if str(root.requirement) not in environment.seeds]
    step = Step(request.command, request.tool, tuple(demands.roots), number=world.log.installs)
    chooser = Chooser(demands)
    step = replace(step, upgrades=chooser.fresh != set(), has_unread_index=bool(demands.indexes.others))
    for root in demands.roots:
        environment.wanted.add(root.requirement.name)
        if (source := demands.sources.get(root.requirement.name)) and not source.fits_python:
            cause = NeedsOtherPython(source.artifact.filename or "", None, environment.target)
            _fail(demands, step, root, Problem(Code.WRONG_WHEEL, cause), is_about_python=True)
            return False
    for name in sorted(environment.packages.keys() - demands.root_names) if exact else ():
        _remove(environment, name, step)
    if not demands.roots or chooser.is_satisfied():
        return True
    try:
        guessed = frozenset(name for name, source in demands.sources.items() if not source.exact)
        step = replace(step, resolved=chooser.choose(), guessed=guessed)
    except UvConflict as conflict:
        _refuse(demands, step, conflict)
        return False
    warn_of_held(world, request, step)
    for item in request.constraints:
        if (limit := demands.parse(item.word)).name in step.resolved and applies(limit, environment.target):
            environment.requested.append(RequestedPackage(limit, item.word, limit.name, is_constraint=True))
    succeeded = _Installer(demands, chooser, step, build or Builder(world, environment, request, step).build).run()
    if TORCH in step.resolved and demands.indexes.variant:
        note = f"The plan took torch from the {demands.indexes.variant} index; the target's driver decides that here."
        requested = environment.requested[first_request:]
        environment.requested[first_request:] = [
            replace(each, note=note) if each.name == TORCH else each for each in requested
        ]
    return succeeded


def make_wheels(
    world: SimulatedMachine, environment: PlanEnvironment, request: PipRequest, folder: str, *, builds: bool = True
) -> None:
    """`pip wheel` and `bdist_wheel`: what an install would bring, left as files. `pip download` builds none."""
    scratch, path = copied(environment), absolute(request.command.cwd, folder)
    request.options["force-reinstall"] = []
    request.options |= {} if builds else {"no-cache-dir": []}
    install(world, scratch, request)
    environment.failures, environment.requested = scratch.failures, scratch.requested
    for change in scratch.changes[len(environment.changes) :]:
        if (new := change.new) and (builds or not new.made_for):
            file = change.step.resolved[change.name].file
            metadata = new.metadata or Metadata(change.name, new.build.version)
            metadata = metadata_of(world.session, file) if file and not new.metadata else metadata
            requested = tuple(asked for asked in scratch.requested if asked.name == change.name)
            world.made_wheels[wheel := Made()] = replace(new, metadata=metadata, requested=requested)
            tags = "cp{0}-cp{0}".format(environment.target.python_minor.replace(".", ""))
            arch = environment.target.platform.arch
            name = f"{change.name.replace('-', '_')}-{metadata.version}-{tags}-linux_{arch}.whl"
            world.workspace.put(f"{path}/{name}", wheel)


def uninstall(environment: PlanEnvironment, request: PipRequest) -> None:
    step = Step(request.command, request.tool)
    for name in (parsed.name for item in request.items if (parsed := parse_requirement(item.word.text))):
        _remove(environment, name, step)


def _remove(environment: PlanEnvironment, name: str, step: Step) -> None:
    environment.seeds.discard(name)
    environment.likely.pop(name, None)
    environment.requested = [asked for asked in environment.requested if asked.name != name]
    if name in environment.packages:
        environment.put(name, None, step)


def _refuse(demands: Demands, step: Step, conflict: UvConflict) -> None:
    root = next((root for root in reversed(step.roots) if conflict.mentions(root.requirement.name)), step.roots[0])
    proof = conflict.proof
    cause = StepHasNoSolution(step.tool, demands.environment.target, proof.explanation)
    if demands.indexes.others and any(proof.missing.values()):
        raise Unreadable(replace(cause, has_unread_index=True), root.word.place)
    _fail(demands, step, root, Problem(Code.NO_SOLUTION, cause), is_about_python=proof.is_about_python)


def _fail(demands: Demands, step: Step, root: Root, problem: Problem, *, is_about_python: bool) -> None:
    if demands.environment.python_guess and is_about_python:
        demands.world.log.doubts_python = True
        raise Unreadable(problem.cause, root.word.place, "pass the plan's Python with --python")
    demands.environment.failures.append(StepFailure(replace(problem, package=root.requirement.name), step, root.word))


@dataclass
class _Installer:
    demands: Demands
    chooser: Chooser
    step: Step
    build: BuildSource

    def run(self) -> bool:
        environment, resolved = self.demands.environment, self.step.resolved
        arriving = [package for package in resolved.values() if self._arrives(package)]
        if self.demands.indexes.nightly and any(p.name == TORCH and p.file for p in arriving):
            message = "which torch the nightly index gives cannot be known"
            raise Unreadable(message, self.step.root_of(TORCH).word.place, "pin the nightly's version")
        if any(package.name == TORCH and self._index_of(package) for package in arriving):
            arriving = [
                each for each in arriving if not is_cuda_library(each.name) or each.name in self.demands.root_names
            ]
        with ThreadPoolExecutor(_THREADS) as pool:
            requires = dict(zip((each.name for each in arriving), pool.map(self._requires, arriving), strict=True))
        made, failures = {}, []
        for package in arriving:
            self._warn_of_namesake(package)
            try:
                made[package.name] = self._make(package, requires[package.name])
            except Refusal as refusal:
                failures.append(self._failure(package, refusal.problems[0]))
        environment.failures += failures
        if failures and self.step.command.tested:
            return False
        # After a failure the rest is installed all the same, so that one fault is not reported as many.
        for name, installed in made.items():
            environment.put(name, installed, self.step)
        self._guard_blind_builds(made)
        environment.wanted |= resolved.keys()
        self._note_checked()
        return not failures

    def _guard_blind_builds(self, made: dict[str, Installed]) -> None:
        """What was built for a torch that is not known is safe only while nothing asks for a certain torch."""
        environment, roots = self.demands.environment, self.step.roots
        blind = [name for name, each in environment.packages.items() if each.blind]
        if not blind or TORCH not in self.step.resolved:
            return
        session = self.demands.world.session
        pinning = [
            name
            for name, package in self.step.resolved.items()
            if name in made and TORCH in package.dependencies
            if any(
                re.search("==|<|~=", str(each.specifier)) for each in limits_on(TORCH, package, session, environment)
            )
        ]
        pinning += [TORCH for root in roots if root.requirement.name == TORCH and root.requirement.specifier]
        if pinning or self.chooser.fresh is None or TORCH in self.chooser.fresh:
            message = f"this may move torch under {blind[0]}, which was built for a torch that is not known"
            place = self.step.root_of((pinning or [TORCH])[-1]).word.place
            self.demands.world.log.cannot_read(message, place, "pin torch first, or name an image with --base")

    def _failure(self, package: UvPackage, problem: Problem) -> StepFailure:
        environment, word = self.demands.environment, self.step.root_of(package.name).word
        if (
            problem.code != Code.MISSING_NAME
            and not environment.torch
            and any(each is not word for each in environment.unseen)
        ):
            message = f"{package.name} needs torch to build, and whether this environment has one is not known"
            raise Unreadable(message, word.place, "install torch first, or name a catalogued image with --base")
        return StepFailure(problem, self.step, word)

    def _arrives(self, package: UvPackage) -> bool:
        if self.demands.request.has("only-deps") and package.name in self.demands.root_names:
            return False
        old, source = self.demands.environment.packages.get(package.name), self.demands.sources.get(package.name)
        if old is None or old.build.version != package.version or self.chooser.reinstalls(package.name):
            return True
        # pip compares versions alone, so it keeps the old binary when only a wheel's label differs.
        return source is not None and (source.recipe is not None or (self.step.tool == "uv" and not source.unseen))

    def _requires(self, package: UvPackage) -> tuple[str, ...]:
        """Read only where it can tell which torch a wheel is for."""
        file, session = package.file, self.demands.world.session
        if file is None or not file.is_wheel or file.filename.endswith("-any.whl"):
            return ()
        release = package.version, self.demands.environment.target.platform
        is_new_torch = package.name == TORCH and release not in session.catalogue.torches.releases
        if is_new_torch or TORCH in package.dependencies or self.demands.request.has("no-deps"):
            try:
                return metadata_of(session, file).requires
            except Unreachable:
                raise
            except Undecided:
                pass
        return ()

    def _make(self, package: UvPackage, requires: tuple[str, ...]) -> Installed:
        demands, name = self.demands, package.name
        source, file = demands.sources.get(name), self._file(package)
        if source and source.made:
            return replace(source.made, step=self.step, cached_by=None)
        if file and file.index.url and not source:
            return self._from_further_index(file)
        if self._is_from_labelled_page(package, file):
            version = Version(f"{package.version.public}+{demands.indexes.label}")
            return self._substituted(self._describe(name, version, Artifact(Url("")), ()), package)
        if source and source.recipe:
            return replace(self.build(source.metadata, source.artifact, source.recipe), metadata=source.metadata)
        if source:
            build = self._describe(name, package.version, source.artifact, source.metadata.requires)
            return Installed(build, self.step, source.metadata)
        if index := self._index_of(package):
            version = Version(f"{package.version}+{index.variant}")
            return self._substituted(self._describe(name, version, Artifact(FromIndex(index)), requires), package)
        if file and not file.is_wheel:
            recipe = recipe_of_sdist(demands.world.session, file)
            return self.build(Metadata(name, package.version), file.artifact, recipe)
        return Installed(self._describe(name, package.version, file.artifact if file else None, requires), self.step)

    def _from_further_index(self, file: IndexFile) -> Installed:
        """With its metadata, since a later step may not name that index."""
        session, platform = self.demands.world.session, self.demands.environment.target.platform
        metadata = Metadata(file.name, file.version)
        with suppress(UnreadableMetadata):
            metadata = replace(metadata_of(session, file), version=file.version)
        if not file.is_wheel:
            return replace(self.build(metadata, file.artifact, recipe_of_sdist(session, file)), metadata=metadata)
        labels, requires = session.catalogue.spellings.of(file), metadata.requires
        is_extension = labels and (
            label_in(file.filename) or declares_torch(requires) or self._is_the_pages_own(file.name)
        )
        build = session.catalogue.describe(
            file.name,
            file.version,
            artifact=file.artifact,
            requires=requires,
            platform=platform,
            labels=labels if is_extension else None,
        )
        return Installed(build, self.step, metadata)

    def _is_the_pages_own(self, name: str) -> bool:
        catalogue = self.demands.world.session.catalogue
        return links_torch(catalogue, name) or any(site.has(name) and not site.for_sdists for site in catalogue.sites)

    def _warn_of_namesake(self, package: UvPackage) -> None:
        """pip takes the highest version, whoever publishes it."""
        session, name = self.demands.indexes.session, package.name
        if not (session and package.file and name in self.demands.root_names) or package.file.index.url:
            return
        offered = [file for file in session.source().files(name) if file.index.url]
        # A proxy of the default index has that very release.
        if offered and not any(file.version == package.version for file in offered):
            message = f"{name} {package.version} comes from the default index, though {offered[0].index.url} has it too"
            fix = "pin the version that is meant, or name that index alone, with --index-url or --no-index"
            self.demands.world.log.warn(Code.WRONG_PACKAGE, message, self.step.root_of(name).word.place, fix, name)

    def _is_from_labelled_page(self, package: UvPackage, file: IndexFile | None) -> bool:
        indexes, source = self.demands.indexes, self.demands.sources.get(package.name)
        if not (indexes.label and self.demands.asks_indexes(package.name)) or (
            source and (source.recipe or not source.unseen)
        ):
            return False
        links = links_torch(self.demands.world.session.catalogue, package.name, package.version)
        stem = package.name.partition("-")[0]
        is_its_own = package.name in self.demands.root_names and stem != TORCH and stem in re.split(r"\W", indexes.page)
        return is_its_own or (links and not (file and file.is_wheel))

    def _file(self, package: UvPackage) -> IndexFile | None:
        if package.file and self.demands.request.names("no-binary") & {":all:", package.name} and package.name != TORCH:
            target, further = self.demands.environment.target, self.demands.indexes.session
            if further and package.file.index.url:
                listed = releases_for(further.source().files(package.name), target)
            else:
                listed = releases(self.demands.world, package.name, target)
            return next((each.sdist for each in listed if each.version == package.version), None) or package.file
        return package.file

    def _describe(self, name: str, version: Version, artifact: Artifact | None, requires: tuple[str, ...]) -> Build:
        catalogue, platform = self.demands.world.session.catalogue, self.demands.environment.target.platform
        return catalogue.describe(name, version, artifact=artifact, requires=requires, platform=platform)

    def _substituted(self, build: Build, package: UvPackage) -> Installed:
        requires = build.requires or tuple(name for name in package.dependencies if not is_cuda_library(name))
        return Installed(build, self.step, Metadata(build.name, build.version, requires))

    def _index_of(self, package: UvPackage) -> Index | None:
        """The part of the PyTorch index that it comes from, if any."""
        indexes, catalogue = self.demands.indexes, self.demands.world.session.catalogue
        if not self.demands.asks_indexes(package.name):
            return None
        if not (indexes.variant and package.file and is_on_pytorch_index(catalogue, package.name)):
            return None
        torch = self.step.resolved.get(TORCH)
        platform = self.demands.environment.target.platform
        is_there = torch is not None and may_have_variant(catalogue, torch.version, indexes.variant, platform)
        return indexes.pytorch if indexes.binding or is_there else None

    def _note_checked(self) -> None:
        packages = self.demands.environment.packages
        if self.demands.request.has("no-deps"):
            return
        for name, package in self.step.resolved.items():
            if name in packages:
                needs = {each: packages[each].build.version for each in package.dependencies if each in packages}
                packages[name] = replace(packages[name], resolved_with=needs, extras=frozenset(package.extras))
