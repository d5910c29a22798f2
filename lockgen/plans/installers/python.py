"""`python`: -m pip, -m venv, setup.py, and the one-liners with which plans ask about torch."""

import re
from collections.abc import Callable
from contextlib import suppress

from lockgen.plans.installers.one_liners import answer
from lockgen.plans.installers.pip import finish_request, pip, start_request, uv
from lockgen.plans.installers.venvs import create_venv
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay.pip_install import make_wheels
from lockgen.plans.replay_log import RUNS_PIP, Unreadable
from lockgen.plans.words import DONE, Command, Reply, Word, shown
from lockgen.plans.workspace import Mark, absolute


def python(world: SimulatedMachine, command: Command) -> Reply | None:
    """None for a use that installs nothing."""
    program, *words = command.words
    while words and re.fullmatch(r"-[uIEsSBOq]+|-[WX].*", words[0].text):
        words = words[2 if words[0].text in ("-W", "-X") else 1 :]
    if words and re.fullmatch(r"-m\w+", words[0].text):
        words[:1] = [words[0].saying("-m"), words[0].saying(words[0].text[2:])]
    first, second = [*(word.text for word in words[:2]), "", ""][:2]
    if first == "-m":
        return _module(world, command.with_words([program, *words[2:]]), second)
    if first in ("-V", "--version"):
        return Reply(0, f"Python {world.peek(program.text, command).target.python_minor}.0\n")
    if first.rpartition("/")[2] == "setup.py":
        return _setup_py(world, command, words)
    if first in ("-c", "-", ""):
        code = second if first == "-c" else command.stdin.content if command.stdin else ""
        _refuse_if_it_installs(code, "this Python code", command)
        return answer(code, world.peek(program.text, command), command.tested)
    if "get-pip" not in first and (text := world.workspace.peek(absolute(command.cwd, first))):
        _refuse_if_it_installs(text, first, command)
    elif re.search(r"(^|/)install[^/]*\.py$", first):
        raise Unreadable(f"{shown(first)} cannot be read, and may install packages", command.place)
    return None


def _refuse_if_it_installs(code: str, name: str, command: Command) -> None:
    if RUNS_PIP.search(code):
        raise Unreadable(f"{shown(name)} runs pip itself, which cannot be replayed", command.place)


def _module(world: SimulatedMachine, command: Command, module: str) -> Reply | None:
    if module == "pip":
        return pip(world, command, as_module=True)
    if module == "venv":
        return virtualenv(world, command, is_venv=True)
    if module == "ensurepip":
        world.owner(command.words[0].text, command).seeds.add("pip")
    if module == "build":
        world.workspace.put(absolute(command.cwd, command.option("-o", "--outdir") or "dist"), Mark.OPAQUE)
    return TOOLS[module](world, command) if module in TOOLS else None


def virtualenv(world: SimulatedMachine, command: Command, *, is_venv: bool = False) -> Reply | None:
    folders = command.operands("-p", "--python", "--prompt")
    if not folders:
        return None
    interpreter = command.option("-p", "--python") or command.words[0].text
    create_venv(world, command, folders[0], interpreter, None if is_venv else {"pip", "setuptools", "wheel"})
    return DONE


def mim(world: SimulatedMachine, command: Command) -> Reply:
    """OpenMMLab's pip: it takes the wheel for the installed torch, which comes to the same as building for it."""
    extra = [command.words[0].saying("--no-build-isolation")] if "install" in command.args else []
    words = [word for word in command.words if word.text not in ("-y", "--yes")]
    return pip(world, command.with_words([*words, *extra]))


def _setup_py(world: SimulatedMachine, command: Command, words: list[Word]) -> Reply | None:
    verbs = {word.text for word in words[1:]}
    if "build_ext" in verbs and verbs & {"--inplace", "-i"} and not verbs & {"install", "develop"}:
        # What is built in place is bound to its torch like an editable install, but installs nothing.
        with suppress(Unreadable):
            return _setup_py(world, command, [words[0], *map(words[0].saying, ("develop", "--no-deps"))])
    if not verbs & {"install", "develop", "bdist_wheel"}:
        return None
    request = start_request(world, command, "pip")
    folder = words[0].saying(f"{words[0].text.rpartition('/')[0] or '.'}/")
    request.add([("no-build-isolation", folder), ("editable" if "develop" in verbs else "", folder)])
    installs = verbs & {"install", "develop"}
    request.add([("no-deps", folder)] if "--no-deps" in verbs or not installs else [])
    environment = world.owner(command.words[0].text, command)
    if installs:
        return finish_request(world, request, environment)
    make_wheels(world, environment, request, command.option("-d", "--dist-dir") or "dist")
    return DONE


TOOLS: dict[str, Callable[..., Reply | None]] = {"uv": uv, "mim": mim, "virtualenv": virtualenv}
