"""What a project's tool means to install: what the lock says or, where it must lock again, what resolves."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.backends.git import checkout_artifact
from lockgen.lockfiles.builds import LockedBuild, locked_stack
from lockgen.lockfiles.contents import NO_VERSION, LockContents, Stated
from lockgen.lockfiles.settings import ToolSettings
from lockgen.model.build import TORCH, Artifact, Build, LeftOut
from lockgen.model.completion import UvPackage
from lockgen.model.markers import applies, parse_requirement, without_marker
from lockgen.model.metadata import Metadata
from lockgen.model.origin import FROM_DEFAULT_INDEX, Conda, Git, Local, Url
from lockgen.plans.managed import Amendments, SyncRequest
from lockgen.plans.read.pip_request import Argument, PipRequest
from lockgen.plans.replay.environment import Installed, PlanEnvironment
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay.origins import Origins
from lockgen.plans.replay.recipes import BuildTraits, catalogued, recipe_of_sdist
from lockgen.plans.replay.system_cuda import NAMES_CUDA
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.syncing.left_out import Ties, presumed_wheels, ties_of
from lockgen.plans.words import Word
from lockgen.scan.binary.inspect import has_unconfirmed_label, with_wheel_needs, worth_reading

_THREADS = 16


@dataclass
class WantedSet:
    world: SimulatedMachine
    request: SyncRequest
    settings: ToolSettings
    stated: list[Stated]
    scratch: PlanEnvironment
    """Holds the builds. Sources are not yet built."""
    resolved: dict[str, UvPackage] = field(default_factory=dict)
    recipes: dict[str, BuildTraits] = field(default_factory=dict)

    def take_lock(self, contents: LockContents) -> None:
        world, target, project = self.world, self.scratch.target, self.request.project
        folder = project.folder or Path(project.path)
        entries = {name: each for name, each in contents.entries.items() if self._is_at_hand(each.artifact, folder)}
        key = f"locked stack {id(contents)} {target} {folder} {[*entries]}"
        locked = world.session.once(
            key, lambda: locked_stack(world.session, replace(contents, entries=entries), target, folder)
        )
        for assumption in locked.assumptions:
            world.log.assume(assumption)
        ties = ties_of(locked.packages, target)
        named = {each.requirement.name for each in self.stated}
        has_cuda = any(NAMES_CUDA.search(each.name) for each in contents.conda)

        def read(each: LockedBuild) -> tuple[Build, BuildTraits | None]:
            build = replace(each.build, left_out=tuple(self._left_out(each, ties, contents, has_cuda=has_cuda)))
            is_requested = build.name in named
            if (
                TORCH in ties
                and not each.unread
                and (
                    has_unconfirmed_label(build, world.session.catalogue)
                    or worth_reading(build, world.session.catalogue, requested=is_requested)
                )
            ):
                build = with_wheel_needs(world.session, build)
            return build, self._recipe(each)

        with ThreadPoolExecutor(_THREADS) as workers:
            done = list(workers.map(read, locked.packages.values()))
        for (build, recipe), each in zip(done, locked.packages.values(), strict=True):
            name, tie = build.name, ties[build.name]
            self.scratch.packages[name] = Installed(build, metadata=self._metadata(build, each, tie))
            needs, extras = tuple(sorted(tie.dependencies)), tuple(sorted(tie.extras))
            self.resolved[name] = UvPackage(name, build.version, each.file, needs, extras)
            self.recipes |= {name: recipe} if recipe else {}

    def _is_at_hand(self, artifact: Artifact | None, folder: Path) -> bool:
        """A project's folder that is not here gives nothing to check. The lock has its dependencies all the same."""
        if not (artifact and isinstance(artifact.origin, Local)):
            return True
        path, disk = folder / artifact.origin.path, self.world.workspace.disk
        if not (disk.holds(path) or path.resolve().is_relative_to(folder.resolve())):
            self.world.log.assume(f"{artifact.origin.path} lies outside the repository, and was not read.")
            return False
        if artifact.filename or any((path / name).is_file() for name in ("pyproject.toml", "setup.py")):
            return True
        if path.resolve() != folder.resolve():
            self.world.log.assume(f"{artifact.origin.path} holds no project here, and was not read.")
        return False

    def _left_out(
        self, locked: LockedBuild, ties: dict[str, Ties], contents: LockContents, *, has_cuda: bool
    ) -> Iterator[LeftOut]:
        build, catalogue, system = locked.build, self.world.session.catalogue, self.world.system_cuda
        presumed = presumed_wheels(build, ties, self.scratch.target, catalogue) if locked.unread else []
        deliberate = {*self.settings.excludes, *contents.excludes}
        is_cuda_there = has_cuda or system.may_have_more or bool(NAMES_CUDA.search(system.image))
        for needed in (*ties[build.name].lacking.values(), *presumed):
            is_cuda = catalogue.libraries.cuda_of_wheel(needed.name) is not None
            # conda has other names for much that pip's packages require.
            is_explained = needed.name in (*deliberate, *contents.entries, *self.scratch.seeds) or contents.conda
            if (is_cuda and build.torch) or not is_explained:
                yield LeftOut(
                    needed, may_be_there=is_cuda_there or needed.name in deliberate, is_presumed=bool(presumed)
                )

    def _recipe(self, locked: LockedBuild) -> BuildTraits | None:
        world, build, artifact = self.world, locked.build, locked.build.artifact
        if artifact is None or artifact.is_wheel or artifact.is_provided or artifact.filename == "" or build.torch:
            return None
        if locked.file:
            return recipe_of_sdist(world.session, locked.file)
        folder = Path(artifact.origin.path) if isinstance(artifact.origin, Local) else None
        if isinstance(artifact.origin, Git) and artifact.origin.commit:
            folder = checkout_artifact(world.session, artifact)
        if folder and (folder / "setup.py").is_file():
            with suppress(Unreadable):
                origins = Origins(world, self.scratch, self.request.command)
                return origins.project(folder, self.request.command.words[0]).recipe
        links = world.facts.project(build.name).source_only_extension
        return catalogued(world.session, build.name, build.version, BuildTraits(links))

    @staticmethod
    def _metadata(build: Build, locked: LockedBuild, ties: Ties) -> Metadata | None:
        """What a later resolution has to be told, where the default index would tell it otherwise."""
        if locked.metadata and build.origin == FROM_DEFAULT_INDEX and not ties.lacking:
            return None
        if locked.metadata:
            kept = (line for line in locked.metadata.requires if _name_in(line) not in ties.lacking)
            return replace(locked.metadata, version=build.version, requires=tuple(kept))
        torch = build.built_for.torch if build.built_for and not isinstance(build.origin, Conda) else None
        pin = [f"{TORCH}=={torch}"] if torch and len(torch.release) > 2 and TORCH in ties.dependencies else []
        return Metadata(
            build.name, build.version, (*sorted(ties.dependencies), *pin), extras=tuple(sorted(ties.extras))
        )

    def resolve(self, contents: LockContents | None, amendments: Amendments) -> bool:
        """Keeps what is locked wherever it still fits. False if there is no solution."""
        from lockgen.plans.replay.pip_install import install

        scratch, command = self.scratch, self.request.command
        local = {name for name, each in scratch.packages.items() if _is_folder(each.build)}
        provided = {name: each for name, each in scratch.packages.items() if isinstance(each.build.origin, Conda)}
        untied = {each.requirement.name for each in amendments.added if each.index or each.requirement.url}
        for name in {
            *amendments.removed,
            *untied,
            *(scratch.packages if amendments.upgraded is None else amendments.upgraded),
        }:
            if name in scratch.packages and name not in (*local, *provided):
                del scratch.packages[name]
                self.recipes.pop(name, None)
        scratch.likely |= amendments.versions
        pip = PipRequest(command, "uv", self.world.workspace, self.world.log, self.world.read_cloned)
        pip.add([*self.request.options, *amendments.options])
        pip.add(("extra-index-url", self._word(url)) for url in self.settings.indexes)
        for stated in (each for each in self.stated if each.index):
            pip.add(
                [("extra-index-url", self._word(stated.index or ""))]
                if stated.index not in pip.options.get("extra-index-url", ())
                else []
            )
        texts = [*map(self._as_kept, self.stated), *local]
        manifest = self.request.project.manifest
        if manifest and manifest.has_dynamic_requirements and not contents:
            texts.append(f"{self.request.project.path}/[{','.join(self.request.parts.extras)}]")
        pip.items += [Argument(self._word(text)) for text in texts]
        pins = [f"{name}=={each.build.version}" for name, each in provided.items() if each.build.version != NO_VERSION]
        settings = self.settings if manifest or not contents else contents

        def restated(limit: Requirement) -> Requirement:
            return next((each for each in amendments.restated if each.name == limit.name), limit)

        pip.constraints += [Argument(self._word(str(each))) for each in (*map(restated, settings.constraints), *pins)]
        pip.overrides += [Argument(self._word(str(restated(each)))) for each in settings.overrides]
        is_general = bool(self.settings.indexes or self.request.options or amendments.options)
        tied = None if is_general else frozenset(each.requirement.name for each in self.stated if each.index)
        if not install(self.world, scratch, pip, build=self._defer, tied=tied, excludes=settings.excludes):
            return False
        moved = {change.name: change.step for change in scratch.changes}
        for name, installed in list(scratch.packages.items()):
            if name not in scratch.wanted and name not in provided:
                del scratch.packages[name]
                self.resolved.pop(name, None)
            elif name not in provided:
                known = self.resolved.get(name) if name not in moved else moved[name].resolved[name]
                needs, extras = tuple(installed.resolved_with or ()), tuple(sorted(installed.extras))
                self.resolved[name] = UvPackage(
                    name, installed.build.version, known.file if known else None, needs, extras
                )
        self.recipes = {name: each for name, each in self.recipes.items() if self._is_unbuilt(name)}
        return True

    def _is_unbuilt(self, name: str) -> bool:
        installed = self.scratch.packages.get(name)
        return installed is not None and not (installed.build.artifact and installed.build.artifact.is_wheel)

    def _as_kept(self, stated: Stated) -> str:
        """What the lock took from a URL, a repository or a folder stays as it is."""
        requirement, kept = stated.requirement, self.scratch.packages.get(stated.requirement.name)
        if kept and (requirement.url or (not stated.index and isinstance(kept.build.origin, Git | Local | Url))):
            version: Version | None = kept.build.version if requirement.url or not requirement.specifier else None
            if version:
                return f"{requirement.name}[{','.join(sorted(requirement.extras))}]=={version}"
        return without_marker(requirement) + (f" @ {requirement.url}" if requirement.url else "")

    def _defer(self, metadata: Metadata, artifact: Artifact, recipe: BuildTraits) -> Installed:
        self.recipes[metadata.name] = recipe
        return Installed(Build(metadata.name, metadata.version, artifact, requires=metadata.requires))

    def _word(self, text: str) -> Word:
        return Word(text, self.request.command.place)


def stale_requirement(tool: str, stated: list[Stated], contents: LockContents, settings: ToolSettings) -> Stated | None:
    """One that the lock does not meet."""
    waived = {*settings.excludes, *(each.name for each in settings.overrides)}
    for each in (each for each in stated if each.requirement.name not in waived):
        entry, wanted = contents.entries.get(each.requirement.name), each.requirement
        # PDM may lock only some groups, and Poetry's markers on extras exclude each other as packaging's cannot.
        if (tool == "pdm" and entry is None and (each.group or each.extra)) or "extra" in str(wanted.marker):
            continue
        if entry is None and not contents.conda and not re.match("file:|[./]", wanted.url or ""):
            return each
        is_listed = entry and not (
            entry.artifact and (isinstance(entry.artifact.origin, Git) or not entry.artifact.filename)
        )
        if entry and is_listed and not wanted.specifier.contains(entry.version, prereleases=True):
            return each
    return None


def amended(stated: list[Stated], amendments: Amendments, scratch: PlanEnvironment) -> list[Stated]:
    """An added requirement takes the place of the one for its package, and keeps that one's index and extras."""
    kept = [each for each in stated if each.requirement.name not in amendments.removed]
    for new in (each for each in amendments.added if applies(each.requirement, scratch.target)):
        same = [
            each
            for each in kept
            if (each.requirement.name, each.extra, each.group) == (new.requirement.name, new.extra, new.group)
        ]
        old = same[0] if same else new
        requirement = Requirement(
            str(new.requirement if new.requirement.specifier or new.requirement.url else old.requirement)
        )
        requirement.extras = new.requirement.extras | old.requirement.extras
        kept = [
            *(each for each in kept if each not in same),
            replace(old, requirement=requirement, index=new.index or old.index),
        ]
    return kept


def _is_folder(build: Build) -> bool:
    return isinstance(build.origin, Local) and not build.filename


def _name_in(line: str) -> str | None:
    return parsed.name if (parsed := parse_requirement(line)) else None
