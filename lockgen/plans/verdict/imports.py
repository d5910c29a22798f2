"""The import check on what a plan leaves, and how sure of its findings a replay can be."""

import hashlib
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement

from lockgen.model.build import Artifact, Build
from lockgen.model.causes.plans import Doubt
from lockgen.model.imports import PYTHON, NeededName
from lockgen.model.origin import Git, Local, Url
from lockgen.model.spec import LocalRequirement
from lockgen.model.stack import Stack
from lockgen.plans.replay.environment import Installed, PlanEnvironment
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.scan.imports.files import Files, ProjectFiles
from lockgen.scan.imports.sources import files_of
from lockgen.scan.imports.stack import ImportCheck

_EDITS_FILES = re.compile(r"^[^#\n]*\b(?:sed|perl|patch|cp|mv|ln|tee|wget|curl|COPY|cat|echo)\s(?:\\\n|.)*", re.M)


class _Stamped(ProjectFiles):
    """Named by the size and time of each file, so that a stack is walked again only when the project has changed."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        with suppress(OSError):
            stats = ((path, self._found[path].stat()) for path in self.paths())
            stamps = [(self.own_code, path, each.st_size, each.st_ctime_ns, each.st_ino) for path, each in stats]
            self.key = hashlib.sha256(ascii(stamps).encode()).hexdigest()


class _Importable(_Stamped):
    """What installing a project gives: its packages, and not the scripts that lie beside them."""

    own_code = False

    def __init__(self, root: Path, name: str) -> None:
        self._module = f"{name.replace('-', '_')}.py"
        super().__init__(root)

    def paths(self) -> Collection[str]:
        return [path for path in super().paths() if "/" in path or path.lower() == self._module]


@dataclass
class PlanImports:
    world: SimulatedMachine
    environment: PlanEnvironment

    def read(self, stack: Stack) -> Stack:
        """The same builds, with `imports` and `placeholder`. Raises Unreachable if the index is."""
        if not (self.world.setting.import_check and self._named):
            return stack
        read = self._walk({build: _Importable(folder, build.name) for build, folder in self._projects.items()})
        # What `import project` does not run may be dead code.
        scripts = self._walk({build: _Stamped(folder) for build, folder in self._projects.items()})
        self._note_unread()
        builds = []
        for name, build in stack.items():
            further = (need for need in scripts[name].imports if need.provider in stack and need.has_range)
            needs = [*read[name].imports, *(replace(n, use="lazy") for n in further if n not in read[name].imports)]
            needs = [need for need in needs if need.provider in stack or not self._may_be_there(need)]
            builds.append(replace(build, imports=tuple(needs), placeholder=read[name].placeholder))
        return Stack(builds)

    def doubt(self, importer: str, need: NeededName) -> Doubt | None:
        """Why the plan may work all the same."""
        environment, provider = self.environment, need.provider or ""
        if self.is_patched(importer, need.file) or self.is_patched(provider, f"{need.module.replace('.', '/')}.py"):
            return "patched"
        if provider == PYTHON:
            return "python" if environment.python_guess else None
        if provider not in environment.packages or need.came_later or self.chooses(provider):
            return None
        is_filled = environment.target.base or environment.has_conda_packages
        is_usual = is_filled and self.world.facts.matches("usually-there", provider)
        from_conda = any(spec.distribution == provider for spec in environment.conda_specs.values())
        if environment.unknown_contents or provider in environment.seeds or from_conda or is_usual:
            return "already-there"
        return None

    def chooses(self, name: str) -> bool:
        """The plan itself pins or upgrades it, so what was there before does not stay."""
        installed = self.environment.packages.get(name)
        step = installed.step if installed else None
        return self.pins(name) or bool(step and step.upgrades and step.root_of(name).requirement.name == name)

    def pins(self, name: str) -> bool:
        wanted = (each.wanted for each in self.environment.requested if each.name == name)
        return any(not isinstance(each, Requirement) or each.specifier or each.url for each in wanted)

    def is_patched(self, package: str, file: str | None = None) -> bool:
        """A step edits the installed code, as `sed -i` on site-packages does."""
        folder = re.escape((file or package.replace("-", "_")).partition("/")[0])
        name = file.rpartition("/")[2] if file else "__init__.py"
        alone = "" if name == "__init__.py" else rf"|\b{re.escape(name)}"
        target = re.compile(rf"(?:-packages|\$\S*)/{folder}\b{alone}")
        return bool(folder) and any(target.search(line) for line in self._edits)

    @cached_property
    def _edits(self) -> list[str]:
        return [line for text in self.world.workspace.disk.texts.values() for line in _EDITS_FILES.findall(text)]

    @cached_property
    def _named(self) -> list[str]:
        packages = self.environment.packages
        names = {each.name for each in self.environment.requested if not (each.nested or each.is_constraint)}
        return sorted(name for name in names if name in packages and packages[name].step)

    @cached_property
    def _projects(self) -> dict[Build, Path]:
        """A replay may have read a copy that holds little of the code."""
        packages = self.environment.packages
        return {
            packages[each.name].build: Path(each.wanted.path)
            for each in self.environment.requested
            if isinstance(each.wanted, LocalRequirement) and each.name in packages
            if isinstance(packages[each.name].build.origin, Local) and Path(each.wanted.path).is_dir()
        }

    @cached_property
    def _stack(self) -> Stack:
        """What the default index's release of the same version would not stand for is left unread."""

        def as_read(build: Build) -> Build:
            is_unseen = build.origin == Url("") and not build.built_for
            return replace(build, artifact=Artifact(Git(""))) if is_unseen else build

        return Stack(map(as_read, self.environment.stack.values()))

    def _walk(self, projects: dict[Build, Files]) -> Stack:
        session, environment, stack = self.world.session, self.environment, self._stack
        dependencies = {name: _dependencies(name, each) for name, each in environment.packages.items()}
        is_whole, kinds = self._is_whole, [(str(build), type(files)) for build, files in projects.items()]
        check = ImportCheck(session, environment.target, self.world.setting.as_of, Path(), is_whole, projects)
        contents = [(str(build), build.artifact) for build in stack.values()]
        key = f"plan imports {environment.target} {is_whole} {self._named} {contents} {dependencies} {kinds}"
        return session.once(key, lambda: check.read(stack, self._named, dependencies))

    @property
    def _is_whole(self) -> bool:
        """The plan made the environment, and all that it put there is known."""
        environment, log = self.environment, self.world.log
        is_vague = any(each.unreachable for each in environment.requested) or any(
            _may_need_more(name, each) for name, each in environment.packages.items()
        )
        extends_path = any("PYTHONPATH" in text for text in self.world.workspace.disk.texts.values())
        return environment.is_fresh and not (is_vague or extends_path or log.unread)

    def _may_be_there(self, need: NeededName) -> bool:
        """What conda's packages bring is not modelled, and what a failed step would bring is no second fault."""
        environment = self.environment
        has_more = environment.has_conda_packages or bool(environment.failures)
        return need.provider in environment.seeds or (has_more and need.provider != PYTHON)

    def _note_unread(self) -> None:
        builds = [self._stack[name] for name in self._named]
        remote = (each for each in builds if isinstance(each.origin, Git | Url))
        if names := [each.name for each in remote if files_of(self.world.session, each, Path()) is None]:
            self.world.log.assume(f"The code of {', '.join(names)} was not read. It is taken to import.")


def _may_need_more(name: str, installed: Installed) -> bool:
    """An sdist may tell its requirements only when it is run, and another index's package tells none."""
    artifact = installed.build.artifact
    is_sdist = artifact is not None and not artifact.is_wheel and installed.metadata is None
    return (is_sdist and not _dependencies(name, installed)) or installed.build.origin == Url("")


def _dependencies(name: str, installed: Installed) -> tuple[str, ...]:
    resolved = installed.step.resolved.get(name) if installed.step else None
    return tuple(sorted({*(installed.resolved_with or ()), *(resolved.dependencies if resolved else ())}))
