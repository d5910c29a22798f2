"""One run through a plan of any kind, in the model of a shell."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from lockgen.plans import limits
from lockgen.plans.dispatch import Dispatcher
from lockgen.plans.docker_build import DockerBuild
from lockgen.plans.installers.conda import CondaCommand
from lockgen.plans.installers.pip import finish_request, start_request
from lockgen.plans.installers.venvs import activate
from lockgen.plans.make import Makefile
from lockgen.plans.read.conda_file import read_conda_file
from lockgen.plans.read.kinds import Kind
from lockgen.plans.replay.machine import SYSTEM, SimulatedMachine
from lockgen.plans.replay_log import MENTIONS_INSTALL, Unreadable
from lockgen.plans.shell.interpreter import Interpreter
from lockgen.plans.shell.parse import parse
from lockgen.plans.shell.process import Shell
from lockgen.plans.shell.scripts import run_file
from lockgen.plans.shell.state import Break, Continue, Exit, Return, ShellState
from lockgen.plans.words import Command, Place, Text, Word
from lockgen.plans.workspace import Clone


@dataclass(frozen=True)
class PlanRun:
    kind: Kind
    cwd: str
    build_args: Mapping[str, str]
    make_target: str | None
    args: tuple[str, ...]

    def replay(self, world: SimulatedMachine, text: Text, variables: Mapping[str, str], then: str) -> SimulatedMachine:
        try:
            if self.kind == "dockerfile":
                return DockerBuild(world, text, self.cwd, self.build_args).run(self.make_target)
            state = ShellState.starting(self.cwd, variables)
            shell = Interpreter(state, world.workspace, world.log, world.facts, Dispatcher(world), text)
            self._run(world, shell, text)
            shell.run(Text(then, Place("the added commands", 1)))
        except Unreadable as step:
            world.log.skip(step)
        except Exit as end:
            if end.status != 0 and MENTIONS_INSTALL.search(text.content):
                world.log.give_up(end.place)
        except (Return, Break, Continue):
            pass
        except RecursionError:
            raise limits.DEPTH.error(text.place) from None
        return world

    def _run(self, world: SimulatedMachine, shell: Shell, text: Text) -> None:
        path, cwd, env = os.path.abspath(world.workspace.disk.plan), self.cwd, shell.state.environment
        command = Command((Word("pip", text.place),), env, cwd, fatal=True)
        match self.kind:
            case "script":
                shell.state.variables["0"] = path
                run_file(shell, text, path, list(self.args))
            case "requirements":
                request = start_request(world, command, "pip")
                request.add_text(text, "items", path)
                finish_request(world, request, world.at(SYSTEM))
            case "conda":
                content = read_conda_file(text)
                words = [Word(each, text.place) for each in ("conda", "create", "-n", content.name or "env")]
                line = CondaCommand(world, command.with_words(words))
                line.install_file(content, path)
                activate(world, shell.state, line.prefix, "CONDA_PREFIX")
            case "makefile":
                makefile = Makefile(shell, text, cwd, env, self.build_args)
                makefile.run(makefile.choose_target(self.make_target))
            case "readme":
                self._run_blocks(world, shell, text)

    def _run_blocks(self, world: SimulatedMachine, shell: Shell, text: Text) -> None:
        from lockgen.plans.read.markdown import inline_installs, shell_blocks

        world.workspace.fallback = self.cwd
        blocks = list(shell_blocks(text, world.facts, world.log.choices.marker(text.place)))
        inline = inline_installs(text)
        if not any(MENTIONS_INSTALL.search(block.content) for _, block in blocks):
            blocks = sorted([*blocks, *((0, each) for each in inline)], key=lambda block: block[1].place)
        elif inline:
            lines = ", ".join(dict.fromkeys(str(each.place.line) for each in inline))
            world.log.assume(f"The installs in the running text (line {lines}) are asides, and are not run.")
        if len(blocks) > 1:
            lines = ", ".join(str(block.place.line) for _, block in blocks)
            world.log.assume(f"The blocks at lines {lines} run one after another, in one shell.")
        previous = 0
        for section, block in blocks:
            # A section that went into another repository does not bother to come back.
            if section != previous and isinstance(world.workspace.find(shell.state.cwd), Clone):
                shell.state.variables["PWD"] = self.cwd
            previous = section
            if (row := parse(block.content)[1]) is None:
                shell.run(block)
            elif MENTIONS_INSTALL.search(block.content):
                world.log.cannot_read("this block is not valid shell", block.place_of(row))
