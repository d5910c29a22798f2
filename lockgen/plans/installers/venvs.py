"""Making and activating environments."""

from packaging.version import Version

from lockgen.plans.replay.machine import CONDA_ROOT, SimulatedMachine, python_in
from lockgen.plans.shell.state import ShellState
from lockgen.plans.words import DONE, Command, Reply
from lockgen.plans.workspace import Mark, absolute


def create_venv(
    world: SimulatedMachine, command: Command, folder: str, python: str | None, seeds: set[str] | None
) -> None:
    """`python` is a version or an interpreter. `seeds` None are those of the venv module."""
    prefix = absolute(command.cwd, folder)
    world.log.choices.need(prefix, python or "")
    version = python_in(python or "")
    parent = None if version else world.owner(python if python and "python" in python else "python", command)
    is_there = prefix in world.environments and world.workspace.find(prefix) is not None
    if is_there and command.name != "uv" and "--clear" not in command.args:
        return
    environment = world.create(
        prefix, version or (parent.target.python if parent and not parent.python_guess else None)
    )
    minor = Version(environment.target.python_minor)
    if seeds is None:
        environment.old_pip |= minor <= world.facts.milestones["last-venv-with-old-pip"].version
        environment.old_pip &= "--upgrade-deps" not in command.args or world.setting.is_before_isolation
        seeds = {"pip", "setuptools"}
    environment.seeds = seeds if minor < Version("3.12") else seeds & {"pip"}
    environment.is_fresh = "--system-site-packages" not in command.args
    if parent and "--system-site-packages" in command.args:
        environment.packages, environment.likely = dict(parent.packages), dict(parent.likely)
        environment.seeds |= parent.seeds
        environment.target, environment.unknown_contents = parent.target, parent.unknown_contents
    world.workspace.put(prefix, Mark.FOLDER)
    world.workspace.put(f"{prefix}/bin/activate", Mark.OPAQUE)


def activate(world: SimulatedMachine, state: ShellState, prefix: str, variable: str) -> Reply:
    world.log.choices.need(prefix)
    world.at(prefix)
    deactivate(state, "VIRTUAL_ENV")
    deactivate(state, variable)
    state.export(variable, prefix)
    state.export("PATH", f"{prefix}/bin:{state.get('PATH')}")
    if variable == "CONDA_PREFIX":
        state.export("CONDA_DEFAULT_ENV", "base" if prefix == CONDA_ROOT else prefix.rpartition("/")[2])
    return DONE


def deactivate(state: ShellState, variable: str) -> Reply:
    if prefix := state.get(variable):
        entries = (state.get("PATH") or "").split(":")
        state.export("PATH", ":".join(entry for entry in entries if entry != f"{prefix}/bin"))
        del state.variables[variable]
    return DONE


def conda_prefix(command: Command, name: str) -> str:
    if "/" in name:
        return absolute(command.cwd, name)
    return CONDA_ROOT if name in ("base", "root", "") else f"{CONDA_ROOT}/envs/{name}"


def source_activate(world: SimulatedMachine, state: ShellState, command: Command) -> Reply:
    """`source venv/bin/activate`, `source activate NAME` and `source /opt/conda/bin/activate NAME`."""
    prefix = absolute(command.cwd, command.words[0].text).removesuffix("/activate").rpartition("/")[0]
    is_conda = prefix not in world.environments and not world.key(prefix).startswith(prefix or "?")
    if command.args or command.words[0].text == "activate" or (is_conda and "/envs/" not in prefix):
        return activate(world, state, conda_prefix(command, "".join(command.args[:1])), "CONDA_PREFIX")
    return activate(world, state, prefix, "VIRTUAL_ENV")
