"""What conda, mamba and micromamba do to an environment.

No channel is read. conda solves its packages together, so its extensions fit its torch; the catalogue says which torch
the specs come to.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.catalogue.labels import read_label, variant_for, variant_of
from lockgen.catalogue.plan_rows import PlanFacts
from lockgen.catalogue.rows import TorchRow
from lockgen.catalogue.schema import Name
from lockgen.model.accelerator import CPU, cuda_or_none
from lockgen.model.build import TORCH, Artifact, Build, BuiltFor
from lockgen.model.causes.plans import WrongCompanion
from lockgen.model.metadata import Metadata
from lockgen.model.origin import Conda
from lockgen.model.problem import Code, Problem
from lockgen.plans.read.conda_spec import CondaSpec
from lockgen.plans.replay.environment import Environment, Failure, Installed, Root, Step
from lockgen.plans.replay.indexes import has_variant
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay.origins import UNKNOWN_VERSION
from lockgen.plans.replay.resolving import releases
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import Command


def conda_install(
    world: SimulatedMachine,
    environment: Environment,
    command: Command,
    new: Sequence[CondaSpec],
    channels: Sequence[str],
    *,
    updates: bool,
) -> bool:
    """False if conda would fail."""
    facts, catalogue = world.facts, world.session.catalogue
    environment.conda_specs |= {spec.name: spec for spec in new}
    environment.conda_channels += [*channels, *(spec.channel for spec in new if spec.channel)]
    step = Step(
        command,
        "conda",
        tuple(Root(Requirement(spec.distribution), spec.word) for spec in new),
        number=world.journal.installs,
    )
    bound = {each.dependency for each in catalogue.bounds} | {each.package for each in catalogue.bounds} | {"pip"}
    needs_torch = False
    for spec in new:
        row, name = catalogue.package(spec.distribution), spec.distribution
        if facts.matches("conda-toolkit", spec.name):
            world.nvcc, world.lacks_nvcc = None, False
        if name == TORCH or facts.project(name).needs_torch or (row and row.links_torch):
            needs_torch = True
        elif spec.version and spec.name != "python":
            known = name in bound and _newest(world, environment, spec)
            if known:
                _put(environment, Build(name, known, Artifact(Conda(spec.channel))), step)
            elif len(spec.version.release) > 2:
                environment.likely[name] = spec.version
    torch = environment.torch
    moves = torch and any(_rules_out(spec, torch, facts) or (updates and spec.distribution == TORCH) for spec in new)
    if torch and torch.artifact and torch.artifact.is_provided and not moves:
        _add_extensions(world, environment, step, new, None)
        return True
    return _add_torch(world, environment, step) if needs_torch or moves else True


def _rules_out(spec: CondaSpec, torch: Build, facts: PlanFacts) -> bool:
    cuda = torch.torch.cuda if torch.torch and isinstance(torch.origin, Conda) else None
    if cuda and spec.version and facts.matches("conda-cuda", spec.name):
        return spec.version.major != cuda.major
    return spec.distribution == TORCH and not spec.allows(torch.version)


def _put(environment: Environment, build: Build, step: Step) -> None:
    requires = (TORCH,) if build.built_for else ()
    environment.put(build.name, Installed(build, step, Metadata(build.name, build.version, requires)), step)
    environment.wanted.add(build.name)


def _newest(world: SimulatedMachine, environment: Environment, spec: CondaSpec) -> Version | None:
    if spec.version and len(spec.version.release) > 2:
        return spec.version
    listed = releases(world, spec.distribution, environment.target)
    return next((each.version for each in listed if spec.allows(each.version)), spec.version)


def _channel_of(torch: CondaSpec | None, channels: Sequence[str]) -> str | None:
    """None for Anaconda's, or one that is not known."""
    build = torch.build if torch and "*" not in torch.build else ""
    channels = [torch.channel] if torch and torch.channel else channels
    # Only the pytorch channel's build strings start with the Python.
    if build.startswith("py") if build else any(re.search(r"(^|/)pytorch(-\w+)?/?$", each) for each in channels):
        return "pytorch"
    return "conda-forge" if any("conda-forge" in each for each in channels) else None


def _add_torch(world: SimulatedMachine, environment: Environment, step: Step) -> bool:
    facts, catalogue, target = world.facts, world.session.catalogue, environment.target
    specs = list(environment.conda_specs.values())
    own = next((spec for spec in reversed(specs) if spec.distribution == TORCH), None)
    channel = _channel_of(own, environment.conda_channels)
    official = channel == "pytorch"
    cuda = read_label(own.build if own else "").cuda or next(
        (
            Version(".".join(map(str, s.version.release[:2])))
            for s in specs
            if facts.matches("conda-cuda", s.name) and s.version
        ),
        None,
    )
    cpu = any(spec.name in ("cpuonly", "pytorch-cpu") for spec in specs) or bool(own and "cpu" in own.build)
    row = _torch_row(world, environment, specs, cuda if official else None, official)
    version = row.version if row else own.version if own else None
    if version is None:
        raise Unreadable("which torch conda would choose cannot be told", (own or specs[-1]).word.place, "pin pytorch")
    accelerator = CPU if cpu else cuda_or_none(cuda)
    torch = catalogue.describe(TORCH, version, artifact=Artifact(Conda(channel)), platform=target.platform)
    torch = replace(torch, torch=torch.torch and replace(torch.torch, accelerator=accelerator))
    # The pytorch channel's packages come from the same scripts as the wheels of that variant.
    if official and (wheel := catalogue.torches.variant(version, variant_for(accelerator) or "", target.platform)):
        torch = replace(torch, gpu_archs=wheel.gpu_archs, glibc=wheel.glibc)
    world.journal.assume(f"The {channel or 'conda'} channel was not read. By the catalogue, it gives torch {version}.")
    _put(environment, torch, step)
    world.presume(environment)
    return _add_extensions(world, environment, step, specs, row)


def _torch_row(
    world: SimulatedMachine, environment: Environment, specs: list[CondaSpec], cuda: Version | None, official: bool
) -> TorchRow | None:
    catalogue, target, as_of = world.session.catalogue, environment.target, world.setting.as_of
    last = world.facts.milestones["last-on-pytorch-channel"].version
    rows = [
        row
        for row in reversed(catalogue.torches.releases.values())
        if row.platform == target.platform and all(s.allows(row.version) for s in specs if s.distribution == TORCH)
    ]
    preferences = (
        lambda row: all(
            s.allows(row.companions[Name(s.distribution)]) for s in specs if s.distribution in row.companions
        ),
        lambda row: not (as_of and row.released and row.released > as_of),
        lambda row: not official or row.version <= last,
        lambda row: row.python is None or row.python.contains(target.python_minor),
        lambda row: cuda is None or has_variant(catalogue, row.version, variant_of(cuda), target.platform),
    )
    for prefers in preferences:
        rows = [row for row in rows if prefers(row)] or rows
    return rows[0] if rows else None


def _add_extensions(
    world: SimulatedMachine, environment: Environment, step: Step, specs: Sequence[CondaSpec], row: TorchRow | None
) -> bool:
    catalogue, torch = world.session.catalogue, environment.torch
    assert torch is not None and torch.torch is not None
    row = row or catalogue.torches.releases.get((Version(torch.version.public), environment.target.platform))
    built_for = BuiltFor.against(torch.torch)
    channel = torch.origin.channel if isinstance(torch.origin, Conda) else None
    moved = environment.packages[TORCH].step is step
    for spec in specs:
        name = spec.distribution
        package, old = catalogue.package(name), environment.packages.get(name)
        if name == TORCH or not (package and package.links_torch):
            continue
        was_for = old.build.built_for if old and spec.allows(old.build.version) else None
        if was_for and was_for.torch == built_for.torch and not (moved and was_for.cuda != built_for.cuda):
            continue
        companion = next((version for each, version in (row.companions.items() if row else ()) if each == name), None)
        version = companion if companion and spec.allows(companion) else spec.version or UNKNOWN_VERSION
        if companion and version.release[:2] != companion.release[:2] and spec.version:
            cause = WrongCompanion(Build(name, version), torch, companion)
            environment.failures.append(Failure(Problem(Code.NO_SOLUTION, cause, package=name), step, spec.word))
            return False
        _put(environment, Build(name, version, Artifact(Conda(spec.channel or channel)), built_for=built_for), step)
    return True


def conda_remove(environment: Environment, command: Command, specs: Sequence[CondaSpec]) -> None:
    step = Step(command, "conda")
    for spec in specs:
        environment.conda_specs.pop(spec.name, None)
        # conda also removes what depends on it.
        for name, installed in list(environment.packages.items()):
            from_conda = installed.build.artifact is not None and installed.build.artifact.is_provided
            if from_conda and (name == spec.distribution or (spec.distribution == TORCH and installed.build.built_for)):
                environment.put(name, None, step)
