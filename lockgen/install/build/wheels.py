"""Wheels from the recipes of a lock: taken from the cache, or built."""

import shutil
import time
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from lockgen.install.build import cache
from lockgen.install.build.hip import hip_variables, hipcc_for
from lockgen.model.build import Build
from lockgen.model.lock import Resolution
from lockgen.model.origin import is_editable
from lockgen.model.progress import Progress
from lockgen.runtime.concurrency import exclusively
from lockgen.session import Session

_HIP = "+hip"


def cached_wheel(session: Session, resolution: Resolution, name: str, folder: Path) -> Path | None:
    """The wheel that `build_wheel` would make, if it has been made. Local paths start at `folder`."""
    builds, editable = session.settings.cache_dir / cache.BUILDS, _editable_project(resolution, name, folder)
    entry = builds / _entry_name(resolution, name, folder)
    # A node with no hipcc takes what another has compiled.
    others = sorted(builds.glob(f"{entry.name}{_HIP}*"))
    return next(filter(None, (cache.find_build(each, editable) for each in (entry, *others))), None)


def build_wheel(
    session: Session, resolution: Resolution, name: str, folder: Path, python: Path, *, local: Path | None = None
) -> Path:
    """Build a package by its recipe. `python` has the locked stack, which a recipe that uses torch builds against."""
    from lockgen.install.build.backend import run_backend
    from lockgen.install.build.cost import announce_build
    from lockgen.install.build.workspace import Workspace

    if wheel := cached_wheel(session, resolution, name, folder):
        return wheel
    entry = session.writable_cache(cache.BUILDS) / _entry_name(resolution, name, folder)
    workspace = Workspace(
        session.at(folder), resolution, name, session.writable_cache(cache.UNFINISHED) / entry.name, local
    )
    editable = _editable_project(resolution, name, folder)
    with exclusively(lock_file_of(workspace.root), session.progress, f"building {name}"):
        if wheel := cache.find_build(entry, editable):
            return wheel
        guard = workspace.root / "running"
        workspace.root.mkdir(exist_ok=True)
        with exclusively(guard, Progress()):
            pass  # The supervisor of a lockgen that was just killed has now ended.
        project = workspace.prepare_source(folder)
        jobs = announce_build(session, resolution, name, project, workspace.finished_files)
        variables = workspace.prepare_environment(python.absolute())
        variables |= hip_variables(resolution, name, project, variables)
        variables |= dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), str(jobs))
        started = time.monotonic()
        try:
            wheel = run_backend(workspace, project, variables, guard)
        except KeyboardInterrupt:
            if finished := workspace.finished_files:
                session.progress.say(f"Stopped with {finished} of {name}'s files compiled; the same command resumes.")
            raise
        session.progress.debug(f"built {wheel.name} in {time.monotonic() - started:.0f} s")
        wheel = cache.store_build(entry, wheel, workspace.log, resolution, name, editable)
        shutil.rmtree(workspace.root, ignore_errors=True)
    return wheel


def built_build(session: Session, resolution: Resolution, name: str) -> Build:
    """What the recipe gives: the locked build itself, or the compiled one that takes a prebuilt wheel's place."""
    locked, recipe, torch = resolution.stack[name], resolution.recipes[name], resolution.stack.torch
    if locked.artifact == recipe.source or torch is None:
        return locked
    version = Version(locked.version.public)
    built = session.catalogue.describe_compiled(
        name, version, torch, resolution.target, artifact=recipe.source, requires=locked.requires
    )
    return replace(built, gpu_archs=built.gpu_archs or cache.locked_archs(recipe) or None)


def lock_file_of(workspace: Path) -> Path:
    return workspace.with_name(f"{workspace.name}.lock")


def _entry_name(resolution: Resolution, name: str, folder: Path) -> str:
    """hipcc is the machine's, so it is no part of the key, by which any machine verifies an environment."""
    hipcc = hipcc_for(resolution, name)
    return f"{name}-{cache.build_key(resolution, name, folder)}" + (f"{_HIP}{hipcc.version}" if hipcc else "")


def _editable_project(resolution: Resolution, name: str, folder: Path) -> Path | None:
    source = resolution.recipes[name].source
    return cache.project_folder(source, folder) if is_editable(source.origin) else None
