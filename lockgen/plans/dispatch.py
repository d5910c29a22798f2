"""Who answers for each command of a plan."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from lockgen.model.errors import Undecided, Unreachable
from lockgen.model.problem import Code
from lockgen.plans.installers.conda import conda
from lockgen.plans.installers.pip import pip, remove_caches
from lockgen.plans.installers.python import TOOLS, python
from lockgen.plans.installers.venvs import deactivate, source_activate
from lockgen.plans.make import make
from lockgen.plans.masking import masked
from lockgen.plans.replay.machine import SimulatedMachine, python_in
from lockgen.plans.replay.system_cuda import NAMES_CUDA, SYSTEM_INSTALLERS
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.shell.builtins import BUILTINS
from lockgen.plans.shell.file_tools import FILE_TOOLS
from lockgen.plans.shell.process import Shell
from lockgen.plans.shell.scripts import RUNNERS, call_function, run_program
from lockgen.plans.shell.text_tools import TEXT_TOOLS
from lockgen.plans.words import DONE, UNKNOWN, UNKNOWN_OUTPUT, UNSET, Command, Reply, is_known, reply_of
from lockgen.plans.workspace import absolute

if TYPE_CHECKING:
    from lockgen.lockfiles.contents import ProjectTool

_PIP, _PYTHON = re.compile(r"pip(\d(\.\d+)?)?"), re.compile(r"python(\d(\.\d+)?)?")
_CONDA = ("conda", "mamba", "micromamba")
_PROJECT_TOOLS: dict[str, "ProjectTool"] = {"uv": "uv", "poetry": "poetry", "pdm": "pdm", "pixi": "pixi"}
_INSTALLER = re.compile(r"(pip|python)[\d.]*|uv|conda|(micro)?mamba")
_WRAPPED = re.compile(
    r"(\S*/)?(pip[\d.]* (un)?install|python[\d.]* -m pip|uv (pip|sync|add)|(poetry|pdm|pixi) (install|sync|add)"
    r"|(conda|mamba|micromamba) (install|create)|(ba)?sh -l?c)\b"
)
_PRINTS_SHELL_CODE = re.compile(r"ssh-agent|dircolors|\b(init|hook|shellenv|completions?)\b")


def _as_meant(shell: Shell, command: Command) -> Command:
    """`!pip` and `%cd` from a notebook, and the `Pip` of a word processor or of Windows."""
    first = command.words[0]
    meant = first.text.lstrip("!%")
    if _INSTALLER.fullmatch(plain := meant.lower().removesuffix(".exe")):
        meant = plain
    if meant in ("", first.text) or first.text in shell.state.functions:
        return command
    if "install" in command.args:
        message = f"a shell knows no command {masked(first.text)}; it was read as {masked(meant)}"
        shell.log.warn(Code.UNREADABLE_STEP, message, first.place, f"write {masked(meant)}")
    return command.with_words([first.saying(meant), *command.words[1:]])


@dataclass
class Dispatcher:
    world: SimulatedMachine

    def __call__(self, shell: Shell, command: Command) -> Reply:
        if alias := shell.state.aliases.get(command.words[0].text):
            command = command.with_words([*map(command.words[0].saying, alias.split()), *command.words[1:]])
        command = _as_meant(shell, command)
        name = command.name
        if command.words[0].text in shell.state.functions:
            return call_function(shell, command)
        if name in ("which", "type", "hash") or (name == "command" and command.args[:1] in (["-v"], ["-V"])):
            return self._look_up(shell, command)
        if handler := BUILTINS.get(name) or TEXT_TOOLS.get(name) or RUNNERS.get(name):
            return handler(shell, command)
        try:
            outcome = self._installer(shell, command)
        except Unreadable as step:
            shell.log.skip(step)
            return DONE
        except Unreachable:
            raise
        except Undecided as error:
            shell.log.skip(Unreadable(error.problems[0].cause, command.place, *error.problems[0].fixes))
            return DONE
        return outcome or self._other(shell, command)

    def _installer(self, shell: Shell, command: Command) -> Reply | None:
        world, name = self.world, command.name
        if _PYTHON.fullmatch(name) and command.args[:1] == ["-m"] and {*command.args[1:2]} & {*_PROJECT_TOOLS}:
            return self._installer(shell, command.with_words(command.words[2:]))
        if name in _PROJECT_TOOLS and not (name == "uv" and command.args[:1] in (["pip"], ["venv"])):
            from lockgen.plans.installers.projects import project_tool

            if reply := project_tool(world, shell, command, _PROJECT_TOOLS[name]):
                return reply
        if _PIP.fullmatch(name):
            return pip(world, command)
        if _PYTHON.fullmatch(name):
            return python(world, command)
        if name in _CONDA:
            return conda(world, shell, command)
        if not is_known(name):
            return self._unknown_program(shell, command)
        if world.facts.matches("unmodelled-installer", " ".join([name, *command.operands()])):
            raise Unreadable(f"what {name} installs is not modelled", command.place)
        if name == "activate":
            return source_activate(world, shell.state, command)
        if name == "deactivate":
            return deactivate(shell.state, "VIRTUAL_ENV")
        if name == "make":
            return make(shell, command)
        return TOOLS[name](world, command) if name in TOOLS else None

    def _unknown_program(self, shell: Shell, command: Command) -> Reply | None:
        """`$SUDO pip ...`, `$PYTHON -m pip ...`, `$PIP install ...`, `$LAUNCHER train.py`."""
        first, args = command.words[0], command.args
        if args[:1] == ["-m"]:
            if args[1:2] == ["pip"]:
                shell.log.choices.need(first.text)
                shell.log.assume(f"{masked(first.raw)} ({first.place}) is the active Python.")
            return python(self.world, command.with_words([first.saying("python"), *command.words[1:]]))
        if args and (first.text == UNSET or _WRAPPED.match(" ".join(args))) and "install" not in args[:1]:
            return self(shell, command.with_words(command.words[1:]))
        if not args or {"install", "uninstall", "create", "pip"} & set(args[:2]):
            shell.log.choices.need(first.text)
            raise Unreadable(f"which command {masked(first.raw)} is can be known only by running the plan", first.place)
        return None

    def _other(self, shell: Shell, command: Command) -> Reply:
        name, text = command.name, " ".join(command.args)
        if name == "uname":
            fact = "platform_machine" if {"-m", "-p"} & set(command.args) else "platform_system"
            return Reply(0, f"{self.world.target.platform.markers[fact]}\n")
        if name == "nvidia-smi" and command.tested:
            return Reply(self._look_up(shell, command.with_words(command.words[:1] * 2)).status, None)
        if "/" not in command.words[0].text:
            paths = (absolute(command.cwd, f"{folder}/{name}") for folder in command.env.get("PATH", "").split(":"))
            if path := next((path for path in paths if (shell.workspace.peek(path) or "").startswith("#!")), None):
                command = command.with_words([command.words[0].saying(path), *command.words[1:]])
        if "/" in command.words[0].text and self._is_shell_script(shell, command):
            return run_program(shell, command)
        if not shell.facts.matches("opaque-program", name) and name not in FILE_TOOLS:
            for index in range(min(len(command.args), 20)):
                if " " not in command.args[index] and _WRAPPED.match(" ".join(command.args[index : index + 4])):
                    return self(shell, command.with_words(command.words[index + 1 :]))
        shell.log.leave_out(command)
        self._notice_system_changes(command, text)
        if name == "rm":
            remove_caches(self.world, command)
        if name in FILE_TOOLS:
            return FILE_TOOLS[name](shell, command)
        if _PRINTS_SHELL_CODE.search(f"{name} {text}") and not command.tested:
            return DONE
        return UNKNOWN if command.tested else UNKNOWN_OUTPUT

    @staticmethod
    def _is_shell_script(shell: Shell, command: Command) -> bool:
        path = absolute(command.cwd, command.words[0].text)
        if (text := shell.workspace.peek(path)) is not None:
            return bool(re.match(r"#!.*\b(ba|z|da)?sh\b", text)) or (path.endswith(".sh") and not text.startswith("#!"))
        is_own = not command.words[0].text.startswith("/") and re.search(r"install|set_?up|bootstrap", command.name)
        return path.endswith((".sh", ".bash")) or bool(is_own)

    def _notice_system_changes(self, command: Command, text: str) -> None:
        """A CUDA toolkit or a Python that the system's own tools bring."""
        world = self.world
        if NAMES_CUDA.search(text) and command.name in SYSTEM_INSTALLERS:
            world.system_cuda = replace(world.system_cuda, may_have_more=True)
        if re.search(r"cuda-(toolkit|nvcc|compiler|minimal-build|\d)|cuda_[\d.]+_| cuda( |$)", text):
            world.nvcc, world.lacks_nvcc = None, False
        if command.name in ("apt", "apt-get", "yum", "dnf", "update-alternatives", "ln", "pyenv"):
            names = (re.sub(r"-(dev|devel|venv|full|distutils|pip)$", "", arg) for arg in command.args)
            versions = (python_in(name) for name in names if "python3." in name or command.name == "pyenv")
            if version := next(filter(None, versions), None):
                world.adopt_python(version)

    def _look_up(self, shell: Shell, command: Command) -> Reply:
        name = next(iter(command.operands()), "")
        if _PYTHON.fullmatch(name) or _PIP.fullmatch(name):
            return Reply(0, f"{name}\n")
        if name == "nvidia-smi":
            if shell.workspace.on_host and self.world.target.gpus is None:
                shell.log.assume("Where the plan asks, the machine has an NVIDIA GPU.")
            there: bool | None = shell.workspace.on_host and not self.world.target.cpu_only
        else:
            there = name in shell.state.functions or shell.facts.matches("present-program", name) or None
        return Reply(reply_of(there).status, f"{name}\n" if there or name in ("uv", *_CONDA) else None)
