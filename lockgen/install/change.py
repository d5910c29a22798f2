"""Carrying out a solved change in any environment."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from lockgen.install import uv_install
from lockgen.install.selection import Selection, select
from lockgen.install.state import is_ours
from lockgen.install.sync import record_origin
from lockgen.install.wheel_provider import WheelProvider
from lockgen.model.build import TORCH, Artifact
from lockgen.model.errors import LockgenError, Undecided
from lockgen.model.lock import Resolution
from lockgen.model.origin import Conda
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack
from lockgen.scan.installed import Environment, pip_packages
from lockgen.session import Session
from lockgen.solver.hashes import with_hashes
from lockgen.solver.locking.recipes import add_recipes
from lockgen.solver.options import Options
from lockgen.solver.repair.proposal import Proposal


def apply_change(session: Session, environment: Environment, proposal: Proposal) -> list[Problem]:
    """All is fetched before anything is replaced. Only a build that needs what is still to come follows later."""
    names = {change.name for change in proposal.changes if change.after}
    if not names:
        return []
    selection = _selection(session, proposal, names)
    place = ("--prefix", str(environment.location))
    supply = WheelProvider(session, selection, None, lambda *flags: proposal.command(*place, *flags))
    try:
        supply.require_reach(names)
    except Undecided as error:
        raise Undecided(*(_with_ways_on(session, proposal, place, each) for each in error.problems)) from None

    def install(batch: set[str]) -> None:
        for name in sorted(batch):
            if selection.items[name].from_source and not supply.built(name):
                supply.build(name, environment.python)
        if batch:
            wheels = supply.wheels(batch)
            uv_install.install_wheels(
                session, supply, environment.prefix, wheels, python=environment.python, replace=True
            )
        for package in pip_packages(environment.prefix):
            if package.name in batch:
                record_origin(package, selection.items[package.name], Path())

    late = {name for name in names if _must_wait(selection, name) and not supply.built(name)}
    install(names - late)
    try:
        install(late)
    except LockgenError as error:
        message = f"The other packages were installed first, since {', '.join(sorted(late))} is built against them."
        error.problems += (Problem.plain(Code.UNFINISHED, message, "warning", fix=proposal.command(*place)),)
        raise
    return _consequences(environment, proposal)


def _selection(session: Session, proposal: Proposal, names: set[str]) -> Selection:
    """As a lock in which all that stays is provided, so that `create`'s means of fetching and building serve."""
    spec = Spec(proposal.target)
    arriving = with_hashes(session, spec, Options(), Stack(proposal.stack[name] for name in names))
    staying = (replace(build, artifact=Artifact(Conda(), build.filename)) for build in proposal.stack.values())
    stack = Stack([*staying, *arriving.values()])
    resolution = Resolution(proposal.target, stack, tuple(names), proposal.solution.dependencies)
    if not all(build.artifact and build.artifact.is_wheel for build in arriving.values()):
        resolution, _ = add_recipes(session, spec, resolution, None)
    return select(session, replace(resolution, runtime_toolchain=None), Path()).only(names)


def _must_wait(selection: Selection, name: str) -> bool:
    """Its build sees the environment, in which something that it needs has yet to change."""
    resolution = selection.resolution
    needed = {TORCH, *resolution.dependencies.get(name, ())}
    return (
        selection.items[name].from_source
        and resolution.recipes[name].uses_torch
        and bool(needed & selection.items.keys())
    )


def _with_ways_on(session: Session, proposal: Proposal, place: Collection[str], problem: Problem) -> Problem:
    """Here nothing can be left out, and no lock has to hold a recipe."""
    ways = [line for line in (problem.fix or "").splitlines() if "--mirror" in line]
    row = session.catalogue.package(problem.package) if problem.package else None
    if row and row.build:
        ways.append(f"{proposal.command(*place, '--build', row.name)}   # compile it here")
    return problem.reworded(fix="\n".join(ways) or problem.fix)


def _consequences(environment: Environment, proposal: Proposal) -> list[Problem]:
    """For the tools that made the environment."""
    problems = []
    old = [change.before for change in proposal.changes if change.before]
    if condas := [build.name for build in old if build.artifact and build.artifact.source == "conda"]:
        message = f"conda had installed {', '.join(condas)} and still lists its own; `conda update` may put it back."
        problems.append(Problem.plain(Code.REPLACED_CONDA, message, "warning", condas[0]))
    if is_ours(environment.prefix):
        message = "This environment now differs from its lock, and `lockgen create` will undo the change."
        problems.append(
            Problem.plain(Code.DRIFT, message, "warning", fix="`lockgen add NAME REQ` makes it part of the lock")
        )
    return problems
