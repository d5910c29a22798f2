"""What a target cannot have at all, it can do without. One refusal says so for every target, and for every package."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from lockgen.formats.consistency import in_target
from lockgen.model.build import TORCH
from lockgen.model.causes.locks import InTarget
from lockgen.model.causes.solver import Unsatisfiable
from lockgen.model.errors import LockgenError, Refusal
from lockgen.model.fixes import Advice
from lockgen.model.problem import Problem
from lockgen.model.spec import NamedTarget, Spec, name_in
from lockgen.model.target import DEFAULT_TARGET
from lockgen.report.wording import listed

_MOST_PACKAGES = 10


@dataclass(frozen=True)
class LeavingOut:
    targets: Mapping[str, NamedTarget]
    specs: Mapping[str, Spec]
    """Of the targets that are being solved, each alone."""
    attempt: Callable[[str, Spec], object]
    """Locks one target from that spec, or raises."""
    table: str = "targets"

    def advised(self, error: Refusal) -> tuple[Problem, ...]:
        first = error.problems[0]
        failed = first.cause.target if isinstance(first.cause, InTarget) else DEFAULT_TARGET
        if not (advice := self._advice(failed, first)):
            return error.problems
        others = {name: self._refusal(name, ()) for name in self.specs if name not in (failed, DEFAULT_TARGET)}
        if failed == DEFAULT_TARGET and len(others) + 1 == len(self.targets) and all(others.values()):
            return error.problems  # The fault is the spec's, and not one machine's.
        problems = [_led_by(advice, first), *error.problems[1:]]
        for name, refusal in others.items():
            if isinstance(refusal, Refusal) and (advice := self._advice(name, refusal.problems[0])):
                problems.append(_led_by(advice, in_target(name, refusal.problems[0])))
        return tuple(problems)

    def _advice(self, name: str, problem: Problem) -> Advice | None:
        """[target] has no `without`, so it takes a marker, which needs a platform that no other target has."""
        platform = self.targets[name].target.platform
        platforms = [each.target.platform for each in self.targets.values()]
        if name == DEFAULT_TARGET and (len(platforms) == 1 or platforms.count(platform) > 1):
            return None
        if not (packages := self._to_leave_out(name, problem)):
            return None
        if name != DEFAULT_TARGET:
            without = json.dumps(sorted(self.targets[name].without | packages))
            return Advice(f"set without = {without} under [{self.table}.{name}]")
        variable = "platform_machine" if platform.is_linux else "sys_platform"
        marker = f"{variable} != '{platform.markers[variable]}'"
        return Advice(f"add `; {marker}` to the requirement for {listed(sorted(packages))}")

    def _to_leave_out(self, name: str, problem: Problem) -> set[str]:
        packages = set[str]()
        while (package := _culprit(problem)) and package not in (TORCH, *packages) and len(packages) < _MOST_PACKAGES:
            packages.add(package)
            if (refusal := self._refusal(name, packages)) is None:
                return packages
            if not isinstance(refusal, Refusal):
                break
            problem = refusal.problems[0]
        return set()

    def _refusal(self, name: str, without: Collection[str]) -> LockgenError | None:
        spec = self.specs[name]
        if name == DEFAULT_TARGET:
            spec = replace(spec, requires=tuple(each for each in spec.requires if name_in(each) not in without))
        else:
            spec = replace(spec, targets={name: NamedTarget(spec.target, frozenset(without))}).for_target(name)
        try:
            self.attempt(name, spec)
        except LockgenError as error:
            return error
        return None


def _culprit(problem: Problem) -> str | None:
    cause = problem.cause.cause if isinstance(problem.cause, InTarget) else problem.cause
    stated = cause.requirements if isinstance(cause, Unsatisfiable) else ()
    return stated[0].name if len(stated) == 1 else problem.package


def _led_by(advice: Advice, problem: Problem) -> Problem:
    return replace(problem, fixes=(advice, *problem.fixes))
