"""The one rule set: every command hands a stack and a target to `audit`, and the solver asks its parts."""

from collections.abc import Iterator
from dataclasses import replace

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import Build
from lockgen.model.causes.rules import NoTorch
from lockgen.model.problem import Code, Problem, gravest_first
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.bounds import broken_bounds
from lockgen.rules.fixes import candidate_fixes
from lockgen.rules.link import link_problems
from lockgen.rules.pair import audit_pair
from lockgen.rules.single import audit_build

__all__ = ["audit", "audit_build", "audit_pair"]


def audit(stack: Stack, target: Target, catalogue: Catalogue) -> list[Problem]:
    """Errors first. Fixes are looked up here, since that is too slow for the solver's inner loop."""
    problems = [problem for build in stack.values() for problem in _problems_of(build, stack.torch, target, catalogue)]
    problems += broken_bounds(stack, catalogue)
    return gravest_first(replace(each, fixes=candidate_fixes(each, stack, target, catalogue)) for each in problems)


def _problems_of(build: Build, torch: Build | None, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    yield from audit_build(build, target, catalogue)
    if torch is not None and build.built_for is not None:
        yield from audit_pair(build, torch, target, catalogue)
    elif torch is not None:
        yield from link_problems(build, torch, target)
    elif build.built_for is not None:
        yield Problem.of(Code.TORCH_MISSING, NoTorch(build), build, severity="warning")
