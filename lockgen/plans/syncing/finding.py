"""Which project a command means, and which Python it gets."""

import re
from pathlib import Path, PurePosixPath

from packaging.version import Version

from lockgen.lockfiles.contents import LOCK_NAMES, ProjectTool, tool_of
from lockgen.lockfiles.manifest import Manifest
from lockgen.lockfiles.reading import LARGEST_LOCK, LockFile
from lockgen.model.errors import BadInput
from lockgen.model.markers import python_allows
from lockgen.model.target import Target
from lockgen.plans.managed import ManagedProject
from lockgen.plans.replay.machine import SimulatedMachine, python_in
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import Place, Text, is_known
from lockgen.plans.workspace import Clone, Mark, absolute
from lockgen.runtime.files import read_text

_USUAL_PYTHONS = [Version(f"3.{minor}") for minor in (12, 11, 10, 13, 9, 14, 8, 7)]


def find_project(world: SimulatedMachine, tool: ProjectTool, start: str, place: Place) -> ManagedProject | None:
    """The nearest at or above `start`. For a member of a uv workspace, that member: see `workspace_of`."""
    world.log.choices.need(start)
    if not is_known(start):
        raise Unreadable(f"which project {tool} works on is known only by running the plan", place)
    for folder in map(str, (PurePosixPath(start), *PurePosixPath(start).parents)):
        manifest = _manifest(world, tool, folder, place)
        if manifest and (tool != "pixi" or manifest.tool == "pixi"):
            return _with_lock(world, tool, folder, manifest, LOCK_NAMES[tool], place)
    return None


def workspace_of(world: SimulatedMachine, member: ManagedProject, place: Place) -> ManagedProject | None:
    above = absolute(member.path, "..")
    root = find_project(world, "uv", above, place) if member.lock is None and above != member.path else None
    is_member = root and root.manifest and member.manifest and member.manifest.name in root.manifest.members
    return root if is_member else None


def project_of_file(world: SimulatedMachine, path: str, place: Place) -> ManagedProject:
    """For a lock or a manifest that is checked by itself. A manifest stands for the lock beside it."""
    folder, name = absolute(path, ".."), PurePosixPath(path).name
    if tool := tool_of(Path(path)):
        manifest = _manifest(world, tool, folder, place) if tool in LOCK_NAMES else None
        return _with_lock(world, tool, folder, manifest if manifest and manifest.is_project else None, name, place)
    manifest = _read_manifest(world, path, place)
    if not (manifest and manifest.is_project):
        fix = "check a script that installs it, such as one that holds `pip install .`"
        raise BadInput(f"{name} declares no project", fix=fix, file=place.file)
    tools = [manifest.tool] if name.lower().endswith("pixi.toml") else [manifest.tool, *LOCK_NAMES]
    tool = next((each for each in tools if world.workspace.find(absolute(folder, LOCK_NAMES[each]))), manifest.tool)
    project = _with_lock(world, tool, folder, manifest, LOCK_NAMES[tool], place)
    if project.lock:
        world.log.assume(f"{project.lock.file}, which lies beside it, decides the versions.")
    return project


def python_for(
    world: SimulatedMachine, project: ManagedProject, allowed: str | None, present: Version
) -> tuple[Version, str | None]:
    """Also gives the assumption behind it, if it is a guess."""
    if given := world.setting.given.python:
        return given, None
    pinned = world.workspace.peek(absolute(project.path, ".python-version")) or ""
    if version := python_in("".join(re.findall(r"(?m)^[^#\s]+", pinned)[:1])):
        return version, None
    fitting = (each for each in (present, *_USUAL_PYTHONS) if python_allows(allowed, Target(each)))
    if (python := next(fitting, present)) == present:
        return present, world.setting.python_guess
    return python, f"Python {python}, since the project requires {allowed} (--python)."


def _manifest(world: SimulatedMachine, tool: ProjectTool, folder: str, place: Place) -> Manifest | None:
    names = ("pixi.toml", "pyproject.toml") if tool == "pixi" else ("pyproject.toml",)
    return next(filter(None, (_read_manifest(world, absolute(folder, name), place) for name in names)), None)


def _read_manifest(world: SimulatedMachine, path: str, place: Place) -> Manifest | None:
    found = _found(world, path, place)
    if isinstance(found, Path):
        label = Path(world.workspace.disk.label(found) if world.workspace.disk.holds(found) else found.name)
        text = world.workspace.disk.read(found).content if world.workspace.disk.holds(found) else read_text(found)
        return Manifest(text, label, found.parent)
    folder = world.workspace.find(absolute(path, ".."))
    if found is None:
        return None
    return Manifest(found.content, Path(Path(path).name), folder if isinstance(folder, Path) else None)


def _with_lock(
    world: SimulatedMachine, tool: ProjectTool, path: str, manifest: Manifest | None, name: str, place: Place
) -> ManagedProject:
    found, disk, lock = _found(world, absolute(path, name), place), world.workspace.disk, None
    folder = manifest.folder if manifest else None
    if isinstance(found, Path):
        label = Path(disk.label(found) if disk.holds(found) else name)
        text = read_text(label if disk.holds(found) else found, limit=LARGEST_LOCK)
        lock, folder = LockFile(tool, label, text, manifest), folder or found.parent
    elif found:
        lock = LockFile(tool, Path(name), found.content, manifest)
    return ManagedProject(tool, path, manifest, lock, folder)


def _found(world: SimulatedMachine, path: str, place: Place) -> Path | Text | None:
    found = world.workspace.find(path)
    if isinstance(found, Clone):
        whole = Clone(found.url, found.ref).pip_url
        if not (is_known(whole) and (checkout := world.checkout(whole))):
            raise Unreadable(f"the {PurePosixPath(path).name} of an unreachable repository cannot be read", place)
        file = (checkout.folder / found.inner).resolve()
        return file if file.is_file() and file.is_relative_to(checkout.folder.resolve()) else None
    if found is Mark.OPAQUE:
        raise Unreadable(f"what {PurePosixPath(path).name} holds is known only by running the plan", place)
    return found if isinstance(found, Text) or (isinstance(found, Path) and found.is_file()) else None
