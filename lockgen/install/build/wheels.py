"""Wheels from the recipes of a lock: taken from the cache, or built."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from lockgen.install.build.cache import (
    BUILDS,
    UNFINISHED,
    build_key,
    find_build,
    locked_archs,
    project_folder,
    recipe_of,
    store_build,
)
from lockgen.model.build import Build
from lockgen.model.lock import Resolution
from lockgen.session import Session

__all__ = ["build_key", "build_wheel", "built_build", "cached_wheel"]


def cached_wheel(session: Session, resolution: Resolution, name: str, folder: Path) -> Path | None:
    """The wheel that `build_wheel` would make, if it has been made. Local paths start at `folder`."""
    entry = session.settings.cache_dir / BUILDS / _entry_name(session, resolution, name, folder)
    return find_build(entry, _editable_project(resolution, name, folder))


def build_wheel(
    session: Session, resolution: Resolution, name: str, folder: Path, python: Path, *, local: Path | None = None
) -> Path:
    """Build a package by its recipe. `python` has the locked stack, which a recipe that uses torch builds against."""
    from lockgen.install.build.backend import run_backend
    from lockgen.install.build.cost import estimate_cost
    from lockgen.install.build.supervisor import wait_until_idle
    from lockgen.install.build.workspace import Workspace

    if wheel := cached_wheel(session, resolution, name, folder):
        return wheel
    entry = session.writable_cache(BUILDS) / _entry_name(session, resolution, name, folder)
    workspace = Workspace(session, resolution, name, session.writable_cache(UNFINISHED) / entry.name, local)
    editable = _editable_project(resolution, name, folder)
    with _turn_to_build(session, name, workspace.root):
        if wheel := find_build(entry, editable):
            return wheel
        guard = workspace.root / "running"
        workspace.root.mkdir(exist_ok=True)
        wait_until_idle(guard)
        project = workspace.prepare_source(folder)
        cost = estimate_cost(session, resolution, name, project, workspace.finished_files)
        for sentence in cost.sentences:
            session.progress.say(sentence)
        variables = workspace.prepare_environment(python.absolute())
        variables |= dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), str(cost.jobs))
        started = time.monotonic()
        try:
            wheel = run_backend(workspace, project, variables, guard)
        except KeyboardInterrupt:
            if finished := workspace.finished_files:
                session.progress.say(f"Stopped with {finished} of {name}'s files compiled; the same command resumes.")
            raise
        session.progress.debug(f"built {wheel.name} in {time.monotonic() - started:.0f} s")
        wheel = store_build(entry, wheel, workspace.log, resolution, name, editable)
        shutil.rmtree(workspace.root, ignore_errors=True)
    return wheel


def built_build(session: Session, resolution: Resolution, name: str) -> Build:
    """What the recipe gives: the locked build itself, or the compiled one that takes a prebuilt wheel's place."""
    locked, recipe, torch = resolution.stack[name], recipe_of(resolution, name), resolution.stack.torch
    if locked.artifact == recipe.source or torch is None:
        return locked
    version = Version(locked.version.public)
    built = session.catalogue.describe_compiled(
        name, version, torch, resolution.target, artifact=recipe.source, requires=locked.requires
    )
    return replace(built, gpu_archs=built.gpu_archs or locked_archs(recipe) or None)


def lock_file_of(workspace: Path) -> Path:
    return workspace.with_name(f"{workspace.name}.lock")


@contextmanager
def _turn_to_build(session: Session, name: str, workspace: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    turn = FileLock(lock_file_of(workspace))
    try:
        turn.acquire(timeout=0)
    except Timeout:
        session.progress.say(f"Another lockgen is building {name}; waiting for its wheel.")
        turn.acquire()
    try:
        yield
    finally:
        turn.release()


def _entry_name(session: Session, resolution: Resolution, name: str, folder: Path) -> str:
    return f"{name}-{build_key(session, resolution, name, folder)}"


def _editable_project(resolution: Resolution, name: str, folder: Path) -> Path | None:
    source = recipe_of(resolution, name).source
    return project_folder(source, folder) if source.editable else None
