"""A spec's constraints and overrides, as they hold on its target."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import LeftOut
from lockgen.model.causes.imports import MissingName
from lockgen.model.causes.solver import Requires
from lockgen.model.markers import active_requirements, applies, without_marker
from lockgen.model.problem import Problem
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack


class Limits:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.overridden: set[str] = {canonicalize_name(each.name) for each in spec.overrides}
        self.constraints, self.overrides = self._applying(spec.constraints), self._applying(spec.overrides)
        self.excluded = sorted(self.overridden - {each.name for each in self.overrides})
        """As in uv, an override whose marker is false takes its package out."""

    def _applying(self, requirements: Iterable[Requirement]) -> list[Requirement]:
        return [Requirement(without_marker(each)) for each in requirements if applies(each, self._spec.target)]

    @cached_property
    def with_urls(self) -> list[Requirement]:
        """Each says where its package comes from, should anything need it."""
        stated = (*self._spec.overrides, *self._spec.constraints)
        return [each for each in stated if each.url and applies(each, self._spec.target)]

    def replacing(self, requirements: Iterable[Requirement], *, keep_extras: bool = False) -> list[Requirement]:
        found = []
        for requirement in requirements:
            if requirement.name not in self.overridden:
                found.append(requirement)
            for override in (Requirement(str(each)) for each in self.overrides if each.name == requirement.name):
                override.extras |= requirement.extras if keep_extras else set()
                found.append(override)
        return found

    def with_left_out(self, stack: Stack, catalogue: Catalogue) -> Stack:
        """torch loads its CUDA wheels with no Python import, so only the audit can tell that they are missed."""
        if not (self.excluded and (torch := stack.torch)):
            return stack
        gone = (each for each in active_requirements(torch.requires, self._spec.target) if each.name in self.excluded)
        wheels = (LeftOut(each, may_be_there=True) for each in gone if catalogue.libraries.cuda_of_wheel(each.name))
        return stack.with_builds(replace(torch, left_out=tuple(wheels)))

    def as_left_out(self, problem: Problem) -> Problem:
        """The importer is not to blame for a package that the spec took away."""
        if isinstance(cause := problem.cause, MissingName) and cause.needs[0].provider in self.excluded:
            return replace(problem, cause=replace(cause, may_be_declared=True))
        return problem

    def on(self, name: str) -> list[Requires]:
        stated = (("the spec's constraint", self.constraints), ("the spec's override", self.overrides))
        return [Requires(by, each) for by, limits in stated for each in limits if each.name == name]
