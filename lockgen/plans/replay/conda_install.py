"""What conda, mamba and micromamba do to an environment.

No channel is read. conda solves its packages together, so its extensions fit its torch; the catalogue says which torch
the specs come to.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.labels import minor_of, read_label, variant_for, variant_of
from lockgen.model.accelerator import CPU, cuda_or_none
from lockgen.model.build import TORCH, Artifact, Build, BuiltFor
from lockgen.model.causes.plans import WrongCompanion
from lockgen.model.gpu_code import COMPAT
from lockgen.model.metadata import Metadata
from lockgen.model.origin import Conda
from lockgen.model.problem import Code, Problem
from lockgen.plans.read.conda import CondaSpec
from lockgen.plans.replay.environment import Installed, PlanEnvironment, Root, Step, StepFailure
from lockgen.plans.replay.indexes import has_variant, links_torch
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay.resolving import releases
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import Command
from lockgen.projects.project import UNKNOWN_VERSION


class CondaInstall:
    def __init__(self, world: SimulatedMachine, environment: PlanEnvironment, command: Command, new: list[CondaSpec]):
        self.world, self.environment, self.new = world, environment, new
        self.facts, self.catalogue, self.target = world.facts, world.session.catalogue, environment.target
        roots = tuple(Root(Requirement(spec.distribution), spec.word) for spec in new)
        self.step = Step(command, "conda", roots, number=world.log.installs)

    def run(self, *, updates: bool) -> bool:
        """False if conda would fail."""
        environment, new = self.environment, self.new
        environment.conda_specs |= {spec.name: spec for spec in new}
        environment.conda_channels += [spec.channel for spec in new if spec.channel]
        bound = {"pip", *(name for each in self.catalogue.bounds for name in (each.dependency, each.package))}
        for spec in new:
            name = spec.distribution
            if self.facts.matches("conda-toolkit", spec.name):
                self.world.nvcc, self.world.lacks_nvcc = None, False
            if spec.name == COMPAT:
                toolkits = (row.version for row in self.catalogue.hardware.toolkits if row.compat_drivers)
                compat = max(filter(spec.allows, toolkits), default=spec.version)
                environment.target = replace(environment.target, cuda_compat=compat)
            if brings_torch(self.catalogue, name) or not spec.version or spec.name == "python":
                continue
            is_exact = len(spec.version.release) > 2
            if name in bound:
                listed = [] if is_exact else releases(self.world, name, self.target)
                version = next((each.version for each in listed if spec.allows(each.version)), spec.version)
                self._put(Build(name, version, Artifact(Conda(spec.channel))))
            elif is_exact:
                environment.likely[name] = spec.version
        torch = environment.torch
        moves = torch and any(self._rules_out(spec, torch) or (updates and spec.distribution == TORCH) for spec in new)
        if torch and torch.artifact and torch.artifact.is_provided and not moves:
            self._add_extensions(torch, new)
        elif moves or any(brings_torch(self.catalogue, spec.distribution) for spec in new):
            specs = list(environment.conda_specs.values())
            return self._add_extensions(self._add_torch(specs), specs)
        return True

    def _rules_out(self, spec: CondaSpec, torch: Build) -> bool:
        cuda = torch.torch.cuda if torch.torch and isinstance(torch.origin, Conda) else None
        if cuda and spec.version and self.facts.matches("conda-cuda", spec.name):
            return spec.version.major != cuda.major
        return spec.distribution == TORCH and not spec.allows(torch.version)

    def _put(self, build: Build) -> None:
        metadata = Metadata(build.name, build.version, (TORCH,) if build.built_for else ())
        self.environment.put(build.name, Installed(build, self.step, metadata), self.step)
        self.environment.wanted.add(build.name)

    def _add_torch(self, specs: list[CondaSpec]) -> Build:
        catalogue, platform = self.catalogue, self.target.platform
        own = next((spec for spec in reversed(specs) if spec.distribution == TORCH), None)
        channel = _channel_of(own, self.environment.conda_channels)
        official = channel == "pytorch"
        cudas = (
            minor_of(spec.version) for spec in specs if self.facts.matches("conda-cuda", spec.name) and spec.version
        )
        cuda = read_label(own.build if own else "").cuda or next(cudas, None)
        cpu = any(spec.name in ("cpuonly", "pytorch-cpu") for spec in specs) or bool(own and "cpu" in own.build)
        version = self._torch_version(specs, cuda if official else None, official) or (own.version if own else None)
        if version is None:
            place = (own or specs[-1]).word.place
            raise Unreadable("which torch conda would choose cannot be told", place, "pin pytorch")
        accelerator = CPU if cpu else cuda_or_none(cuda)
        torch = catalogue.describe(TORCH, version, artifact=Artifact(Conda(channel)), platform=platform)
        torch = replace(torch, torch=torch.torch and replace(torch.torch, accelerator=accelerator))
        # The pytorch channel's packages come from the same scripts as the wheels of that variant.
        if official and (wheel := catalogue.torches.variant(version, variant_for(accelerator) or "", platform)):
            torch = replace(torch, gpu_archs=wheel.gpu_archs, glibc=wheel.glibc)
        assumption = f"The {channel or 'conda'} channel was not read. By the catalogue, it gives torch {version}."
        self.world.log.assume(assumption)
        self._put(torch)
        self.world.presume(self.environment)
        return torch

    def _torch_version(self, specs: list[CondaSpec], cuda: Version | None, official: bool) -> Version | None:
        target, as_of = self.target, self.world.setting.as_of
        rows = [
            row
            for row in reversed(self.catalogue.torches.releases.values())
            if row.platform == target.platform and all(s.allows(row.version) for s in specs if s.distribution == TORCH)
        ]
        preferences = (
            lambda row: all(
                s.allows(row.companions[s.distribution]) for s in specs if s.distribution in row.companions
            ),
            lambda row: not (as_of and row.released and row.released > as_of),
            lambda row: not official or row.version <= self.facts.milestones["last-on-pytorch-channel"].version,
            lambda row: row.python is None or row.python.contains(target.python_minor),
            lambda row: cuda is None or has_variant(self.catalogue, row.version, variant_of(cuda), target.platform),
        )
        for prefers in preferences:
            rows = [row for row in rows if prefers(row)] or rows
        return rows[0].version if rows else None

    def _add_extensions(self, torch: Build, specs: list[CondaSpec]) -> bool:
        assert torch.torch is not None
        environment, built_for = self.environment, BuiltFor.against(torch.torch)
        row = self.catalogue.torches.releases.get((Version(torch.version.public), self.target.platform))
        channel = torch.origin.channel if isinstance(torch.origin, Conda) else None
        moved = environment.packages[TORCH].step is self.step
        for spec in specs:
            name = spec.distribution
            if name == TORCH or not links_torch(self.catalogue, name):
                continue
            old = environment.packages.get(name)
            was_for = old.build.built_for if old and spec.allows(old.build.version) else None
            if was_for and was_for.torch == built_for.torch and not (moved and was_for.cuda != built_for.cuda):
                continue
            companion = next((each for key, each in row.companions.items() if key == name), None) if row else None
            version = companion if companion and spec.allows(companion) else spec.version or UNKNOWN_VERSION
            if companion and version.release[:2] != companion.release[:2] and spec.version:
                problem = Problem(
                    Code.NO_SOLUTION, WrongCompanion(Build(name, version), torch, companion), package=name
                )
                environment.failures.append(StepFailure(problem, self.step, spec.word))
                return False
            self._put(Build(name, version, Artifact(Conda(spec.channel or channel)), built_for=built_for))
        return True


def brings_torch(catalogue: Catalogue, name: str) -> bool:
    return name == TORCH or catalogue.plans.project(name).needs_torch or links_torch(catalogue, name)


def _channel_of(torch: CondaSpec | None, channels: Sequence[str]) -> str | None:
    """None for Anaconda's, or one that is not known."""
    build = torch.build if torch and "*" not in torch.build else ""
    channels = [torch.channel] if torch and torch.channel else channels
    # Only the pytorch channel's build strings start with the Python.
    if build.startswith("py") if build else any(re.search(r"(^|/)pytorch(-\w+)?/?$", each) for each in channels):
        return "pytorch"
    return "conda-forge" if any("conda-forge" in each for each in channels) else None


def conda_remove(environment: PlanEnvironment, command: Command, specs: Sequence[CondaSpec]) -> None:
    step = Step(command, "conda")
    for spec in specs:
        environment.conda_specs.pop(spec.name, None)
        # conda also removes what depends on it.
        for name, installed in list(environment.packages.items()):
            from_conda = installed.build.artifact is not None and installed.build.artifact.is_provided
            if from_conda and (name == spec.distribution or (spec.distribution == TORCH and installed.build.built_for)):
                environment.put(name, None, step)
