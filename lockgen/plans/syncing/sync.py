"""What installing a project does to an environment."""

from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from lockgen.lockfiles.contents import NO_VERSION, LockContents, Stated
from lockgen.lockfiles.settings import EVERY, ToolSettings, settings_of
from lockgen.model.build import TORCH, Artifact, Build
from lockgen.model.causes.lockfiles import NoLockedFile, OtherPythonLocked, RemovedBySync, StaleLock
from lockgen.model.completion import UvPackage
from lockgen.model.errors import Refusal
from lockgen.model.markers import python_allows
from lockgen.model.metadata import Metadata
from lockgen.model.origin import Local
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import LocalRequirement
from lockgen.plans import limits
from lockgen.plans.managed import Amendments, Synced, SyncRequest
from lockgen.plans.read.conda import CondaSpec, parse_spec
from lockgen.plans.read.pip_request import PipRequest, Tool
from lockgen.plans.replay.building import Builder
from lockgen.plans.replay.conda_install import CondaInstall
from lockgen.plans.replay.environment import Installed, PlanEnvironment, RequestedPackage, Root, Step, StepFailure
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.syncing.wanted import WantedSet, amended, stale_requirement
from lockgen.plans.words import Place, Word


def sync(world: SimulatedMachine, environment: PlanEnvironment, request: SyncRequest) -> bool:
    """False if the tool would fail."""
    world.log.installs += 1
    limits.INSTALLS.check(world.log.installs, request.command.place)
    world.touch(environment)
    failures = len(environment.failures)
    _Sync(world, environment, request).run()
    return len(environment.failures) == failures


@dataclass
class _Sync:
    world: SimulatedMachine
    environment: PlanEnvironment
    request: SyncRequest

    def run(self) -> None:
        world, request, project, target = self.world, self.request, self.request.project, self.environment.target
        manifest, amendments = project.manifest, world.amendments.get(project.path, Amendments())
        contents = project.lock.contents(world.session, target, request.parts) if project.lock else None
        settings = settings_of(manifest, project.tool, target) if manifest else ToolSettings()
        settings = replace(settings, matched=(*settings.matched, *amendments.unisolated))
        stated = manifest.stated(project.tool, request.parts, target) if manifest else []
        scratch = PlanEnvironment(self.environment.name, target, {*self.environment.seeds})
        scratch.python_guess = self.environment.python_guess
        wanted = WantedSet(world, request, settings, stated, scratch)
        stale = stale_requirement(project.tool, stated, contents, settings) if contents else None
        if self._fails_at_once(contents, stale):
            return
        if contents:
            for assumption in contents.assumptions:
                world.log.assume(assumption)
            is_unstated = not manifest or manifest.has_dynamic_requirements
            wanted.stated = list(contents.stated) if is_unstated else stated
            wanted.take_lock(contents)
            if is_unstated and not wanted.stated:
                wanted.stated = _unneeded(wanted.resolved, contents)
        elif project.tool == "pixi":
            self._add_conda_specs(wanted)
        if not contents or amendments.change_lock or (stale and not request.frozen):
            wanted.stated = amended(wanted.stated, amendments, scratch)
            if not self._lock_again(wanted, contents, amendments):
                return
        step = self._step(wanted, contents)
        if contents:
            self._check_files(contents, wanted, step)
        self._transfer(wanted, step, contents)

    @property
    def _word(self) -> Word:
        return self.request.command.words[0]

    def _fails_at_once(self, contents: LockContents | None, stale: Stated | None) -> bool:
        request, project, target = self.request, self.request.project, self.environment.target
        allowed = contents.requires_python if contents else project.manifest and project.manifest.requires_python
        name = (project.lock.file if project.lock else Path("pyproject.toml")).name
        if allowed and not python_allows(allowed, target):
            problem = Problem(Code.NO_SOLUTION, OtherPythonLocked(name, allowed, target.python))
            self._fail(problem, Step(request.command, "uv", number=self.world.log.installs), is_about_python=True)
            return True
        is_written = project.path in self.world.amendments
        if not contents and (request.frozen or request.locked) and not is_written:
            fix = "if the plan runs from another folder, pass it with --cwd"
            raise Unreadable(f"{project.tool} needs its lock file here, and there is none", request.command.place, fix)
        if stale and contents and project.manifest and (request.frozen or (request.locked and not is_written)):
            entry = contents.entries.get(stale.requirement.name)
            cause = StaleLock(project.tool, name, stale.requirement, entry.version if entry else None)
            problem = Problem(Code.DRIFT, cause, package=stale.requirement.name)
            if not request.frozen:
                self._fail(problem, Step(request.command, "uv", number=self.world.log.installs))
                return True
            file = str(project.manifest.file)
            self.world.log.warnings.append(replace(problem, severity="warning", file=file, line=stale.line))
        return False

    def _fail(self, problem: Problem, step: Step, *, is_about_python: bool = False) -> None:
        if is_about_python and self.environment.python_guess:
            self.world.log.doubts_python = True
            raise Unreadable(problem.cause, self.request.command.place, "pass the project's Python with --python")
        self.environment.failures.append(StepFailure(problem, step, self._word))

    def _add_conda_specs(self, wanted: WantedSet) -> None:
        manifest, scratch = self.request.project.manifest, wanted.scratch
        assert manifest is not None
        texts, scratch.conda_channels = manifest.conda(self.request.parts, scratch.target)
        specs = [parse_spec(self._word.saying(text), self.world.facts) for text in texts]
        CondaInstall(self.world, scratch, self.request.command, specs).run(updates=False)
        self.environment.conda_specs |= scratch.conda_specs
        for name, installed in scratch.packages.items():
            wanted.resolved[name] = UvPackage(name, installed.build.version)

    def _lock_again(self, wanted: WantedSet, contents: LockContents | None, amendments: Amendments) -> bool:
        world, project, scratch = self.world, self.request.project, wanted.scratch
        by = "" if project.tool == "uv" else f", by uv's resolver in place of {project.tool}'s"
        world.log.assume(f"{'The lock is renewed' if contents else 'The project is locked'} for this target alone{by}.")
        setting = world.setting
        world.setting = replace(
            setting, as_of=min(filter(None, (setting.as_of, wanted.settings.exclude_newer)), default=None)
        )
        try:
            is_solved = wanted.resolve(contents, amendments)
        finally:
            world.setting = setting
        self.environment.unseen += scratch.unseen
        if scratch.failures:
            step = self._step(wanted, None)
            self.environment.failures += [StepFailure(each.problem, step, self._word) for each in scratch.failures]
        versions = {name: build.version for name, build in scratch.stack.items()}
        world.amendments[project.path] = replace(amendments, versions=versions)
        return is_solved and not scratch.failures

    def _step(self, wanted: WantedSet, contents: LockContents | None) -> Step:
        request, project = self.request, self.request.project
        roots = tuple(Root(_plain(each.requirement), self._word) for each in wanted.stated)
        step = Step(request.command, "uv", roots, wanted.resolved, self.world.log.installs, upgrades=True)
        places: dict[str, Place] = {}
        if project.manifest:
            lines = {each.requirement.name: each.line for each in wanted.stated}
            for name in (*wanted.resolved, *lines):
                places[name] = Place(str(project.manifest.file), lines.get(step.root_of(name).requirement.name, 1))
        if contents and project.lock:
            renamed = self.world.facts.by_conda_name
            conda = (each for each in contents.conda if each.name not in renamed or "python" in each.dependencies)
            for entry in (*conda, *contents.entries.values()):
                places[renamed.get(entry.name, entry.name).replace("_", "-")] = Place(
                    str(project.lock.file), entry.line
                )
        settings = wanted.settings if project.manifest or not contents else contents
        limited = {each.name: "constraint" for each in settings.constraints}
        limited |= {each.name: "override" for each in settings.overrides}
        return replace(step, synced=Synced(request, tuple(wanted.stated), limited, places))

    def _check_files(self, contents: LockContents, wanted: WantedSet, step: Step) -> None:
        is_renewed = self.request.project.path in self.world.amendments
        for name, entry in contents.entries.items():
            if entry.artifact is None and name not in (*wanted.resolved, *self.request.skipped) and not is_renewed:
                cause = NoLockedFile(Build(name, entry.version), self.environment.target)
                self._fail(Problem(Code.WRONG_WHEEL, cause, package=name), step, is_about_python=True)

    def _transfer(self, wanted: WantedSet, step: Step, contents: LockContents | None) -> None:
        environment, request = self.environment, self.request
        self._add_project(wanted)
        packages = {name: each for name, each in wanted.scratch.packages.items() if self._is_installed(each.build)}
        if request.exact:
            self._remove_others(wanted, step)
        arriving = {name: each for name, each in packages.items() if self._arrives(each, name in wanted.recipes)}
        torch = packages[TORCH].build if TORCH in packages else None
        for name in (name for name in wanted.settings.matched if name in packages and name in environment.packages):
            arriving |= {name: packages[name]} if environment.packages[name].made_for not in (None, torch) else {}
        # Wheels come first, so that a source that is not isolated is built against the project's own torch.
        for name in sorted(arriving, key=lambda name: name in wanted.recipes):
            installed = replace(arriving[name], step=step)
            try:
                if name in wanted.recipes:
                    installed = replace(self._built(installed, wanted, step), metadata=installed.metadata)
                environment.put(name, installed, step)
            except Refusal as refusal:
                self._fail(refusal.problems[0], step)
        for name in packages.keys() & environment.packages.keys() & wanted.resolved.keys():
            resolved, present = wanted.resolved[name], environment.packages[name]
            needs = {each: packages[each].build.version for each in resolved.dependencies if each in packages}
            # A later installer brings what the lock lacks, so it must not take the package as settled.
            checked = None if present.build.left_out else needs
            metadata = None if present.build.left_out and resolved.file else present.metadata
            environment.packages[name] = replace(
                present, resolved_with=checked, extras=frozenset(resolved.extras), metadata=metadata
            )
        environment.wanted |= packages.keys()
        environment.seeds -= packages.keys()
        environment.is_fresh &= not (wanted.settings.excludes or request.skipped or (contents and contents.excludes))
        for entry in contents.conda if contents else ():
            environment.conda_specs[entry.name] = CondaSpec(
                self._word, entry.name, entry.name, f"=={entry.version}", "", None
            )
        self._note_requests(wanted, packages)

    def _note_requests(self, wanted: WantedSet, packages: dict[str, Installed]) -> None:
        asked = [RequestedPackage(each.requirement, self._word, each.requirement.name) for each in wanted.stated]
        for name, installed in packages.items():
            if isinstance(origin := installed.build.origin, Local) and not installed.build.filename:
                local = LocalRequirement(origin.path, (), origin.editable)
                asked = [*(each for each in asked if each.name != name), RequestedPackage(local, self._word, name)]
        names = {each.name for each in asked if each.name in packages}
        others = [each for each in self.environment.requested if each.name not in names]
        self.environment.requested = [*others, *(each for each in asked if each.name in names)]

    def _add_project(self, wanted: WantedSet) -> None:
        """Only uv's and pixi's locks list it."""
        project, packages = self.request.project, wanted.scratch.packages
        manifest = project.manifest
        if manifest and manifest.name and project.folder and manifest.is_installed_by(project.tool):
            name, needs = (
                manifest.name,
                tuple(sorted({each.requirement.name for each in wanted.stated} & packages.keys())),
            )
            if name not in packages and self.request.parts.main and not self.request.parts.members:
                build = Build(name, NO_VERSION, Artifact(Local(str(project.folder), editable=True)))
                packages[name] = Installed(build, metadata=Metadata(name, NO_VERSION, needs))
                wanted.resolved[name] = UvPackage(name, NO_VERSION, dependencies=needs)

    def _is_installed(self, build: Build) -> bool:
        request, manifest = self.request, self.request.project.manifest
        is_own = manifest is not None and build.name == manifest.name
        is_local = isinstance(build.origin, Local) and not build.filename
        return (
            build.name not in request.skipped
            and (request.with_project or not is_own)
            and (request.with_local or not is_local)
        )

    def _arrives(self, new: Installed, is_source: bool) -> bool:
        """What is there in the same version stays, even if it was built for another torch."""
        old = self.environment.packages.get(new.build.name)
        if old is None or any(name == "force-reinstall" for name, _ in self.request.options):
            return True
        if ("reinstall-package", new.build.name) in ((name, word.text) for name, word in self.request.options):
            return True
        return (
            old.build.version.public != new.build.version.public
            if is_source
            else old.build.version != new.build.version
        )

    def _remove_others(self, wanted: WantedSet, step: Step) -> None:
        environment = self.environment
        others = {name for name in environment.packages if name not in wanted.scratch.packages}
        others = {
            name for name in others if not ((made := environment.packages[name].build.artifact) and made.is_provided)
        }
        by_hand = {each.name for each in environment.requested} & others
        by_hand = {name for name in by_hand if (own := environment.packages[name].step) and not own.synced}
        for name in sorted(others):
            environment.put(name, None, step)
        environment.requested = [each for each in environment.requested if each.name not in others]
        if by_hand:
            cause, place = RemovedBySync(self.request.project.tool, tuple(sorted(by_hand))), self.request.command.place
            self.world.log.warnings.append(Problem(Code.LEFT_OUT, cause, "warning", file=place.file, line=place.line))

    def _built(self, source: Installed, wanted: WantedSet, step: Step) -> Installed:
        world, request, build = self.world, self.request, source.build
        recipe, settings = wanted.recipes[build.name], wanted.settings
        # Without a manifest, nothing says how a source is built.
        is_unknown = request.project.tool == "pylock" or (
            request.project.tool != "conda-lock" and not request.project.manifest
        )
        if is_unknown and (recipe.links_torch or recipe.imports_torch):
            world.log.assume(f"{build.name} is built without isolation, against the locked torch.")
        tool: Tool = "uv" if request.project.tool in ("uv", "pixi") else "pip"
        env = {**request.command.env, **settings.variables.get(build.name, {})}
        pip = PipRequest(
            replace(request.command, cwd=request.project.path, env=env),
            tool,
            world.workspace,
            world.log,
            world.read_cloned,
        )
        pip.add([*request.options, ("use-pep517", self._word)])
        pip.add(("extra-index-url", self._word.saying(url)) for url in settings.indexes)
        if is_unknown or {EVERY, build.name} & {*settings.unisolated, *settings.matched}:
            pip.add([("no-build-isolation", self._word)])
        if build.name in settings.matched:
            pip.add([("no-cache-dir", self._word)])
        if torch := settings.with_any_torch.get(build.name):
            recipe = replace(recipe, build_requires=(*recipe.build_requires, torch))
        if build.name == TORCH or build.artifact is None:
            return source
        metadata = Metadata(build.name, build.version, build.requires)
        return Builder(world, self.environment, pip, step).build(metadata, build.artifact, recipe)


def _plain(requirement: Requirement) -> Requirement:
    plain = Requirement(requirement.name)
    plain.extras, plain.specifier = requirement.extras, requirement.specifier
    return plain


def _unneeded(resolved: dict[str, UvPackage], contents: LockContents) -> list[Stated]:
    """Where nothing tells what the project asked for: the packages that no other needs."""
    needed = {
        name for each in resolved.values() for name in each.dependencies if each.name not in resolved[name].dependencies
    }
    return [Stated(Requirement(name)) for name in resolved if name not in needed and name in contents.entries]
