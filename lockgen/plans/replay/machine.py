"""One machine or image: its environments, its wheel caches and its CUDA toolkit."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import TYPE_CHECKING, NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.backends.git import Checkout, checkout
from lockgen.catalogue.catalogue import Image
from lockgen.catalogue.plan_rows import PlanFacts
from lockgen.model.build import TORCH, Artifact, Build
from lockgen.model.errors import BadInput, Unreachable
from lockgen.model.metadata import Metadata
from lockgen.model.origin import FromImage
from lockgen.model.platform import Platform
from lockgen.model.target import Target
from lockgen.plans import limits
from lockgen.plans.replay.environment import Installed, PlanEnvironment
from lockgen.plans.replay.system_cuda import SystemCuda
from lockgen.plans.replay_log import ReplayLog
from lockgen.plans.words import Command, Place, Text, copied, is_known, shown
from lockgen.plans.workspace import Clone, Made, PlanWorkspace, absolute, submodule
from lockgen.runtime.files import read_any_text
from lockgen.scan.machine import TargetHints
from lockgen.session import Session

if TYPE_CHECKING:
    from lockgen.plans.managed import Amendments

SYSTEM = "system"
CONDA_ROOT = "/conda"
_CONDA_BASE = re.compile(r"/\.?((mini|ana)?conda|miniforge|mambaforge|(micro)?mamba)\d?$", re.IGNORECASE)


@dataclass(frozen=True)
class ReplaySetting:
    """What holds for every replay of a plan."""

    session: Session
    given: TargetHints
    machine: Target
    """What was given, completed from the plan's text and this machine."""
    python_guess: str | None
    as_of: datetime | None
    import_check: bool
    follows_branches: bool = False
    """A git requirement is read at its tip, whatever the date."""
    amendments: Mapping[str, "Amendments"] = field(default_factory=dict)
    """Changes to projects that are on trial, by folder."""

    @property
    def is_before_isolation(self) -> bool:
        isolating = self.session.catalogue.plans.milestones["pip-always-isolates"]
        return (self.as_of or datetime.now(timezone.utc)) < isolating.released


class CachedWheel(NamedTuple):
    tool: str
    folder: str
    name: str
    version: Version
    python: str


@dataclass(eq=False)
class SimulatedMachine:
    setting: ReplaySetting
    log: ReplayLog
    workspace: PlanWorkspace
    target: Target
    environments: dict[str, PlanEnvironment] = field(default_factory=dict)
    """By prefix; the one touched last comes last."""
    wheel_cache: dict[CachedWheel, Installed] = field(default_factory=dict)
    made_wheels: dict[Made, Installed] = field(default_factory=dict)
    """Shared by the stages of an image."""
    pip_config: dict[str, str] = field(default_factory=dict)
    conda_channels: list[str] = field(default_factory=list)
    nvcc: Version | None = None
    lacks_nvcc: bool = False
    system_cuda: SystemCuda = field(default_factory=SystemCuda)
    conda_is_system: bool = True
    amendments: dict[str, "Amendments"] = field(default_factory=dict)
    """By the project's folder."""
    tool_config: dict[str, str] = field(default_factory=dict)
    """What `poetry config` and its like have set."""

    def __post_init__(self) -> None:
        self.amendments = {**self.setting.amendments, **self.amendments}

    @property
    def session(self) -> Session:
        return self.setting.session

    @property
    def facts(self) -> PlanFacts:
        return self.session.catalogue.plans

    @property
    def main_environment(self) -> PlanEnvironment | None:
        """The last one that was changed, or rather the last with a torch."""
        used = [each for each in reversed(self.environments.values()) if each.is_used or each.packages]
        return next((each for each in used if each.torch), used[0] if used else None)

    def checkout(self, url: str) -> Checkout | None:
        """None for a repository that is unreachable."""
        with suppress(Unreachable, BadInput):
            return checkout(self.session, url)
        return None

    def read_cloned(self, path: str, place: Place) -> Text | None:
        """A file of a repository that the plan clones. It counts as standing at `place`."""
        clone = self.workspace.find(path) or submodule(self.workspace, path)
        if isinstance(clone, Clone) and is_known(clone.pip_url):
            found = self.checkout(replace(clone, inner="").pip_url)
            if found and (file := (found.folder / clone.inner).resolve()).is_relative_to(found.folder.resolve()):
                with suppress(BadInput):
                    return Text(read_any_text(file, limit=limits.FILE_BYTES), place, exact=False)
        return None

    def copy(self, workspace: PlanWorkspace) -> "SimulatedMachine":
        environments = {key: copied(each) for key, each in self.environments.items()}
        return replace(copied(self), workspace=workspace, environments=environments, made_wheels=self.made_wheels)

    def create(self, prefix: str, python: Version | None = None) -> PlanEnvironment:
        """`python` None is this machine's."""
        given, key = self.setting.given.python, self.key(prefix)
        if given and python and given.release[:2] != python.release[:2]:
            self.log.assume(f"Python {given}, as given, though the plan asks for {python}.")
        target = replace(self.target, python=given or python or self.setting.machine.python, base=None)
        guess = None if python else self.setting.python_guess
        environment = PlanEnvironment(shown(key.rpartition("/")[2]), target, python_guess=guess)
        environment.old_pip = self.setting.is_before_isolation
        self.environments.pop(key, None)
        self.environments[key] = environment
        return environment

    def key(self, prefix: str) -> str:
        """conda's environments go by name, wherever conda itself is."""
        if named := re.search(r"(conda|forge|mamba)[^/]*/envs/([^/]+)$", prefix, re.IGNORECASE):
            return f"{CONDA_ROOT}/envs/{named[2]}"
        if _CONDA_BASE.search(prefix) and prefix not in self.environments:
            return SYSTEM if self.conda_is_system else CONDA_ROOT
        return prefix if prefix.startswith("/") and prefix not in ("/usr", "/usr/local", "/") else SYSTEM

    def at(self, prefix: str) -> PlanEnvironment:
        key = self.key(prefix)
        if key not in self.environments:
            self.create(key).unknown_contents = key not in (SYSTEM, CONDA_ROOT)
            if key != CONDA_ROOT:
                where = "The plan's Python" if key == SYSTEM else f"The environment {self.environments[key].name}"
                self.log.assume(f"{where} starts with no packages but pip, setuptools and wheel.")
        return self.environments[key]

    def touch(self, environment: PlanEnvironment) -> None:
        key = next(key for key, each in self.environments.items() if each is environment)
        self.environments[key] = self.environments.pop(key)
        if environment.python_guess:
            self.log.assume(environment.python_guess)

    def owner(self, program: str, command: Command, *, needs_pip: bool = False) -> PlanEnvironment:
        """The environment of a `pip` or a `python`, found as the shell finds a program."""
        self.log.choices.need(command.env.get("PATH", ""))
        return self.peek(program, command, needs_pip=needs_pip)

    def peek(self, program: str, command: Command, *, needs_pip: bool = False) -> PlanEnvironment:
        """The same, for a command that changes nothing."""
        folder, _, name = program.rpartition("/")
        if folder:
            prefix = absolute(command.cwd, folder).rpartition("/")[0]
            return self._with_python(self.at(prefix if self._is_prefix(prefix) else SYSTEM), name)
        for entry in command.env.get("PATH", "").split(":"):
            prefix = absolute(command.cwd, entry).removesuffix("/bin")
            if self._is_prefix(prefix) and (not needs_pip or self.at(prefix).has("pip")):
                return self._with_python(self.at(prefix), name)
        return self._with_python(self.at(SYSTEM), name)

    def _is_prefix(self, prefix: str) -> bool:
        key = self.key(prefix)
        return key.startswith(CONDA_ROOT) or (key != SYSTEM and key in self.environments) or "venv" in key

    def _with_python(self, environment: PlanEnvironment, program: str) -> PlanEnvironment:
        python = python_in(program)
        if python and python.release[:2] != environment.target.python.release[:2] and not self.setting.given.python:
            if environment is self.environments.get(SYSTEM) and self.adopt_python(python):
                return environment
            return self.environments.get(f"/{python}") or self.create(f"/{python}", python)
        return environment

    def adopt_python(self, python: Version) -> bool:
        """The plan has brought a Python of its own into a system that holds nothing yet."""
        system = self.at(SYSTEM)
        if self.setting.given.python or system.packages.keys() - system.seeds:
            return False
        system.target, system.python_guess = replace(system.target, python=python), None
        return True

    def start_from(self, reference: str) -> None:
        """Fill the system's environment from an image."""
        image, self.system_cuda = self.session.catalogue.images.find(reference), SystemCuda(reference)
        if image is None:
            self._start_from_name(reference)
            return
        compat = self.session.catalogue.images.compat(reference)
        self.target = replace(self.target, glibc=self.setting.given.glibc or image.glibc, cuda_compat=compat)
        system = self.environments[SYSTEM] = PlanEnvironment(
            SYSTEM, replace(self.target, python=image.python, base=reference)
        )
        self.nvcc, self.lacks_nvcc = image.cuda if image.has_nvcc else None, not image.has_nvcc
        self._fill(system, image)
        for assumption in image.assumptions:
            self.log.assume(assumption)

    def _fill(self, system: PlanEnvironment, image: Image) -> None:
        for build in image.stack.values():
            row = self.session.catalogue.package(build.name)
            pin = (f"{TORCH}=={image.stack[TORCH].version}",) if row and row.follows_torch else ()
            self.provide(system, build, build.requires or pin)
        day = self.facts.milestones["pip-always-isolates"].released
        release = self.session.catalogue.torches.default(
            Version(image.stack[TORCH].version.base_version), Platform.LINUX_64
        )
        system.old_pip = release is not None and (release.released is None or release.released < day)

    def _start_from_name(self, reference: str) -> None:
        name = reference.lower().partition("@")[0]
        repository, _, tag = name.rpartition("/")[2].partition(":")
        os_row = next((row for row in self.session.catalogue.systems if any(word in tag for word in row.tags)), None)
        glibc, python = (os_row.glibc, os_row.python) if os_row else (None, None)
        self.target = replace(self.target, glibc=self.setting.given.glibc or glibc, cuda_compat=None)
        named = re.search(r"py(?:thon)?[:-]?(3\.?\d\d?)\b", f"{repository}:{tag}".replace("_", "-"))
        bare, has_conda = self.facts.matches("bare-image", name), re.search("conda|forge|mamba", name)
        python = python_in(f"python{named[1]}") if named else None if has_conda else python
        system = self.create(SYSTEM, python if bare or named else None)
        self.conda_is_system = bool(has_conda or not bare)
        system.old_pip = system.old_pip or not (bare and has_conda)
        if bare:
            cuda = re.match(r"(\d+\.\d+).*-devel", tag) if repository.startswith("cuda") else None
            self.nvcc, self.lacks_nvcc = Version(cuda[1]) if cuda else None, "devel" not in tag
            return
        system.unknown_contents, self.system_cuda = True, SystemCuda(reference, may_have_more=True)
        holds = "no Python packages"
        if torch := _torch_in(f"{repository}:{tag}"):
            self.provide(system, self.session.catalogue.describe(TORCH, torch, artifact=Artifact(FromImage())))
            holds = f"torch {torch}, as its name says, and nothing built on it"
        self.log.assume(f"The image {reference} is not in the catalogue. It is taken to hold {holds}.")

    def provide(self, environment: PlanEnvironment, build: Build, requires: tuple[str, ...] = ()) -> None:
        environment.packages[build.name] = Installed(build, metadata=Metadata(build.name, build.version, requires))
        self.presume(environment)

    def presume(self, environment: PlanEnvironment) -> None:
        """Images, and conda's torch, come with packages that are not on record. pip keeps those while they satisfy."""
        for row in self.facts.projects:
            if row.presumed:
                environment.likely.setdefault(row.package, Requirement(f"{row.package}{row.presumed}"))


def python_in(text: str) -> Version | None:
    """From python3.11, pip3.11, 3.11.4 or a path that ends in one."""
    match = re.search(r"(?:^|python|pip|[=@-])3\.?(\d\d?)(\.\d{1,3})?(?:\.\*)?$", text, re.ASCII)
    return Version(f"3.{match[1]}{match[2] or ''}") if match else None


def _torch_in(name: str) -> Version | None:
    torch = re.search(r"(?:torch|\bth|\bpt)[:_-]?(?:release-)?([12]\.\d\d?)(\.\d)?\b", name.replace("_", "-"), re.ASCII)
    cuda = re.search(r"cu(?:da)?-?(1\d)\.?(\d)", name, re.ASCII)
    rocm = re.search(r"rocm\d+\.\d+", name, re.ASCII)
    label = f"+{rocm[0]}" if rocm else f"+cu{cuda[1]}{cuda[2]}" if cuda else ""
    return Version(f"{torch[1]}{torch[2] or '.0'}{label}") if torch else None
