"""conda, mamba and micromamba."""

import re
from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from lockgen.plans.installers.pip import finish_request, start_request
from lockgen.plans.installers.venvs import activate, conda_prefix, deactivate
from lockgen.plans.read.conda_file import CondaFile, read_conda_file
from lockgen.plans.read.conda_spec import parse_spec
from lockgen.plans.read.requirements import requirement_lines
from lockgen.plans.replay.conda_install import conda_install, conda_remove
from lockgen.plans.replay.environment import Environment
from lockgen.plans.replay.machine import CONDA_ROOT, SimulatedMachine
from lockgen.plans.replay_log import GIVE_CWD, Unreadable
from lockgen.plans.shell.process import Shell
from lockgen.plans.shell.simple import call
from lockgen.plans.words import DONE, FAILED, UNKNOWN_OUTPUT, Command, Outcome, Text, Word, shown
from lockgen.plans.workspace import absolute

_SHORT = {"-n": "--name", "-p": "--prefix", "-c": "--channel", "-f": "--file", "-r": "--root-prefix"}
_WITH_VALUE = (*_SHORT.values(), "--clone", "--solver", "--repodata-fn", "--cwd", "--experimental-solver", "--shell")


class _Line:
    """A command line, split into options and the rest."""

    def __init__(self, command: Command) -> None:
        self.options: dict[str, list[Word]] = {}
        self.operands: list[Word] = []
        words = iter(command.words[1:])
        for word in words:
            name, equals, value = word.text.partition("=")
            name = _SHORT.get(name, name)
            if re.fullmatch(r"-[yq]+[nc]", name):
                name = _SHORT[f"-{name[-1]}"]
            if name in _WITH_VALUE:
                given = word.saying(value) if equals else next(words, word.saying(""))
                self.options.setdefault(name, []).append(given)
            elif not word.text.startswith("-"):
                self.operands.append(word)
                if len(self.operands) == 2 and self.operands[0].text == "run":
                    self.operands += words

    def last(self, *names: str) -> str | None:
        return next((self.options[name][-1].text for name in names if name in self.options), None)


def conda(world: SimulatedMachine, shell: Shell, command: Command) -> Outcome | None:
    """None for a use that installs nothing."""
    line = _Line(command)
    verbs = [word.text for word in line.operands[:2]] + ["", ""]
    verb, words = (verbs[1], line.operands[2:]) if verbs[0] == "env" else (verbs[0], line.operands[1:])
    named = line.last("--name") or (absolute(command.cwd, path) if (path := line.last("--prefix")) else None)
    if verb.startswith("shell") or verb == "init":
        return DONE
    if verb == "activate":
        shell.state.conda_stack += filter(None, [shell.state.get("CONDA_PREFIX")])
        return activate(world, shell.state, conda_prefix(command, words[0].text if words else ""), "CONDA_PREFIX")
    if verb == "deactivate" and shell.state.conda_stack:
        return activate(world, shell.state, shell.state.conda_stack.pop(), "CONDA_PREFIX")
    if verb == "deactivate":
        return deactivate(shell.state, "CONDA_PREFIX")
    if verb == "run" and words:
        return _run(world, shell, command, words, named)
    if verb == "info" and "--base" in command.args:
        return Outcome(0, CONDA_ROOT + "\n")
    if verb in ("list", "info") and (verbs[0] == "env" or {"--envs", "-e"} & set(command.args)):
        prefixes = [key for key in world.environments if key.startswith(f"{CONDA_ROOT}/envs/")]
        return Outcome(0, "".join(f"{key.rpartition('/')[2]}  {key}\n" for key in prefixes) + f"base  {CONDA_ROOT}\n")
    if verb == "config" and "channels" in verbs and {"--add", "--append", "--prepend"} & set(command.args):
        world.conda_channels += [word.text for word in words[1:]]
    if verb not in ("create", "install", "update", "upgrade", "remove", "uninstall") or "--dry-run" in command.args:
        return None
    world.journal.choices.need(*command.args)
    if verb in ("remove", "uninstall"):
        prefix = _prefix(command, named)
        if verbs[0] == "env" or "--all" in command.args:
            world.environments.pop(world.key(prefix), None)
        else:
            conda_remove(world.at(prefix), command, [parse_spec(word, world.facts) for word in words])
        return UNKNOWN_OUTPUT
    return _install(world, command, line, words, named, creates=verb == "create", from_file=verbs[0] == "env")


def _prefix(command: Command, named: str | None) -> str:
    return conda_prefix(command, named) if named else command.env.get("CONDA_PREFIX", CONDA_ROOT)


def _run(world: SimulatedMachine, shell: Shell, command: Command, words: list[Word], named: str | None) -> Outcome:
    def run() -> int | None:
        shell.state.variables |= command.env
        shell.state.exported |= command.env.keys()
        activate(world, shell.state, _prefix(command, named), "CONDA_PREFIX")
        return call(shell, replace(command, words=tuple(words), env=shell.state.environment))

    return Outcome(shell.apart(run))


def _install(
    world: SimulatedMachine,
    command: Command,
    line: _Line,
    words: list[Word],
    named: str | None,
    *,
    creates: bool,
    from_file: bool,
) -> Outcome:
    channels = [word.text for word in line.options.get("--channel", ())]
    files = line.options.get("--file", [])
    if from_file and not files:
        files, words = words[:1] or [command.words[0].saying("environment.yml")], []
    for file in files:
        path = absolute(command.cwd, file.text)
        text = world.workspace.read(path)
        if text is None:
            raise Unreadable(f"{shown(file.text)} is missing", file.place, GIVE_CWD)
        if from_file or path.endswith((".yml", ".yaml")):
            content = read_conda_file(text)
            content = replace(content, specs=(*content.specs, *words), channels=(*channels, *content.channels))
            return install_file(world, command, content, path, named, creates=creates)
        words = [*words, *(each[0] for each in requirement_lines(text, {}))]
    environment = _environment(world, _prefix(command, named), words, creates)
    if source := line.last("--clone"):
        key = world.key(_prefix(command, named))
        environment = world.environments[key] = replace(
            world.at(conda_prefix(command, source)).copy(), name=environment.name
        )
    updates = line.operands[0].text in ("update", "upgrade")
    succeeded = _change(world, environment, command, words, channels, updates=updates)
    return FAILED if command.tested and not succeeded else UNKNOWN_OUTPUT


def install_file(
    world: SimulatedMachine,
    command: Command,
    content: CondaFile,
    path: str,
    named: str | None = None,
    *,
    creates: bool = True,
) -> Outcome:
    """An environment.yml: conda's packages, then one run of pip from the file's folder."""
    environment = _environment(world, _prefix(command, named or content.name), content.specs, creates)
    _change(world, environment, command, content.specs, content.channels)
    if not content.pip:
        return UNKNOWN_OUTPUT
    reader = start_request(world, replace(command, cwd=path.rpartition("/")[0] or "/"), "pip")
    reader.add([("upgrade", content.pip[0])])
    for entry in content.pip:
        for words in requirement_lines(Text(entry.text, entry.place, exact=False), command.env):
            reader.add_line(words, "items", path)
    return finish_request(world, reader.request, environment)


def _environment(world: SimulatedMachine, prefix: str, words: Sequence[Word], creates: bool) -> Environment:
    specs = (parse_spec(word, world.facts) for word in words)
    pythons = [spec for spec in specs if spec.name == "python" and spec.versions]
    python = pythons[-1].version if pythons else None
    if pythons and (python is None or len(python.release) < 2):
        minors = [world.setting.machine.python, *(Version(f"3.{minor}") for minor in range(13, 6, -1))]
        python = next((minor for minor in minors if pythons[-1].allows(minor)), None)
        world.journal.assume(f"{pythons[-1].word.text} ({pythons[-1].word.place}) is taken to give Python {python}.")
    if creates and prefix != CONDA_ROOT:
        return world.create(prefix, python)
    environment = world.at(prefix)
    if python and python.release[:2] != environment.target.python.release[:2] and not world.setting.given.python:
        # Packages of the old Python are no longer found.
        return world.create(prefix, python)
    environment.python_guess = None if python else environment.python_guess
    return environment


def _change(
    world: SimulatedMachine,
    environment: Environment,
    command: Command,
    words: Sequence[Word],
    channels: Sequence[str],
    *,
    updates: bool = False,
) -> bool:
    world.journal.installs += 1
    specs = [parse_spec(word, world.facts) for word in words]
    if any(spec.name not in ("python", "conda", "mamba") for spec in specs):
        world.touch(environment)
    return conda_install(world, environment, command, specs, [*channels, *world.conda_channels], updates=updates)
