"""One command: its assignments, words and redirections."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from lockgen.model.problem import Code
from lockgen.plans import limits
from lockgen.plans.shell import tree
from lockgen.plans.shell.process import Shell
from lockgen.plans.shell.state import Value
from lockgen.plans.words import Command, Place, Text, Word, markers_in, shown
from lockgen.plans.workspace import absolute

_TO_FILE = re.compile(r"[1&]?>[>|]?")
_ARGUMENT = re.compile(r'"?\$\{?[@*1-9]\}?"?')
_LOOKS_LIKE_VERSION = re.compile(r"=?\d[\w.*,]*")


def run_simple(shell: Shell, simple: tree.Simple) -> int | None:
    if simple.keyword:
        _declare(shell, simple)
        return 0
    shell.state.status = 0 if not simple.words and "$?" not in simple.source.text else shell.state.status
    words = tuple(_word(shell, raw, text) for raw in simple.words for text in shell.expander(raw.row).fields(raw.text))
    if not words:
        for assignment in simple.assignments:
            assign(shell, assignment)
        return redirected(shell, simple.redirects, lambda: shell.state.status)
    env = shell.state.environment
    env |= {each.name: value for each in simple.assignments if isinstance(value := _value(shell, each), str)}
    source, start = simple.source.text, shell.script.place_of(simple.source.row)
    if shell.caller and _ARGUMENT.fullmatch(simple.words[0].text):
        # A wrapper such as `retry pip install ...`: the step is the caller's line.
        source, start = shell.caller.source, shell.caller.place
    _warn_of_bare_comparisons(shell, simple, words)
    command = Command(words, env, shell.state.cwd, None, source, start, shell.tested, shell.state.errexit)
    return redirected(shell, simple.redirects, lambda: call(shell, replace(command, stdin=shell.stdin)))


def call(shell: Shell, command: Command) -> int | None:
    """Dispatch a command and pass its output on."""
    piped = command.stdin.content if command.stdin else ""
    asked = shell.doubt = " ".join([command.words[0].text, *command.args]) + markers_in(piped)
    outcome = shell.dispatch(shell, command)
    output = outcome.output
    if output is None:
        output = markers_in(asked) + shell.log.choices.marker(f"{command.place} {asked}") + "\n"
    if output:
        same = command.stdin and output == piped
        shell.output.append(command.stdin if same and command.stdin else Text(output, command.place, exact=False))
    return outcome.status


def _word(shell: Shell, raw: tree.Raw, text: str) -> Word:
    """A function's argument stands where it was passed."""
    passed = shell.caller.words[1:] if shell.caller and _ARGUMENT.fullmatch(raw.text) else ()
    return next((word for word in passed if word.text == text), None) or Word(text, _place_of(shell, raw), raw.text)


def _place_of(shell: Shell, raw: tree.Raw) -> Place:
    """In text that was quoted or generated, look for the word on the lines that the text came from."""
    place = shell.script.place_of(raw.row)
    if not shell.script.exact:
        for candidate in map(place.below, range(200)):
            line = shell.workspace.disk.line(candidate)
            if raw.text in line:
                return candidate
            if not line.rstrip().endswith("\\"):
                break
    return place


def _warn_of_bare_comparisons(shell: Shell, simple: tree.Simple, words: Sequence[Word]) -> None:
    for redirect in simple.redirects:
        target = redirect.target.text
        if redirect.operator in "<>" and _LOOKS_LIKE_VERSION.fullmatch(target) and "install" in (w.text for w in words):
            effect = (
                "the shell ignores the bound" if redirect.operator == ">" else "the command does not run as written"
            )
            message = f"without quotes, {shown(redirect.operator + target)} is a redirection, so {effect}"
            place = shell.script.place_of(redirect.target.row)
            shell.log.warn(Code.UNQUOTED_BOUND, message, place, "put the requirement in quotes")


def redirected(shell: Shell, redirects: Sequence[tree.Redirect], action: Callable[[], int | None]) -> int | None:
    if not redirects:
        return action()
    stdin, destination, append = None, None, False
    place = shell.script.place_of(redirects[0].target.row)
    for redirect in redirects:
        if redirect.operator.startswith("<"):
            stdin = _input(shell, redirect)
        elif _TO_FILE.fullmatch(redirect.operator):
            destination = shell.expander(redirect.target.row).text(redirect.target.text)
            append = redirect.operator.endswith(">>")
        elif redirect.operator in (">&", "1>&"):
            destination = "/dev/stderr"
    outer = shell.stdin
    shell.stdin = stdin or outer
    try:
        if destination is None:
            return action()
        path = absolute(shell.state.cwd, destination)
        status, output = shell.capture(action, place)
        write(shell, path, output, append=append)
        return status
    finally:
        shell.stdin = outer if stdin else shell.stdin


def write(shell: Shell, path: str, text: Text, *, append: bool = False) -> None:
    if path.startswith("/dev/"):
        return
    if re.search(r"(requirements|constraints)[^/]*\.(txt|in)$", path):
        shell.log.choices.touch()
    if append and (old := shell.workspace.read(path)):
        text = Text(old.content + text.content, text.place, exact=False)
    limits.VALUE.check(len(text.content), text.place)
    shell.workspace.put(path, text)


def _input(shell: Shell, redirect: tree.Redirect) -> Text:
    expander, raw = shell.expander(redirect.target.row), redirect.target.text
    if redirect.operator in ("<<", "<<'"):
        return Text(
            expander.text(raw, quoted=True) if redirect.operator == "<<" else raw, expander.place, shell.script.exact
        )
    text = expander.text(raw)
    if redirect.operator == "<<<" or text == "/dev/null":
        return Text(text + "\n" if redirect.operator == "<<<" else "", expander.place, exact=False)
    unknown = Text(shell.log.choices.marker(expander.place) + "\n", expander.place, exact=False)
    return shell.workspace.read(absolute(shell.state.cwd, text)) or unknown


def _value(shell: Shell, assignment: tree.Assignment) -> Value:
    if isinstance(assignment.value, tree.Raw):
        return shell.expander(assignment.value.row).text(assignment.value.text)
    old = shell.state.variables.get(assignment.name)
    array = dict(old) if assignment.append and isinstance(old, dict) else {}
    for raw in assignment.value:
        expander = shell.expander(raw.row)
        if keyed := re.fullmatch(r"\[(.*?)\]=(.*)", raw.text, re.DOTALL):
            array[expander.text(keyed[1])] = expander.text(keyed[2])
        else:
            for text in expander.fields(raw.text):
                array[str(len(array))] = text
    limits.VALUE.check(sum(map(len, array.values())) + len(array), shell.script.place)
    return array


def assign(shell: Shell, assignment: tree.Assignment, value: Value | None = None) -> None:
    value = _value(shell, assignment) if value is None else value
    name, _, index = assignment.name.partition("[")
    old = shell.state.variables.get(name)
    if index and isinstance(value, str):
        value = {**(old if isinstance(old, dict) else {}), shell.expander(0).text(index[:-1]): value}
    elif assignment.append and isinstance(value, str) and isinstance(old, str):
        value = (old + value)[: limits.VALUE.most + 1]
    shell.state.variables[name] = value


def _declare(shell: Shell, declaration: tree.Simple) -> None:
    words = [text for raw in declaration.words for text in shell.expander(raw.row).fields(raw.text)]
    values = [_value(shell, assignment) for assignment in declaration.assignments]
    state, flags = shell.state, "".join(word for word in words if word.startswith("-"))
    pairs = [word.partition("=") for word in words if not word.startswith("-")]
    names = [name for name, _, _ in pairs] + [assignment.name for assignment in declaration.assignments]
    local = declaration.keyword in ("local", "declare", "typeset") and state.scopes and "g" not in flags
    for name in names:
        if local:
            state.scopes[-1].setdefault(name, state.variables.get(name))
        if local or declaration.keyword == "unset":
            state.variables.pop(name, None)
            state.own_names.add(name)
        if declaration.keyword == "export" or "x" in flags:
            state.exported.add(name)
    state.variables |= {name: value for name, sign, value in pairs if sign}
    for assignment, value in zip(declaration.assignments, values, strict=True):
        assign(shell, assignment, value)
