"""Groups are solved together. Each selection is then solved again, since it has to load without the others."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from lockgen.model.errors import Undecided
from lockgen.model.imports import NeededName
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import Spec
from lockgen.model.urls import git_urls
from lockgen.solver.options import Options, Solution

_MOST_ROUNDS = 4


def solve_groups(solve: Callable[[Spec, Options], Solution], spec: Spec, options: Options) -> Solution:
    for _ in range(_MOST_ROUNDS):
        whole = solve(replace(spec, requires=spec.all_requires, groups={}), options)
        kept = replace(options, previous=whole.stack, upgrade=frozenset(), same_target=True, explain=False)
        kept = replace(kept, imports=_known(options.imports, whole), previous_urls=_urls(spec, whole))
        base = solve(replace(spec, groups={}), kept)
        parts = {
            name: solve(replace(spec, requires=(*spec.requires, *group), groups={}), kept)
            if spec.groups.keys() - {name}
            else whole
            for name, group in spec.groups.items()
        }
        # A part may import what only another group happened to bring. The whole then has to record that.
        known = _known(kept.imports, base, *parts.values())
        if known == kept.imports:
            return replace(whole, only_in=_only_in(whole, base, parts))
        options = replace(options, imports=known)
    raise Undecided(Problem.plain(Code.GAVE_UP, "the groups kept changing what each other imports"))


def _only_in(whole: Solution, base: Solution, parts: Mapping[str, Solution]) -> dict[str, tuple[str, ...]]:
    """A package in no part is needed by several groups together, and goes with each."""
    return {
        name: tuple(sorted([group for group, part in parts.items() if name in part.stack] or parts))
        for name in whole.stack
        if name not in base.stack
    }


def _known(before: Mapping[str, tuple[NeededName, ...]], *solutions: Solution) -> dict[str, tuple[NeededName, ...]]:
    known = dict(before)
    for build in (each for solution in solutions for each in solution.stack.values() if each.imports):
        known[build.name] = tuple(dict.fromkeys((*known.get(build.name, ()), *build.imports)))
    return known


def _urls(spec: Spec, whole: Solution) -> frozenset[str]:
    """So that each part takes the commits that the whole did."""
    stated = map(str, (*spec.all_requires, *spec.overrides, *spec.constraints))
    return git_urls([*stated, *(text for build in whole.stack.values() for text in build.requires)])
