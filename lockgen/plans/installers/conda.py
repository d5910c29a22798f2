"""conda, mamba and micromamba."""

import re
from collections import defaultdict
from dataclasses import replace

from packaging.version import Version

from lockgen.model.build import TORCH
from lockgen.plans.installers.pip import finish_request, start_request
from lockgen.plans.installers.venvs import activate, conda_prefix, deactivate
from lockgen.plans.read.conda import CondaSpec, parse_spec
from lockgen.plans.read.conda_file import CondaFile, read_conda_file
from lockgen.plans.read.requirements import requirement_lines
from lockgen.plans.replay.conda_install import CondaInstall, conda_remove
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.replay.machine import CONDA_ROOT, SimulatedMachine
from lockgen.plans.replay.resolving import releases
from lockgen.plans.replay_log import GIVE_CWD, Unreadable
from lockgen.plans.shell.process import Shell
from lockgen.plans.shell.simple import call
from lockgen.plans.words import DONE, FAILED, UNKNOWN_OUTPUT, Command, Reply, Text, Word, copied, shown
from lockgen.plans.workspace import absolute

_SHORT = {"-n": "--name", "-p": "--prefix", "-c": "--channel", "-f": "--file", "-r": "--root-prefix"}
_WITH_VALUE = (*_SHORT.values(), "--clone", "--solver", "--repodata-fn", "--cwd", "--experimental-solver", "--shell")


def conda(world: SimulatedMachine, shell: Shell, command: Command) -> Reply | None:
    """None for a use that installs nothing."""
    line = CondaCommand(world, command)
    verb, words, state = line.verb, line.words, shell.state
    if verb.startswith("shell") or verb == "init":
        return DONE
    if verb == "activate":
        state.conda_stack += filter(None, [state.get("CONDA_PREFIX")])
        return activate(world, state, conda_prefix(command, words[0].text if words else ""), "CONDA_PREFIX")
    if verb == "deactivate" and state.conda_stack:
        return activate(world, state, state.conda_stack.pop(), "CONDA_PREFIX")
    if verb == "deactivate":
        return deactivate(state, "CONDA_PREFIX")
    if verb == "run" and words:
        return Reply(shell.apart(lambda: line.run(shell)))
    if verb == "info" and "--base" in command.args:
        return Reply(0, CONDA_ROOT + "\n")
    if verb in ("list", "info") and (line.is_env or {"--envs", "-e"} & set(command.args)):
        prefixes = [key for key in world.environments if key.startswith(f"{CONDA_ROOT}/envs/")]
        return Reply(0, "".join(f"{key.rpartition('/')[2]}  {key}\n" for key in prefixes) + f"base  {CONDA_ROOT}\n")
    adds = {"--add", "--append", "--prepend"} & set(command.args)
    if verb == "config" and adds and words and words[0].text == "channels":
        world.conda_channels += [word.text for word in words[1:]]
    if verb not in ("create", "install", "update", "upgrade", "remove", "uninstall") or "--dry-run" in command.args:
        return None
    world.log.choices.need(*command.args)
    if verb not in ("remove", "uninstall"):
        return line.install()
    if line.is_env or "--all" in command.args:
        world.environments.pop(world.key(line.prefix), None)
    else:
        conda_remove(world.at(line.prefix), command, [parse_spec(word, world.facts) for word in words])
    return UNKNOWN_OUTPUT


class CondaCommand:
    def __init__(self, world: SimulatedMachine, command: Command) -> None:
        self.world, self.command = world, command
        self.options: defaultdict[str, list[Word]] = defaultdict(list)
        self.words: list[Word] = []
        """The operands after the verb."""
        self.verb, self.is_env = "", False
        words = iter(command.words[1:])
        for word in words:
            name, equals, value = word.text.partition("=")
            name = _SHORT.get(re.sub(r"^-[yq]+(?=[nc]$)", "-", name), name)
            if name in _WITH_VALUE:
                self.options[name].append(word.saying(value) if equals else next(words, word.saying("")))
            elif word.text.startswith("-"):
                continue
            elif self.verb:
                self.words += [word, *words] if self.verb == "run" else [word]
            elif word.text == "env":
                self.is_env = True
            else:
                self.verb = word.text
        self.named = self._last("--name") or ((path := self._last("--prefix")) and absolute(command.cwd, path))
        self.channels = [word.text for word in self.options["--channel"]]

    def _last(self, name: str) -> str | None:
        return self.options[name][-1].text if self.options[name] else None

    @property
    def prefix(self) -> str:
        active = self.command.env.get("CONDA_PREFIX", CONDA_ROOT)
        return conda_prefix(self.command, self.named) if self.named else active

    def run(self, shell: Shell) -> int | None:
        shell.state.variables |= self.command.env
        shell.state.exported |= self.command.env.keys()
        activate(self.world, shell.state, self.prefix, "CONDA_PREFIX")
        return call(shell, replace(self.command, words=tuple(self.words), env=shell.state.environment))

    def install(self) -> Reply:
        files = self.options["--file"]
        if self.is_env and not files:
            files, self.words = self.words[:1] or [self.command.words[0].saying("environment.yml")], []
        for file in files:
            path = absolute(self.command.cwd, file.text)
            text = self.world.workspace.read(path)
            if text is None:
                raise Unreadable(f"{shown(file.text)} is missing", file.place, GIVE_CWD)
            if self.is_env or path.endswith((".yml", ".yaml")):
                return self.install_file(read_conda_file(text), path)
            self.words += [each[0] for each in requirement_lines(text, {})]
        _, succeeded = self._change(updates=self.verb in ("update", "upgrade"))
        return FAILED if self.command.tested and not succeeded else UNKNOWN_OUTPUT

    def install_file(self, content: CondaFile, path: str) -> Reply:
        """An environment.yml: conda's packages, then one run of pip from the file's folder."""
        self.named, self.words = self.named or content.name, [*content.specs, *self.words]
        self.channels += content.channels
        environment, _ = self._change(updates=False)
        if not content.pip:
            return UNKNOWN_OUTPUT
        request = start_request(self.world, replace(self.command, cwd=path.rpartition("/")[0] or "/"), "pip")
        request.add([("upgrade", content.pip[0])])
        for entry in content.pip:
            request.add_text(Text(entry.text, entry.place, exact=False), "items", path)
        return finish_request(self.world, request, environment)

    def _change(self, *, updates: bool) -> tuple[PlanEnvironment, bool]:
        world = self.world
        specs = [parse_spec(word, world.facts) for word in self.words]
        environment = self._environment(specs)
        if source := self._last("--clone"):
            clone = replace(copied(world.at(conda_prefix(self.command, source))), name=environment.name)
            environment = world.environments[world.key(self.prefix)] = clone
        world.log.installs += 1
        if any(spec.name not in ("python", "conda", "mamba") for spec in specs):
            world.touch(environment)
        environment.conda_channels += [*self.channels, *world.conda_channels]
        return environment, CondaInstall(world, environment, self.command, specs).run(updates=updates)

    def _environment(self, specs: list[CondaSpec]) -> PlanEnvironment:
        world, prefix = self.world, self.prefix
        spec = next((spec for spec in reversed(specs) if spec.name == "python" and spec.versions), None)
        python = spec.version if spec else None
        if spec and (python is None or len(python.release) < 2):
            minors = [world.setting.machine.python, *(Version(f"3.{minor}") for minor in range(13, 6, -1))]
            allowed = list(filter(spec.allows, minors))
            python = next((each for each in allowed if self._has_torch(specs, each)), next(iter(allowed), None))
            world.log.assume(f"{spec.word.text} ({spec.word.place}) is taken to give Python {python}.")
        if self.verb == "create" and prefix != CONDA_ROOT:
            environment = world.create(prefix, python)
            environment.is_fresh = not any(arg.startswith("--clone") for arg in self.command.args)
            return environment
        environment = world.at(prefix)
        if python and python.release[:2] != environment.target.python.release[:2] and not world.setting.given.python:
            # Packages of the old Python are no longer found.
            return world.create(prefix, python)
        environment.python_guess = None if python else environment.python_guess
        return environment

    def _has_torch(self, specs: list[CondaSpec], python: Version) -> bool:
        """conda gives a pinned torch a Python that it was built for, which the index's wheels tell."""
        pin = next((spec for spec in specs if spec.distribution == TORCH and spec.version), None)
        if pin is None or pin.version is None:
            return True
        listed = releases(self.world, TORCH, replace(self.world.setting.machine, python=python))
        return any(each.version.release[:2] == pin.version.release[:2] for each in listed)
