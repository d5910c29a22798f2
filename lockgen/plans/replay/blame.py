"""Which requirement of a step brought a package, or moved it."""

from contextlib import suppress

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.completion import UvPackage
from lockgen.model.errors import Undecided
from lockgen.model.markers import active_requirements
from lockgen.plans.replay.environment import Change, Environment, Root, Step
from lockgen.plans.replay.resolving import metadata_of
from lockgen.session import Session


def root_of(step: Step, name: str) -> Root:
    """The requirement that names it, or else the one that is fewest dependencies away."""
    frontier = [(root.requirement.name, root) for root in step.roots]
    seen = set()
    for current, root in frontier:
        if current == name:
            return root
        if current not in seen and current in step.resolved:
            seen.add(current)
            frontier += [(needed, root) for needed in step.resolved[current].dependencies]
    return step.roots[0] if step.roots else Root(Requirement(name), step.command.words[0])


def cause_of(session: Session, environment: Environment, change: Change) -> tuple[Root, Build | None]:
    """The requirement, and the package whose own requirement ruled out the version that was there."""
    step, name = change.step, change.name
    if change.old is None:
        return root_of(step, name), None
    old = change.old.build.version
    for root in step.roots:
        if root.requirement.name == name and _excludes(root.requirement, old):
            return root, None
    named = [root.requirement.name for root in step.roots]
    dependents = [each for each in step.resolved.values() if name in each.dependencies]
    # vllm comes before the torchvision that it brings.
    names = {each.name for each in dependents}
    for dependent in sorted(dependents, key=lambda each: (each.name not in named, -len(names & {*each.dependencies}))):
        if any(_excludes(each, old) for each in limits_on(name, dependent, session, environment)):
            return root_of(step, dependent.name), Build(dependent.name, dependent.version)
    return root_of(step, name), None


def limits_on(name: str, dependent: UvPackage, session: Session, environment: Environment) -> list[Requirement]:
    installed = environment.packages.get(dependent.name)
    requires = installed.stand_in.requires if installed and installed.stand_in else ()
    with suppress(Undecided):
        requires = metadata_of(session, dependent.file).requires if dependent.file else requires
    return [each for each in active_requirements(requires, environment.target, dependent.extras) if each.name == name]


def _excludes(requirement: Requirement, version: Version) -> bool:
    return not requirement.specifier.contains(version, prereleases=True)
