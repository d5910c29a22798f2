"""A spec's constraints and overrides, as they hold on its target."""

from collections.abc import Iterable
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lockgen.model.causes.solver import Requires
from lockgen.model.markers import applies, without_marker
from lockgen.model.spec import Spec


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

    def on(self, name: str) -> list[Requires]:
        stated = (("the spec's constraint", self.constraints), ("the spec's override", self.overrides))
        return [Requires(by, each) for by, limits in stated for each in limits if each.name == name]
