"""What conda, mamba and micromamba do to an environment.

No channel is read. conda solves its packages together, so its extensions fit its torch; the catalogue says which torch
the specs come to.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from lockgen.catalogue.labels import read_label, variant_of
from lockgen.catalogue.plan_rows import PlanFacts
from lockgen.catalogue.rows import TorchRow
from lockgen.model.build import TORCH, Artifact, Build, BuiltFor
from lockgen.model.metadata import Metadata
from lockgen.model.origin import Conda
from lockgen.model.problem import Code
from lockgen.plans.masking import masked
from lockgen.plans.replay.environment import Environment, Failure, Installed, Root, Step
from lockgen.plans.replay.indexes import has_variant
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay.origins import UNKNOWN_VERSION
from lockgen.plans.replay.resolving import releases
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import Command, Word, is_known, shown

_SPEC = re.compile(r"(?:(?P<channel>[^\s:]+)::)?(?P<name>[A-Za-z0-9_][\w.-]*)\s*(?P<rest>.*)", re.ASCII)


@dataclass(frozen=True)
class CondaSpec:
    word: Word
    name: str
    distribution: str
    versions: SpecifierSet
    build: str = ""
    channel: str | None = None

    @property
    def version(self) -> Version | None:
        """The one that it names, as far as it spells it out."""
        pins = [clause.version.removesuffix(".*") for clause in self.versions if clause.operator == "=="]
        try:
            return Version(pins[0]) if pins else None
        except InvalidVersion:
            return None


def parse_spec(word: Word, facts: PlanFacts) -> CondaSpec:
    match = _SPEC.fullmatch(word.text.strip())
    if not match or not (is_known(word.text) or _is_beside_the_stack(match["name"], match["rest"], facts)):
        raise Unreadable(
            f"{masked(shown(word.raw or word.text))} is not a conda requirement that can be read", word.place
        )
    rest = re.sub(r"\s*([,<>!~]=?|==?)\s*", r"\1", match["rest"].partition("[")[0])
    version, build = [*re.split(r"(?<=[\w*])[= ]", rest, maxsplit=1), ""][:2]
    if bare := re.fullmatch(r"(=?)(\d[\w.]*?)(\.?\*)?", version):
        version = f"=={bare[2]}.*"
    try:
        versions = SpecifierSet(re.sub(r"(?<=\d)\*", ".*", version))
    except InvalidSpecifier:
        versions = SpecifierSet()
    name = match["name"].lower()
    distribution = canonicalize_name(facts.by_conda_name.get(name, name)).strip("-") or "unnamed"
    return CondaSpec(word, name, distribution, versions, build, match["channel"])


def _is_beside_the_stack(name: str, rest: str, facts: PlanFacts) -> bool:
    """Whether its version may stay unknown."""
    return rest[:1] in "=<>" and (
        facts.matches("conda-toolkit", name) or name.startswith(("cuda-", "lib", "gcc", "gxx", "cudnn"))
    )


def conda_install(
    world: SimulatedMachine,
    environment: Environment,
    command: Command,
    words: Sequence[Word],
    channels: Sequence[str],
    *,
    updates: bool,
) -> bool:
    """False if conda would fail."""
    facts, catalogue = world.facts, world.session.catalogue
    new = [parse_spec(word, facts) for word in words]
    environment.conda_specs |= {spec.name: spec.word for spec in new}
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
                _put(environment, Build(name, known, Artifact(Conda())), step)
            elif len(spec.version.release) > 2:
                environment.likely[name] = spec.version
    torch = environment.torch
    moves = torch and any(_rules_out(spec, torch, facts) or (updates and spec.distribution == TORCH) for spec in new)
    if torch and torch.artifact and torch.artifact.is_provided and not moves:
        _add_extensions(world, environment, step, new, None)
        return True
    return _add_torch(world, environment, step) if needs_torch or moves else True


def _rules_out(spec: CondaSpec, torch: Build, facts: PlanFacts) -> bool:
    cuda = torch.torch.cuda if torch.torch and torch.artifact == Artifact(Conda()) else None
    if cuda and spec.version and facts.matches("conda-cuda", spec.name):
        return spec.version.major != cuda.major
    return spec.distribution == TORCH and not spec.versions.contains(torch.version.public, prereleases=True)


def _put(environment: Environment, build: Build, step: Step) -> None:
    requires = (TORCH,) if build.built_for else ()
    environment.put(build.name, Installed(build, step, Metadata(build.name, build.version, requires)), step)
    environment.wanted.add(build.name)


def _newest(world: SimulatedMachine, environment: Environment, spec: CondaSpec) -> Version | None:
    if spec.version and len(spec.version.release) > 2:
        return spec.version
    listed = releases(world, spec.distribution, environment.target)
    return next((each.version for each in listed if each.version in spec.versions), spec.version)


def _add_torch(world: SimulatedMachine, environment: Environment, step: Step) -> bool:
    facts, target = world.facts, environment.target
    specs = [parse_spec(word, facts) for word in environment.conda_specs.values()]
    own = next((spec for spec in reversed(specs) if spec.distribution == TORCH), None)
    official = any(re.search(r"(^|/)pytorch(-\w+)?/?$", channel) for channel in environment.conda_channels)
    official = own.build.startswith("py") if own and own.build.strip("*") and "*" not in own.build else official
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
    kind = "cpu" if cpu else f"cuda{cuda}" if cuda else "gpu"
    python = target.python_minor
    filename = (
        f"pytorch-{version}-py{python}_{kind}_0.tar.bz2" if official else f"pytorch-{version}-{kind}_py{python}_0.conda"
    )
    torch = world.session.catalogue.describe(
        TORCH, version, artifact=Artifact(Conda("pytorch" if official else None), filename), platform=target.platform
    )
    if torch.torch and not official and not any("conda-forge" in channel for channel in environment.conda_channels):
        torch = replace(torch, torch=replace(torch.torch, cxx11_abi=None))
    channel = "The pytorch channel" if official else "conda's channel"
    world.journal.assume(f"{channel} is not read. Going by the catalogue, it gives torch {version}.")
    _put(environment, replace(torch, artifact=Artifact(Conda())), step)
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
        if row.platform == target.platform and all(row.version in s.versions for s in specs if s.distribution == TORCH)
    ]
    wishes = (
        lambda row: all(
            row.companions[s.distribution] in s.versions for s in specs if s.distribution in row.companions
        ),
        lambda row: not (as_of and row.released and row.released > as_of),
        lambda row: not official or row.version <= last,
        lambda row: row.python is None or row.python.contains(target.python_minor),
        lambda row: cuda is None or has_variant(catalogue, row.version, variant_of(cuda), target.platform),
    )
    for wish in wishes:
        rows = [row for row in rows if wish(row)] or rows
    return rows[0] if rows else None


def _add_extensions(
    world: SimulatedMachine, environment: Environment, step: Step, specs: list[CondaSpec], row: TorchRow | None
) -> bool:
    catalogue, torch = world.session.catalogue, environment.torch
    assert torch is not None and torch.torch is not None
    row = row or catalogue.torches.releases.get((Version(torch.version.public), environment.target.platform))
    built_for = BuiltFor.against(torch.torch)
    moved = environment.packages[TORCH].step is step
    for spec in specs:
        name = spec.distribution
        package, old = catalogue.package(name), environment.packages.get(name)
        if name == TORCH or not (package and package.links_torch):
            continue
        was_for = old.build.built_for if old and old.build.version in spec.versions else None
        if was_for and was_for.torch == built_for.torch and not (moved and was_for.cuda != built_for.cuda):
            continue
        companion = next((version for each, version in (row.companions.items() if row else ()) if each == name), None)
        version = companion if companion and companion in spec.versions else spec.version or UNKNOWN_VERSION
        if companion and version.release[:2] != companion.release[:2] and spec.version:
            message = f"conda finds no solution: {name} {version} is not the one for {torch}, which is {companion}."
            environment.failures.append(Failure(Code.NO_SOLUTION, message, step, spec.word, name))
            return False
        _put(environment, Build(name, version, Artifact(Conda()), built_for=built_for), step)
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
