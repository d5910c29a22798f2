"""Commands that run other commands: shells, `source`, functions and wrappers."""

import posixpath
import re
from dataclasses import replace
from functools import partial

from lockgen.model.problem import Code
from lockgen.plans.replay_log import GIVE_CWD, MENTIONS_INSTALL
from lockgen.plans.shell.builtins import Handler
from lockgen.plans.shell.parse import require_valid
from lockgen.plans.shell.process import Shell
from lockgen.plans.shell.simple import call
from lockgen.plans.shell.state import Return, ShellState
from lockgen.plans.words import (
    DONE,
    UNKNOWN_OUTPUT,
    Command,
    Reply,
    Text,
    Word,
    is_known,
    markers_in,
    shown,
    split_words,
)
from lockgen.plans.workspace import HOME, Clone, Download, absolute

SHELLS = ("bash", "sh", "zsh", "dash")
_WRAPPER_VALUES = ("-u", "-g", "-n", "-k", "-s", "-C", "--user")


def call_function(shell: Shell, command: Command) -> Reply:
    body, script = shell.state.functions[command.words[0].text]
    state = shell.state
    args, state.args = state.args, command.args
    caller, shell.caller = shell.caller, command
    state.scopes.append({})
    for name, value in command.env.items():
        if state.variables.get(name) != value:
            state.scopes[-1][name] = state.variables.get(name)
            state.export(name, value)
    try:
        with shell.inside(script):
            return Reply(shell.execute(body))
    except Return as end:
        return Reply(end.status)
    finally:
        state.args, shell.caller = args, caller
        for name, hidden in state.scopes.pop().items():
            state.variables.pop(name, None)
            state.variables |= {} if hidden is None else {name: hidden}


def run_file(shell: Shell, text: Text, name: str, args: list[str] | None) -> int | None:
    """In this shell. `args` None keeps the present ones."""
    if text.place.file in shell.workspace.disk.unclean and text.place.line == 1:
        message = "a shell trips over this script's Windows line ends, byte-order mark, colour codes or no-break spaces"
        shell.log.warn(Code.LINE_ENDS, message, text.place, "save it as UTF-8 with LF line ends and plain spaces")
    require_valid(text)
    state = shell.state
    outer_args, outer_source = state.args, state.variables.get("BASH_SOURCE", "")
    state.args, state.variables["BASH_SOURCE"] = outer_args if args is None else args, name
    state.errexit |= bool(re.match(r"#!.* -\w*e", text.content))
    try:
        return shell.run(text)
    except Return as end:
        return end.status
    finally:
        state.args, state.variables["BASH_SOURCE"] = state.args if args is None else outer_args, outer_source


def _script(shell: Shell, command: Command, word: Word) -> Text | None:
    """None for one that cannot be read, after saying what is made of that."""
    path = absolute(command.cwd, word.text)
    text, found = shell.workspace.read(path), shell.workspace.find(path)
    if text and not _is_fetched(text):
        return text
    origin = text.content.strip() if text else found.url if isinstance(found, Download) else word.text
    if isinstance(found, Clone):
        origin = f"{found.url}/{found.inner}"
    # The name of a variable may say what it holds.
    _unread_script(shell, command, origin if shown(origin) != "?" else origin + word.raw.strip("\"'"))
    return None


def _is_fetched(text: Text) -> bool:
    return not is_known(text.content[:1]) and len(text.content.split()) == 1


def _unread_script(shell: Shell, command: Command, origin: str) -> None:
    shell.log.leave_out(command)
    if shell.facts.matches("harmless-script", origin):
        return
    name = shown(origin.lstrip(markers_in(origin))) or "what this line runs"
    if shell.facts.is_task_script(origin):
        shell.log.assume(f"{name} ({command.place}) cannot be read; going by its name, it installs nothing.")
    else:
        shell.log.choices.need(origin)
        fix = None if "://" in origin else GIVE_CWD
        shell.log.cannot_read(f"{name} cannot be read, and may install packages", command.place, fix)


def _source(shell: Shell, command: Command) -> Reply:
    if not command.args:
        return DONE
    word = command.words[1]
    if posixpath.basename(word.text) == "activate":
        return shell.dispatch(shell, command.with_words([word, *command.words[2:]]))
    path = absolute(command.cwd, word.text)
    if shell.workspace.read(path) is None and shell.facts.matches("profile", path):
        return DONE
    text = _script(shell, command, word)
    return Reply(run_file(shell, text, word.text, command.args[1:] or None)) if text else DONE


def _eval(shell: Shell, command: Command) -> Reply:
    return Reply(_run_text(shell, command, Text(" ".join(command.args), command.place, exact=False)))


def _run_text(shell: Shell, command: Command, text: Text) -> int | None:
    if _is_fetched(text):
        _unread_script(shell, command, text.content.strip())
        return 0
    return shell.run(text)


def _child(shell: Shell, command: Command, name: str, args: list[str]) -> ShellState:
    state = ShellState.starting(command.cwd, command.env, inherits=shell.state.inherits)
    state.variables["0"], state.args, state.errexit = name, args, command.fatal
    state.functions = {name: body for name, body in shell.state.functions.items() if name in shell.state.exported}
    return state


def _shell(shell: Shell, command: Command) -> Reply:
    words, flags = list(command.words[1:]), ""
    while words and words[0].text.startswith("-"):
        flag = words.pop(0).text
        flags += {"--login": "l"}.get(flag, "") if flag.startswith("--") else flag
        if flag[1:2] != "-" and flag.endswith("o") and words:
            words.pop(0)
    if "n" in flags or "--version" in command.args:
        return UNKNOWN_OUTPUT
    if words and "c" not in flags and "s" not in flags:
        return run_program(shell, command.with_words(words))
    if "c" in flags and words:
        first = words.pop(0)
        text = Text(first.text, first.place, shell.script.exact and first.text.count("\n") == first.raw.count("\n"))
    elif command.stdin:
        text, words = command.stdin, [command.words[0], *words]
    else:
        return DONE

    def run() -> int | None:
        if ("l" in flags or "i" in flags) and (profile := shell.workspace.read(f"{HOME}/.bashrc")):
            shell.run(profile)
        return _run_text(shell, command, text)

    name, *args = [word.text for word in words] or [command.name]
    return Reply(shell.apart(run, _child(shell, command, name, args)))


def run_program(shell: Shell, command: Command) -> Reply:
    """A shell script, in a process of its own."""
    name = command.words[0].text
    text = _script(shell, command, command.words[0])
    if text is None:
        return DONE
    essential = not command.tested and MENTIONS_INSTALL.search(text.content) is not None
    run = partial(run_file, shell, text, name, command.args)
    return Reply(shell.apart(run, _child(shell, command, name, command.args), essential=essential))


def _su(shell: Shell, command: Command) -> Reply:
    if "-c" not in command.args:
        return DONE
    return _shell(shell, command.with_words(command.words[command.args.index("-c") :][:3]))


def _wrapper(shell: Shell, command: Command) -> Reply:
    words, env = list(command.words[1:]), dict(command.env)
    while words and re.match(r"-|\w+=|[\d.]+[smh]?$", words[0].text):
        name, equals, value = words.pop(0).text.partition("=")
        if name in _WRAPPER_VALUES and not equals and command.name != "command":
            words = words[name != "-n" or command.name != "sudo" :]
        elif equals and not name.startswith("-"):
            env[name] = value
    return shell.dispatch(shell, replace(command, words=tuple(words), env=env)) if words else UNKNOWN_OUTPUT


def _xargs(shell: Shell, command: Command) -> Reply:
    words = list(command.words[1:])
    while words and words[0].text.startswith("-"):
        words = words[2 if words[0].text in ("-n", "-L", "-I", "-P", "-a", "-d") else 1 :]
    own = command.with_words(command.words[: len(command.words) - len(words)])
    file, slot = own.option("-a"), own.option("-I") or ("{}" if "-i" in own.args else None)
    text = shell.workspace.read(absolute(command.cwd, file)) if file else command.stdin
    text = text or Text(shell.log.choices.marker(command.place), command.place, exact=False)
    lines = [
        [Word(part, text.place_of(row), part) for part in split_words(line, comments=True)]
        for row, line in enumerate(text.content.splitlines())
        if line.strip()
    ]
    if re.search(r"-n ?1\b", " ".join(own.args)):
        lines = [[word] for line in lines for word in line]
    elif not slot and not re.search(r"-[Ll] ?1\b", " ".join(own.args)):
        lines = [[word for line in lines for word in line]]
    words = words or [command.words[0].saying("echo")]
    run = partial(replace, command, stdin=None)
    for line in lines:
        filling = " ".join(word.text for word in line)
        filled = [word.saying(word.text.replace(slot, filling)) for word in words] if slot else words + line
        call(shell, run(words=tuple(filled)))
    return DONE


RUNNERS: dict[str, Handler] = {
    **dict.fromkeys(SHELLS, _shell),
    **dict.fromkeys(("source", "."), _source),
    **dict.fromkeys(("su", "runuser"), _su),
    **dict.fromkeys(
        ("sudo", "env", "time", "nohup", "nice", "timeout", "exec", "command", "builtin", "stdbuf"), _wrapper
    ),
    "eval": _eval,
    "xargs": _xargs,
}
