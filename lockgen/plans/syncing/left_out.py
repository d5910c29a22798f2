"""What the members of a lock require of each other, by their own metadata, and what of that the lock lacks."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from packaging.requirements import Requirement

from lockgen.catalogue.catalogue import Catalogue
from lockgen.lockfiles.builds import LockedBuild
from lockgen.lockfiles.contents import normalised
from lockgen.model.build import TORCH, Build
from lockgen.model.markers import active_requirements
from lockgen.model.platform import Platform
from lockgen.model.target import Target


@dataclass
class Ties:
    dependencies: set[str]
    extras: set[str]
    lacking: dict[str, Requirement] = field(default_factory=dict)


def ties_of(packages: Mapping[str, LockedBuild], target: Target) -> dict[str, Ties]:
    """Some locks record no dependencies or no extras, and some record too few."""
    ties = {
        name: Ties({*each.entry.dependencies} & packages.keys(), {*each.entry.extras})
        for name, each in packages.items()
    }
    waiting = list(packages)
    for name in waiting:
        metadata, own = packages[name].metadata, ties[name]
        lines = (line for line in (metadata.requires if metadata else ()) if _may_apply(line, own.extras))
        for needed in active_requirements(lines, target, own.extras):
            if needed.name not in packages:
                own.lacking[needed.name] = needed
                continue
            own.dependencies |= {needed.name} - {name}
            if more := {*normalised(needed.extras)} - ties[needed.name].extras:
                ties[needed.name].extras |= more
                waiting.append(needed.name)
    return ties


def presumed_wheels(torch: Build, names: Collection[str], target: Target, catalogue: Catalogue) -> list[Requirement]:
    """For a torch of the PyTorch index that could not be read: its CUDA wheels, if the lock has none at all."""
    known, cuda = catalogue.libraries, torch.torch.cuda if torch.torch else None
    first = catalogue.plans.milestones["pytorch-index-needs-cuda-wheels"].version
    is_official = torch.name == TORCH and re.fullmatch(r"cu\d+", torch.version.local or "")
    if not (cuda and is_official and target.platform == Platform.LINUX_64) or torch.version < first:
        return []
    if any(map(known.cuda_of_wheel, names)):
        return []
    wheels = (known.wheel_for(soname, cuda.major) for soname in known.of_torch(torch.version, cuda.major))
    return [Requirement(name) for name in sorted({wheel.name for wheel in wheels if wheel})]


def _may_apply(line: str, extras: Collection[str]) -> bool:
    """Parsing is slow, and most lines belong to extras that nobody asked for."""
    return "extra ==" not in line or any(extra in line.lower().replace("_", "-") for extra in extras)
