"""The commands that change the shell itself."""

import getopt
import re
import shlex
from collections.abc import Callable

from lockgen.plans.replay_log import MENTIONS_INSTALL
from lockgen.plans.shell.process import Shell
from lockgen.plans.shell.state import Break, Continue, Exit, Return
from lockgen.plans.words import DONE, FAILED, UNKNOWN, Command, Reply, Text, is_known, markers_in
from lockgen.plans.workspace import HOME, absolute

Handler = Callable[[Shell, Command], Reply]


def _cd(shell: Shell, command: Command) -> Reply:
    state = shell.state
    if command.name == "popd":
        folder = state.folders.pop() if state.folders else state.cwd
    elif command.args == ["-"]:
        folder = state.get("OLDPWD") or state.cwd
    else:
        folder = next(iter(command.operands()), HOME)
    if command.name == "pushd":
        state.folders.append(state.cwd)
    path = absolute(state.cwd, folder)
    if shell.workspace.on_host and not shell.workspace.exists(path) and shell.workspace.find(path) is None:
        path = _in_project(shell, folder, command) or path
    state.variables |= {"OLDPWD": state.cwd, "PWD": path}
    return DONE


def _in_project(shell: Shell, folder: str, command: Command) -> str | None:
    """Plans go into the project by its name, or by its path on their author's machine."""
    workspace, parts = shell.workspace, folder.rstrip("/").split("/")
    root = str(workspace.disk.project)
    # A README's blocks each start wherever their reader happens to be.
    if workspace.fallback and not folder.startswith(("/", "..")) and workspace.is_folder(absolute(root, folder)):
        return absolute(root, folder)
    guesses = [
        absolute(root, "/".join(parts[at + 1 :])) for at, part in enumerate(parts) if workspace.is_own_name(part)
    ]
    guesses += [root] if workspace.fallback and folder.startswith(("/home/", "/path/to", HOME)) else []
    if found := next(filter(workspace.is_folder, guesses), None):
        shell.log.assume(f"{folder} ({command.place}) is in this project.")
    return found


def _set(shell: Shell, command: Command) -> Reply:
    args = command.args
    if "--" in args or (args and args[0][:1] not in "-+"):
        shell.state.args = args[args.index("--") + 1 :] if "--" in args else args
    for arg in args[: args.index("--")] if "--" in args else args:
        if arg == "errexit" or (arg[:1] in "-+" and "e" in arg):
            shell.state.errexit = not arg.startswith("+")
    return DONE


def _number(command: Command, default: int | None) -> int | None:
    text = next(iter(command.args), None)
    return default if text is None else int(text) if text.isdecimal() and len(text) < 10 else None


def _shift(shell: Shell, command: Command) -> Reply:
    count = _number(command, 1) or 0
    enough = count <= len(shell.state.args)
    shell.state.args = shell.state.args[count:] if enough else shell.state.args
    return DONE if enough else FAILED


def _leave(shell: Shell, command: Command) -> Reply:
    if command.name in ("break", "continue"):
        raise Break if command.name == "break" else Continue
    status = _number(command, shell.state.status)
    raise Exit(status, command.place) if command.name == "exit" else Return(status)


def _read(shell: Shell, command: Command) -> Reply:
    names = command.operands("-p", "-rp", "-t", "-n", "-N", "-d", "-u") or ["REPLY"]
    text = shell.stdin
    if text is None:
        shell.state.variables |= dict.fromkeys(names, shell.log.choices.marker(command.place))
        return UNKNOWN if command.tested else DONE
    if command.name != "read":
        lines, shell.stdin = text.content.splitlines(), Text("", text.place)
        shell.state.variables[names[0]] = {str(index): line for index, line in enumerate(lines)}
        return DONE
    line, newline, rest = text.content.partition("\n")
    shell.stdin = Text(rest, text.place_of(1), text.exact)
    separator = command.env.get("IFS", shell.state.get("IFS") or " ")[:1].strip() or None
    if "a" in command.letters:
        shell.state.variables[names[0]] = {str(index): part for index, part in enumerate(line.split(separator))}
    else:
        parts = line.strip().split(separator, len(names) - 1) + [markers_in(line)] * len(names)
        shell.state.variables |= dict(zip(names, parts, strict=False))
    return DONE if newline else FAILED


def _getopts(shell: Shell, command: Command) -> Reply:
    """Counts options where the shell counts arguments, and sets OPTIND right at the end."""
    if len(command.args) < 2:
        return FAILED
    state, (known, name, *given) = shell.state, command.args
    args, position = given or state.args, state.get("OPTIND") or "1"
    try:
        found, rest = getopt.getopt(args, known.lstrip(":"))
    except getopt.GetoptError:
        found, rest = [("-?", "")], []
    index = int(position) - 1 if position.isdecimal() and len(position) < 10 else len(found)
    if not 0 <= index < len(found):
        state.variables["OPTIND"] = str(len(args) - len(rest) + 1)
        return FAILED
    state.variables |= {name: found[index][0][1:], "OPTARG": found[index][1], "OPTIND": str(index + 2)}
    return DONE


def _getopt(shell: Shell, command: Command) -> Reply:
    if "--" not in command.args or not is_known(*command.args):
        return UNKNOWN
    split = command.args.index("--")
    own = command.with_words(command.words[: split + 1])
    longs = (own.option("-l", "--long", "--longoptions") or "").split(",")
    try:
        found, rest = getopt.gnu_getopt(
            command.args[split + 1 :],
            own.option("-o", "--options") or "",
            [name.rstrip(":") + "=" * name.endswith(":") for name in longs],
        )
    except getopt.GetoptError:
        return FAILED
    return Reply(0, shlex.join([*(part for pair in found for part in pair if part), "--", *rest]) + "\n")


def _let(shell: Shell, command: Command) -> Reply:
    for expression in command.args:
        shell.expander(0).number(expression)
    return DONE


def _alias(shell: Shell, command: Command) -> Reply:
    """Only those of an installer matter."""
    pairs = (arg.partition("=")[::2] for arg in command.args)
    shell.state.aliases |= {name: value for name, value in pairs if re.search(r"\b(pip3?|conda|mamba)\b", value)}
    return DONE


def _trap(shell: Shell, command: Command) -> Reply:
    if MENTIONS_INSTALL.search(" ".join(command.args)):
        shell.log.cannot_read("an install in a trap is not replayed", command.place)
    return DONE


BUILTINS: dict[str, Handler] = {
    **dict.fromkeys(("cd", "pushd", "popd"), _cd),
    **dict.fromkeys(("exit", "return", "break", "continue"), _leave),
    **dict.fromkeys(("read", "mapfile", "readarray"), _read),
    **dict.fromkeys((":", "true", "shopt", "wait", "sleep", "hash", "umask", "ulimit", "clear"), lambda *_: DONE),
    "false": lambda *_: FAILED,
    "test": lambda shell, command: shell.ask(command.args),
    "[": lambda shell, command: shell.ask(command.args[:-1]),
    "pwd": lambda shell, _: Reply(0, shell.state.cwd + "\n"),
    "alias": _alias,
    "trap": _trap,
    "set": _set,
    "shift": _shift,
    "getopts": _getopts,
    "getopt": _getopt,
    "let": _let,
}
