"""Carrying out a solved change in any environment."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from lockgen.install import uv_install
from lockgen.install.selection import Selection, select
from lockgen.install.state import is_ours
from lockgen.install.sync import record_origin
from lockgen.install.wheel_provider import WheelProvider
from lockgen.model.build import TORCH, Artifact
from lockgen.model.errors import LockgenError
from lockgen.model.fixes import RunCommand
from lockgen.model.lock import Resolution
from lockgen.model.origin import Conda
from lockgen.model.problem import Code, Message, Problem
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
    provider = WheelProvider(session, selection, partial(proposal.command, *place), from_lock=False)
    provider.require_reach(names)

    def install(batch: set[str]) -> None:
        for name in sorted(provider.unbuilt(batch)):
            provider.build(name, environment.python)
        if batch:
            uv_install.install_wheels(provider, environment.python, provider.wheels(batch), replace=True)
        for package in pip_packages(environment.prefix):
            if package.name in batch:
                record_origin(package, selection.items[package.name], Path())

    # Such a build sees the environment, in which something that it needs has yet to change.
    needs, recipes = selection.resolution.dependencies, selection.resolution.recipes
    unbuilt = provider.unbuilt(names)
    late = {name for name in unbuilt if recipes[name].uses_torch and names & {TORCH, *needs.get(name, ())}}
    install(names - late)
    try:
        install(late)
    except LockgenError as error:
        message = f"The other packages were installed first, since {', '.join(sorted(late))} is built against them."
        retry = RunCommand(proposal.command(*place))
        error.problems += (Problem(Code.UNFINISHED, Message(message), "warning", fixes=(retry,)),)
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


def _consequences(environment: Environment, proposal: Proposal) -> list[Problem]:
    """For the tools that made the environment."""
    problems = []
    old = [change.before for change in proposal.changes if change.before]
    if condas := [build.name for build in old if isinstance(build.origin, Conda)]:
        message = f"conda had installed {', '.join(condas)} and still lists its own; `conda update` may put it back."
        problems.append(Problem.plain(Code.REPLACED_CONDA, message, "warning", condas[0]))
    if is_ours(environment.prefix):
        message = "This environment now differs from its lock, and `lockgen create` will undo the change."
        fix = "`lockgen add NAME REQ` makes it part of the lock"
        problems.append(Problem.plain(Code.DRIFT, message, "warning", fix=fix))
    return problems
