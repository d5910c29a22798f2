"""pip and uv."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase

from packaging.utils import canonicalize_name

from lockgen.plans import limits
from lockgen.plans.installers.venvs import create_venv
from lockgen.plans.masking import masked
from lockgen.plans.read.pip_options import configured_options, parse_options
from lockgen.plans.read.pip_request import PipRequest, Tool
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.replay.machine import SYSTEM, SimulatedMachine, python_in
from lockgen.plans.replay.pip_install import install, make_wheels, uninstall
from lockgen.plans.replay.refusals import is_refused
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import DONE, FAILED, UNKNOWN, UNKNOWN_OUTPUT, Command, Reply, Word, is_known, reply_of
from lockgen.plans.workspace import HOME, Mark, absolute

_VERBS = ("install", "uninstall", "sync", "config", "cache", "show", "wheel", "download", "list", "freeze", "check")
_ELSEWHERE = ("target", "prefix", "root")


def pip(world: SimulatedMachine, command: Command, tool: Tool = "pip", *, as_module: bool = False) -> Reply:
    """The first word is the pip, or the python that runs it."""
    words = command.words[1:]
    index = next((index for index, word in enumerate(words) if word.text in _VERBS), None)
    if index is None:
        if not is_known(*command.args):
            raise Unreadable(f"what {tool} is asked to do is known only by running the plan", command.place)
        if (verbs := command.operands()) and (meant := get_close_matches(verbs[0].lower(), _VERBS[:2], 1, 0.8)):
            raise Unreadable(f"{tool} has no command {masked(verbs[0])}", command.place, f"did you mean {meant[0]}?")
        return UNKNOWN_OUTPUT
    verb, rest = words[index].text, [*words[:index], *words[index + 1 :]]
    others = command.with_words([command.words[0], *rest])
    if verb == "config":
        _configure(world, others.operands())
    elif verb == "cache" and others.operands()[:1] in (["purge"], ["remove"]):
        _clear_cache(world, tool, others.operands()[1:])
    elif verb == "cache" and others.operands() == ["dir"]:
        return Reply(0, f"{HOME}/.cache/{tool}\n")
    elif verb == "download" and any(arg.startswith(("--platform", "--python-version")) for arg in others.args):
        if folder := others.option("-d", "--dest"):
            world.workspace.put(absolute(command.cwd, folder), Mark.OPAQUE)
    elif verb in ("wheel", "download"):
        request = start_request(world, command, tool)
        request.add(parse_options(rest, tool))
        environment = _environment(world, request, as_module)
        folder = request.last("wheel-dir") or request.last("dest") or "."
        make_wheels(world, environment, request, folder, builds=verb == "wheel")
    elif verb == "show" or (verb in ("list", "freeze") and tool == "pip"):
        return _report(world.peek(command.words[0].text, command), verb, others)
    elif verb in ("install", "uninstall", "sync"):
        request = start_request(world, command, tool)
        request.add_command_line(_as_files(rest) if verb == "sync" else rest)
        return finish_request(world, request, _environment(world, request, as_module), verb)
    return UNKNOWN_OUTPUT


def _report(environment: PlanEnvironment, verb: str, command: Command) -> Reply:
    """What `pip show`, `list` and `freeze` print."""
    versions = {name: build.version for name, build in sorted(environment.stack.items())}
    if verb == "show":
        names = [canonicalize_name(name) for name in command.operands()]
        if all(name in versions for name in names):
            return Reply(0, "".join(f"Name: {name}\nVersion: {versions[name]}\n" for name in names))
        has = all(map(environment.has, names)) or (None if environment.unknown_contents else False)
        return replace(reply_of(has), output=None) if command.tested else UNKNOWN_OUTPUT
    if environment.unknown_contents or (verb == "list" and command.args):
        return UNKNOWN_OUTPUT
    return Reply(0, "".join(f"{name}{'==' if verb == 'freeze' else ' '}{each}\n" for name, each in versions.items()))


def _as_files(words: Sequence[Word]) -> list[Word]:
    files = [word for name, word in parse_options(words, "uv") if not name]
    return [each for word in words for each in ([word.saying("-r"), word] if word in files else [word])]


def start_request(world: SimulatedMachine, command: Command, tool: Tool) -> PipRequest:
    log = world.log
    log.choices.need(*(value for name, value in command.env.items() if name.startswith(("PIP_", "UV_"))))
    log.choices.need(*(word.text for word in command.words))
    log.installs += 1
    limits.INSTALLS.check(log.installs, command.place)
    request = PipRequest(command, tool, world.workspace, log, world.read_cloned)
    request.add(configured_options(command.env, world.pip_config, tool, command.words[0]))
    request.configured_constraints = list(request.constraints)
    return request


def finish_request(
    world: SimulatedMachine, request: PipRequest, environment: PlanEnvironment, verb: str = "install"
) -> Reply:
    command = request.command
    if request.has("dry-run") or request.has("help"):
        return UNKNOWN_OUTPUT
    if any(map(request.has, _ELSEWHERE)):
        world.log.assume(f"What {command.place} installs into a folder of its own is not checked.")
        world.log.leave_out(command)
        return UNKNOWN_OUTPUT
    world.touch(environment)
    # Untested, the replay goes on as if the step had been put right.
    if is_refused(world, environment, request, verb) and command.tested:
        return FAILED
    if verb == "uninstall":
        uninstall(environment, request)
        return UNKNOWN_OUTPUT
    if verb == "sync":
        request.options["no-deps"] = []
    world.session.progress.debug(f"{command.place}: {masked(str(command))}")
    succeeded = install(world, environment, request, exact=verb == "sync")
    # A failure that nothing tests is reported, and the replay goes on as if it had been fixed.
    return FAILED if command.tested and not succeeded else UNKNOWN_OUTPUT


def _environment(world: SimulatedMachine, request: PipRequest, as_module: bool) -> PlanEnvironment:
    command, python = request.command, request.last("python")
    if python and "/" in python:
        return world.owner(python if "/bin/" in python else f"{python}/bin/python", command)
    if python and (path := absolute(command.cwd, python)) in world.environments:
        return world.at(path)
    if request.tool == "pip":
        return world.owner(command.words[0].text, command, needs_pip=not as_module)
    if not request.has("system"):
        active = command.env.get("VIRTUAL_ENV") or command.env.get("CONDA_PREFIX")
        parts = command.cwd.split("/")
        nearby = ("/".join([*parts[:length], ".venv"]).replace("//", "/") for length in range(len(parts), 0, -1))
        if prefix := active or next((each for each in nearby if each in world.environments), None):
            world.log.choices.need(prefix)
            return world.at(absolute(command.cwd, prefix))
    version = python_in(python or "")
    return world.owner(f"python{version or ''}", command) if "PATH" in command.env else world.at(SYSTEM)


def _configure(world: SimulatedMachine, words: list[str]) -> None:
    if len(words) >= 2 and words[0] in ("set", "unset"):
        name = words[1].partition(".")[2].replace("_", "-")
        world.pip_config.pop(name, None)
        world.pip_config |= {name: " ".join(words[2:])} if words[0] == "set" else {}


def _clear_cache(world: SimulatedMachine, tool: str, patterns: list[str]) -> None:
    world.log.choices.touch()
    for key in list(world.wheel_cache):
        # pip matches its pattern against file names, which have underscores.
        name = key.name.replace("-", "_") if tool == "pip" else key.name
        wanted = patterns if tool == "pip" else [canonicalize_name(pattern) for pattern in patterns]
        if key.tool == tool and (not patterns or any(fnmatchcase(name, pattern) for pattern in wanted)):
            del world.wheel_cache[key]


def remove_caches(world: SimulatedMachine, command: Command) -> None:
    """What `rm` takes of the wheel caches."""
    for path in (re.sub(r"^/root\b", HOME, absolute(command.cwd, name)) for name in command.operands() if name):
        pattern = re.sub(r"(/wheels)?(/\*)?$", "", path) + "/*"
        for key in [key for key in world.wheel_cache if fnmatchcase(f"{key.folder}/", pattern)]:
            world.log.choices.touch()
            del world.wheel_cache[key]


def uv(world: SimulatedMachine, command: Command) -> Reply | None:
    """None for a use that installs nothing."""
    verbs = command.operands("--directory", "--project", "--cache-dir", "--color", "--config-file")
    verb = verbs[0] if verbs else ""
    rest = command.with_words(word for word in command.words if word is command.words[0] or word.text != verb)
    if verb == "pip":
        return pip(world, rest.with_words([command.words[0].saying("pip"), *rest.words[1:]]), "uv")
    if verb == "venv":
        python = rest.option("--python", "-p") or command.env.get("UV_PYTHON")
        folder = next(iter(rest.operands("--python", "-p", "--prompt", "--python-preference")), ".venv")
        create_venv(world, rest, folder, python, {"pip", "setuptools", "wheel"} if "--seed" in rest.args else set())
        return DONE
    if verb == "cache" and verbs[1:2] == ["clean"]:
        _clear_cache(world, "uv", verbs[2:])
        return DONE
    return UNKNOWN if verb == "python" and command.tested else None
