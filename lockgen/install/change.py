"""Carrying out a solved change in any environment."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

from lockgen.install import uv_install
from lockgen.install.filling import BUILD_RECORD
from lockgen.install.inventory import pip_packages
from lockgen.install.selection import Selection, select
from lockgen.install.state import is_ours
from lockgen.install.supply import Supply
from lockgen.lockfile.lock_format import build_to_table
from lockgen.model.build import TORCH, Artifact
from lockgen.model.errors import Refusal
from lockgen.model.finding import Finding
from lockgen.model.lock import Inputs, Lock
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack
from lockgen.solver.hashes import with_hashes
from lockgen.solver.problem import Options
from lockgen.solver.recipes import add_recipes
from lockgen.solver.repair import Proposal
from lockgen.sources.installed import Environment
from lockgen.sources.session import Session


def apply_change(session: Session, environment: Environment, proposal: Proposal) -> list[Finding]:
    """All is fetched before anything is replaced. Only a build for a torch that is still to come follows later."""
    names = {change.name for change in proposal.changes if change.after}
    if not names:
        return []
    _spare_what_conda_owns(proposal)
    selection = _selection(session, proposal, names)
    supply = Supply(session, selection, None, lambda *flags: f"{proposal.command} {shlex.join(flags)}")
    supply.require_reach(names)
    recipes = selection.lock.recipes
    sources = [name for name in sorted(names) if selection.items[name].from_source]
    late = [name for name in sources if recipes[name].uses_torch]

    def install(batch: set[str]) -> None:
        for name in sources:
            if name in batch and not supply.built(name):
                supply.build(name, environment.python)
        if batch:
            wheels = supply.wheels(batch)
            uv_install.install_wheels(
                session, supply, environment.prefix, wheels, python=environment.python, replace=True
            )

    if TORCH in names or any(names & {*proposal.solution.dependencies.get(name, ())} for name in late):
        install(names - {*late})
        install({*late})
    else:
        install(names)
    for package in pip_packages(environment.prefix):
        if package.name in names and (build := selection.items[package.name].build).built_for:
            package.add_file(BUILD_RECORD, json.dumps(build_to_table(build), indent=2) + "\n")
    if not is_ours(environment.prefix):
        return []
    message = "This environment now differs from its lock, and `lockgen create` will undo the change."
    return [Finding("drift", message, "warning", fix="`lockgen add NAME REQ` makes it part of the lock")]


def _spare_what_conda_owns(proposal: Proposal) -> None:
    """Two torches in one prefix overwrite each other's libraries."""
    for change in proposal.changes:
        old = change.before
        if old and old.torch and old.artifact and old.artifact.source == "conda":
            message = f"This would replace {old}, which conda installed. Nothing was changed."
            raise Refusal(Finding("torch-changed", message, package=TORCH, fix="conda remove pytorch, then try again"))


def _selection(session: Session, proposal: Proposal, names: set[str]) -> Selection:
    """As a lock in which all that stays is provided, so that `create`'s means of fetching and building serve."""
    spec = Spec(proposal.target)
    arriving = with_hashes(session, spec, Options(), Stack(proposal.stack[name] for name in names))
    staying = (replace(build, artifact=Artifact("conda", build.filename)) for build in proposal.stack.values())
    stack = Stack([*staying, *arriving.values()])
    lock = Lock(proposal.target, Inputs(), stack, tuple(names), proposal.solution.dependencies)
    if not all(build.artifact and build.artifact.is_wheel for build in arriving.values()):
        lock, _ = add_recipes(session, spec, lock, None)
    return select(session, replace(lock, runtime_toolchain=None), Path()).only(names)
