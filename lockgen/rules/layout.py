"""Rules for how packages are installed: second copies, and requirements left unmet."""

import re
from collections.abc import Iterator

from lockgen.model.build import TORCH
from lockgen.model.causes.machine import BrokenMetadata, SecondCopy, UnmetRequirement
from lockgen.model.machine import Machine
from lockgen.model.markers import active_requirements
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.model.target import Target


def layout_problems(stack: Stack, target: Target, machine: Machine) -> Iterator[Problem]:
    for path in machine.unreadable_metadata:
        yield Problem(Code.UNREADABLE_METADATA, BrokenMetadata(path), "warning")
    coupled = [TORCH, *(extension.name for extension in stack.extensions)]
    for name in coupled:
        yield from _second_copies(name, machine)
    yield from _unmet(stack, target, set(coupled))


def _second_copies(name: str, machine: Machine) -> Iterator[Problem]:
    copies = [each for each in machine.packages if each.build.name == name]
    for hidden in copies[1:]:
        used = copies[0]
        differs, is_apart = used.build.version != hidden.build.version, used.root != hidden.root
        if differs or is_apart:
            intrudes = differs and is_apart and used.site in ("user", "pythonpath")
            yield Problem(Code.LIBRARY_SHADOWED, SecondCopy(used, hidden), "error" if intrudes else "warning", name)


def _unmet(stack: Stack, target: Target, coupled: set[str]) -> Iterator[Problem]:
    """Only where torch or an extension is on one side; `pip check` lists the rest."""
    names = re.compile("|".join(re.escape(name).replace(r"\-", "[-_.]") for name in coupled), re.IGNORECASE)
    for build in stack.values():
        lines = [line for line in build.requires if build.name in coupled or names.match(line)]
        for requirement in active_requirements(lines, target):
            present = stack.get(requirement.name)
            if present is None or not coupled & {build.name, present.name}:
                continue
            if not requirement.specifier.contains(present.version, prereleases=True):
                cause = UnmetRequirement(build, f"{requirement.name}{requirement.specifier}", present)
                yield Problem.of(Code.UNMET_REQUIREMENT, cause, build, present, severity="warning")
