"""The environment that each tool installs a project into."""

from dataclasses import replace

from packaging.version import Version

from lockgen.lockfiles.contents import Parts
from lockgen.model.markers import python_allows
from lockgen.plans.managed import ManagedProject
from lockgen.plans.read.conda import parse_spec
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.replay.machine import CONDA_ROOT, SYSTEM, SimulatedMachine, python_in
from lockgen.plans.syncing.finding import python_for
from lockgen.plans.words import Command, Place, Word
from lockgen.plans.workspace import HOME, Mark, absolute

_OFF = ("0", "false")


def prefix_of(world: SimulatedMachine, project: ManagedProject, command: Command, parts: Parts) -> str:
    env, own = command.env, absolute(project.path, ".venv")
    conda = env.get("CONDA_PREFIX") if env.get("CONDA_PREFIX") != CONDA_ROOT else None
    active = env.get("VIRTUAL_ENV") or conda

    def setting(name: str) -> str:
        variable = f"{project.tool}_{name}".upper().replace(".", "_").replace("-", "_")
        return env.get(variable, world.tool_config.get(f"{project.tool} {name}", "")).lower()

    def of_python() -> str:
        owner = world.owner("python", command)
        return next(key for key, each in world.environments.items() if each is owner)

    match project.tool:
        case "uv" if "--active" in command.args and env.get("VIRTUAL_ENV"):
            return env["VIRTUAL_ENV"]
        case "uv":
            return absolute(project.path, env.get("UV_PROJECT_ENVIRONMENT") or ".venv")
        case "pixi":
            return absolute(project.path, f".pixi/envs/{parts.environment or 'default'}")
        case "poetry" if setting("virtualenvs.create") in _OFF:
            return active or of_python()
        case "poetry" if own not in world.environments and setting("virtualenvs.in-project") not in ("1", "true"):
            return active or f"{HOME}/.cache/pypoetry/virtualenvs{project.path}"
    return active or own


def environment_at(
    world: SimulatedMachine, prefix: str, project: ManagedProject, parts: Parts, python: str | None = None
) -> PlanEnvironment:
    """It is made unless it is there. uv makes it anew where it has the wrong Python."""
    world.log.choices.need(prefix, python or "")
    key, system = world.key(prefix), world.environments.get(SYSTEM)
    present = system.target.python if system and not system.python_guess else world.setting.machine.python
    contents = (
        project.lock and project.lock.contents(world.session, replace(world.target, python=present), parts)
        if project.tool in ("pixi", "conda-lock")
        else None
    )
    allowed = (
        (project.lock and project.lock.requires_python)
        or (project.manifest and project.manifest.requires_python)
        or None
    )
    version, guess = python_for(world, project, allowed, present)
    guess = None if system and not system.python_guess and version == present else guess
    if asked := python_in(python or "") or (contents.python if contents else _of_pixi(world, project, parts)):
        version, guess = asked, None
    if key in world.environments or not key.startswith(prefix):
        there = world.at(prefix)
        if there.python_guess and there.is_fresh and not (there.packages or guess):
            # `uv venv` went by the project's Python too.
            there.target, there.python_guess = replace(there.target, python=version), None
        is_right = python_allows(allowed, there.target) and (
            not asked or asked.release[:2] == there.target.python.release[:2]
        )
        if is_right or project.tool != "uv" or key == SYSTEM or world.setting.given.python:
            return there
    if contents and contents.python:
        return _made(world, prefix, project, contents.python, None, is_fixed=True)
    return _made(world, prefix, project, version, guess)


def _made(
    world: SimulatedMachine,
    prefix: str,
    project: ManagedProject,
    python: Version,
    guess: str | None,
    *,
    is_fixed: bool = False,
) -> PlanEnvironment:
    given = world.setting.given.python
    environment = world.create(prefix, given if is_fixed and given else python)
    if is_fixed and given and given.release[:2] != python.release[:2]:
        world.log.assume(f"Python {python}, which the lock holds, and not {given}.")
    environment.target = replace(environment.target, python=python) if is_fixed else environment.target
    environment.python_guess, environment.is_fresh = guess, True
    # Poetry's and PDM's older releases made environments with these, and left them out of their locks.
    environment.seeds = set() if project.tool in ("uv", "pixi") else environment.seeds
    world.workspace.put(prefix, Mark.FOLDER)
    world.workspace.put(f"{prefix}/bin/activate", Mark.OPAQUE)
    return environment


def _of_pixi(world: SimulatedMachine, project: ManagedProject, parts: Parts) -> Version | None:
    """The Python that a workspace with no lock asks conda for."""
    if project.tool != "pixi" or not project.manifest:
        return None
    texts = (each for each in project.manifest.conda(parts, world.target)[0] if each.split()[0] == "python")
    specs = [parse_spec(Word(text, Place(str(project.manifest.file), 1)), world.facts) for text in texts]
    minors = [world.setting.machine.python, *(Version(f"3.{minor}") for minor in range(14, 6, -1))]
    fitting = (
        each
        for each in minors
        if all(spec.allows(Version(f"3.{each.minor}.99")) or spec.allows(each) for spec in specs)
    )
    return next((spec.version for spec in specs if spec.version and len(spec.version.release) > 1), None) or (
        next(fitting, None) if specs else None
    )
