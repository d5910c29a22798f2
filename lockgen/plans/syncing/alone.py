"""A lock file or a manifest that is checked by itself, as the one command that installs it."""

import os
from dataclasses import replace

from lockgen.lockfiles.contents import Parts
from lockgen.plans.managed import SyncRequest
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.syncing.environments import environment_at
from lockgen.plans.syncing.finding import project_of_file, workspace_of
from lockgen.plans.syncing.sync import sync
from lockgen.plans.words import Command, Place, Word
from lockgen.plans.workspace import absolute
from lockgen.report.wording import listed


def install_alone(world: SimulatedMachine, place: Place, parts: Parts) -> SimulatedMachine:
    try:
        _install(world, place, parts)
    except Unreadable as step:
        world.log.skip(step)
    return world


def _install(world: SimulatedMachine, place: Place, parts: Parts) -> None:
    project = project_of_file(world, os.path.abspath(place.file), place)
    is_lock = project.lock is not None and str(project.lock.file) == place.file
    if project.tool == "uv" and project.manifest and (root := workspace_of(world, project, place)):
        parts = replace(parts, members=(project.manifest.name or "",))
        project = root
    if project.manifest and project.tool != "pixi" and not parts.extras and (extras := project.manifest.extras()):
        world.log.assume(f"No extra is installed. The project has {listed(extras)} (--extra).")
    command = Command((Word(project.tool, place),), cwd=project.path, fatal=True)
    environment = environment_at(world, absolute(project.path, ".venv"), project, parts)
    sync(world, environment, SyncRequest(project, command, parts, frozen=is_lock))
