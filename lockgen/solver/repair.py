"""Solving for an environment that exists: what is installed stays wherever it can."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.build import TORCH, Build
from lockgen.model.errors import Refusal
from lockgen.model.finding import Finding, errors_in
from lockgen.model.spec import Spec, Wanted
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.audit import audit
from lockgen.solver.changes import Change, changes_between
from lockgen.solver.preferences import could_be_for_any_torch
from lockgen.solver.problem import Options, Solution
from lockgen.solver.solve import solve
from lockgen.solver.wording import listed
from lockgen.sources.markers import applies, parse_requirement
from lockgen.sources.session import Session


@dataclass(frozen=True)
class Proposal:
    target: Target
    stack: Stack
    """The whole environment afterwards."""
    changes: tuple[Change, ...]
    solution: Solution

    @property
    def command(self) -> str:
        """Its coupled part as a `lockgen install`; the rest follows from that."""
        arriving = [change.after for change in self.changes if change.after]
        named = [build for build in arriving if build.torch or build.built_for or build.name in self.solution.roots]
        return shlex.join(["lockgen", "install", *(f"{build.name}=={build.version}" for build in named or arriving)])


def solve_change(
    session: Session,
    installed: Stack,
    target: Target,
    wanted: Sequence[Wanted],
    *,
    options: Options | None = None,
    as_of: datetime | None = None,
) -> Proposal:
    """Raises Refusal if an extension that was not named would have to move because torch does."""
    options = options or Options()
    broken = {finding.package for finding in errors_in(audit(installed, target, session.catalogue))}
    sound = [build for build in installed.extensions if build.name not in broken]
    installed = installed.with_builds(*(_taken_as_built_for(build, installed.torch) for build in sound))
    guarded = [build.name for build in sound]
    attempt = _Attempt(session, installed, Spec(target, tuple(wanted), as_of), options, spared=broken)
    try:
        proposal = attempt.run(guarded)
    except Refusal:
        if not guarded:
            raise
        # Perhaps no version of an installed extension fits. If the request fails by itself too, that is the news.
        alone = replace(attempt, spared={*broken, *guarded}).run([])
        stranded = errors_in(audit(alone.stack, target, session.catalogue))
        names = [name for name in guarded if name in {finding.package for finding in stranded}]
        if not names or not _moves_torch(alone):
            raise
        fix = f"pip uninstall {shlex.join(names)}, since no version of it fits, and try again"
        raise Refusal(*_moved_under(attempt, alone, names, fix)) from None
    named = proposal.solution.roots[: len(wanted)]
    dragged = [change.name for change in proposal.changes if change.name in guarded and change.name not in named]
    if dragged and _moves_torch(proposal):
        raise Refusal(*_moved_under(attempt, proposal, dragged, f"{proposal.command}   # these must move together"))
    return proposal


def solve_repair(session: Session, installed: Stack, target: Target) -> Proposal:
    """The fewest changes to coupled packages after which the environment passes `audit`. Raises Refusal if none."""
    findings = errors_in(audit(installed, target, session.catalogue))
    broken = {finding.package for finding in findings}
    sound = [build for build in installed.extensions if build.name not in broken]
    installed = installed.with_builds(*(_taken_as_built_for(build, installed.torch) for build in sound))
    coupled = [build.name for build in installed.values() if build.torch or build.built_for or build.name in broken]
    # An extension whose pin is unmet must be judged by that pin, so its requirements stay whole.
    proposals = [
        _Attempt(session, installed, Spec(target), Options(torch_yields=yields), whole=set(coupled)).run(coupled)
        for yields in (False, True)
    ]

    def cost(proposal: Proposal) -> tuple[int, int]:
        return sum(bool(change.after and change.after.compiled) for change in proposal.changes), len(proposal.changes)

    return min(proposals, key=cost)


@dataclass(frozen=True)
class _Attempt:
    session: Session
    installed: Stack
    spec: Spec
    options: Options
    spared: set[str | None] | frozenset[str] = frozenset()
    """Packages that nobody vouches for: they are neither kept working nor replaced."""
    whole: set[str] | frozenset[str] = frozenset()

    def run(self, kept_working: Sequence[str]) -> Proposal:
        installed, target = self.installed, self.spec.target
        present = Stack(build if build.name in self.whole else self._as_met(build) for build in installed.values())
        needing = {name for name in installed if name not in self.spared}
        # A package that needs a spared one would draw it back in.
        needing -= {name for name in needing if self._reaches_spared(present, name)}
        options = replace(self.options, present=present, bystanders=tuple(sorted(needing - {*kept_working})))
        spec = replace(self.spec, requires=(*self.spec.requires, *map(Requirement, kept_working)))
        solution = solve(self.session, spec, options)
        staying = [installed[name] for name, build in solution.stack.items() if build == present.get(name)]
        stack = installed.with_builds(*solution.stack.values(), *staying)
        return Proposal(target, stack, tuple(changes_between(installed, stack)), solution)

    def _as_met(self, build: Build) -> Build:
        """Without the requirements that are unmet already: they are not this change's to mend."""

        def holds(text: str) -> bool:
            if not (requirement := parse_requirement(text)):
                return False
            there = self.installed.get(requirement.name)
            met = there is not None and requirement.specifier.contains(there.version, prereleases=True)
            return met or not applies(requirement, self.spec.target)

        return replace(build, requires=tuple(filter(holds, build.requires)))

    def _reaches_spared(self, present: Stack, name: str) -> bool:
        reached = [name]
        for each in reached if self.spared else ():
            needed = filter(None, map(parse_requirement, present[each].requires))
            reached += {one.name for one in needed if one.name in present and applies(one, self.spec.target)} - {
                *reached
            }
        return any(each in self.spared for each in reached)


def _taken_as_built_for(extension: Build, torch: Build | None) -> Build:
    """An installed flash-attn does not say what it was built for. It links now, so take it to be for this torch."""
    if not (extension.built_for and torch and torch.torch and could_be_for_any_torch(extension)):
        return extension
    release = torch.torch.origin in ("release", "conda")
    version = Version(f"{torch.version.major}.{torch.version.minor}") if release else torch.torch.version
    return replace(extension, built_for=replace(extension.built_for, torch=version))


def _moves_torch(proposal: Proposal) -> bool:
    return any(change.name == TORCH and change.before for change in proposal.changes)


def _moved_under(attempt: _Attempt, proposal: Proposal, names: Sequence[str], fix: str) -> list[Finding]:
    before, after = attempt.installed[TORCH], proposal.stack[TORCH]
    extensions = listed([str(attempt.installed[name]) for name in names])
    message = (
        f"This would move torch from {before.version} to {after.version} under {extensions}, "
        f"built for torch {before.version}. Nothing was changed."
    )
    fixes = [fix]
    loosened = [Requirement(each.name) if isinstance(each, Requirement) else each for each in attempt.spec.requires]
    with suppress(Refusal):
        staying = replace(attempt.options, fixed=frozenset({TORCH}))
        fitting = replace(attempt, spec=replace(attempt.spec, requires=tuple(loosened)), options=staying).run(names)
        if any(change.name in fitting.solution.roots for change in fitting.changes):
            fixes.insert(0, f"{fitting.command}   # fits torch {before.version}")
    return [Finding("torch-changed", message, package=names[0], fix="\n".join(fixes))]
