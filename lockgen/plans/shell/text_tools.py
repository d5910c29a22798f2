"""The filters that set-up scripts build versions and lists with. Any other use gives an unknown result."""

import posixpath
import re
from collections.abc import Callable
from itertools import pairwise

from lockgen.plans import limits
from lockgen.plans.shell.builtins import Handler
from lockgen.plans.shell.patterns import regex
from lockgen.plans.shell.process import Shell
from lockgen.plans.shell.simple import write
from lockgen.plans.words import DONE, UNKNOWN, UNKNOWN_OUTPUT, Command, Reply, Text, is_known
from lockgen.plans.workspace import absolute


def _unescaped(text: str) -> str:
    return text.replace("\\n", "\n").replace("\\t", "\t")


def _joined(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _content(shell: Shell, command: Command, files: list[str]) -> str | None:
    texts = [shell.workspace.read(absolute(command.cwd, file)) for file in files] if files else [command.stdin]
    return None if None in texts else "".join(text.content for text in texts if text)


def _echo(shell: Shell, command: Command) -> Reply:
    args, flags = command.args, ""
    while args and re.fullmatch(r"-[neE]+", args[0]):
        flags += args.pop(0)
    text = " ".join(args)
    return Reply(0, (_unescaped(text) if "e" in flags else text) + ("" if "n" in flags else "\n"))


def _printf(shell: Shell, command: Command) -> Reply:
    template, *values = command.args or [""]
    first, *parts = re.split(r"%[sdb]", _unescaped(template))
    if "%" in first + "".join(parts) or template.startswith("-") or len(template) * len(values) > 10**6:
        return UNKNOWN_OUTPUT
    rounds = range(0, len(values) or 1, len(parts)) if parts else [0]
    values += [""] * len(parts)
    return Reply(0, "".join(first + "".join(map(str.__add__, values[start:], parts)) for start in rounds))


def _cat(shell: Shell, command: Command) -> Reply:
    return Reply(0, _content(shell, command, command.operands()))


def _tee(shell: Shell, command: Command) -> Reply:
    for file in command.operands() if command.stdin else ():
        assert command.stdin
        write(shell, absolute(command.cwd, file), command.stdin, append="a" in command.letters)
    return _cat(shell, command.with_words(command.words[:1]))


def _path_tool(change: Callable[[str, Command], str]) -> Handler:
    def run(shell: Shell, command: Command) -> Reply:
        paths = command.operands()
        return Reply(0, change(paths[0], command) + "\n") if paths and is_known(paths[0]) else UNKNOWN_OUTPUT

    return run


def _seq(shell: Shell, command: Command) -> Reply:
    if not re.fullmatch(r"\d{1,9}( \d{1,9})?", " ".join(command.args), re.ASCII):
        return UNKNOWN_OUTPUT
    first, last = ["1", *command.args][-2:]
    return Reply(0, _joined([str(number) for number in range(int(first), int(last) + 1)[: limits.LOOP_TURNS.most + 1]]))


def _line_tool(change: Callable[[list[str], Command], list[str] | None], *with_values: str, skip: int = 0) -> Handler:
    def run(shell: Shell, command: Command) -> Reply:
        content = _content(shell, command, command.operands(*with_values)[skip:])
        if content is None or not is_known(content, *command.args):
            return UNKNOWN_OUTPUT
        lines = change(content.splitlines(), command)
        return UNKNOWN_OUTPUT if lines is None else Reply(0, _joined(lines))

    return run


def _cut(lines: list[str], command: Command) -> list[str] | None:
    fields, separator = command.option("-f"), command.option("-d") or "\t"
    ranges = [
        re.fullmatch(r"(\d{0,4})(-?)(\d{0,4})", part) for part in (fields or command.option("-c") or "?").split(",")
    ]
    if None in ranges:
        return None
    slices = [slice(int(m[1] or 1) - 1, int(m[3] or 9999) if m[2] else int(m[1] or 1)) for m in ranges if m]
    if not fields:
        return ["".join(line[part] for part in slices) for line in lines]
    return [
        separator.join(field for part in slices for field in line.split(separator)[part]) if separator in line else line
        for line in lines
    ]


def _ends(lines: list[str], command: Command) -> list[str] | None:
    count = command.option("-n") or command.letters or "10"
    if not count.isdecimal() or len(count) > 9:
        return None
    return lines[: int(count)] if command.name == "head" else lines[-int(count) :]


def _awk(lines: list[str], command: Command) -> list[str] | None:
    program = re.fullmatch(r"\{\s*print \$([1-9])\s*\}", next(iter(command.operands("-F")), ""))
    index = int(program[1]) if program else 0
    return ["".join(line.split(command.option("-F"))[index - 1 : index]) for line in lines] if program else None


def _tr(shell: Shell, command: Command) -> Reply:
    content, sets = _content(shell, command, []), [_unescaped(each) for each in command.operands()]
    if content is None or not is_known(content, *sets):
        return UNKNOWN_OUTPUT
    if sets in (["[:upper:]", "[:lower:]"], ["A-Z", "a-z"], ["[:lower:]", "[:upper:]"], ["a-z", "A-Z"]):
        return Reply(0, content.lower() if sets[0] in ("[:upper:]", "A-Z") else content.upper())
    sets = [each.replace("[:space:]", " \t\r\n").replace("\\r", "\r") for each in sets]
    if any(re.search(r"\[:|.-.", each) for each in sets):
        return UNKNOWN_OUTPUT
    if command.letters == "d" and len(sets) == 1:
        return Reply(0, content.translate(str.maketrans("", "", sets[0])))
    if not command.letters and len(sets) == 2 and len(sets[0]) == len(sets[1]):
        return Reply(0, content.translate(str.maketrans(sets[0], sets[1])))
    return UNKNOWN_OUTPUT


def _expressions(command: Command) -> tuple[list[str], list[str]]:
    """The patterns of grep or the scripts of sed, and the files."""
    args, rest = command.args, command.operands("-e")
    given = [following for arg, following in pairwise(args) if arg == "-e"]
    return (given, rest) if given else (rest[:1], rest[1:])


def _grep(shell: Shell, command: Command) -> Reply:
    (texts, files), flags = _expressions(command), command.letters
    content = _content(shell, command, files)
    if content is None or not is_known(content, *texts) or set(flags) - set("vEPFiqseoh"):
        return UNKNOWN
    extended = command.name == "egrep" or bool(set(flags) & set("EPF"))
    patterns = [
        regex(re.escape(text) if "F" in flags else text, content, extended=extended, ignore_case="i" in flags)
        for text in texts
    ]
    if None in patterns:
        return UNKNOWN
    lines = [line for line in content.splitlines() if any(p and p.search(line) for p in patterns) != ("v" in flags)]
    if "o" in flags:
        lines = [match[0] for line in lines for pattern in patterns if pattern for match in pattern.finditer(line)]
    return Reply(int(not lines), "" if "q" in flags else _joined(lines))


def _sed(shell: Shell, command: Command) -> Reply:
    (scripts, files), flags = _expressions(command), command.letters

    def edit(content: str | None) -> str | None:
        for script in scripts:
            if content is not None:
                readable = is_known(content, script) and not flags.startswith("n")
                content = _edited(content, script, "E" in flags or "r" in flags) if readable else None
        return content

    if not any(arg.startswith(("-i", "--in-place", "-Ei", "-ri")) for arg in command.args):
        return Reply(0, edit(_content(shell, command, files)))
    shell.log.leave_out(command)
    for path in (absolute(command.cwd, file) for file in files):
        if old := shell.workspace.read(path):
            new = edit(old.content)
            marker = shell.log.choices.marker(command.place)
            write(shell, path, Text(marker, command.place, False) if new is None else Text(new, old.place, old.exact))
    return DONE


def _edited(content: str, script: str, extended: bool) -> str | None:
    """Deleted lines are left empty, so that the others keep their numbers."""
    form = re.match(
        r"\s*(?:/(?P<address>(?:\\.|[^/\\])*)/)?\s*"
        r"(?:d|s(?P<bar>[^\w\s\\])(?P<old>(?:\\.|[^\\])*?)(?P=bar)(?P<new>(?:\\.|[^\\])*?)(?P=bar)(?P<all>g?))\s*(;|$)",
        script[:500],
    )
    if not form:
        return None
    address, old = (regex(form[part] or "", content, extended=extended) for part in ("address", "old"))
    if address is None or old is None:
        return None
    new = re.sub(r"\\(\W)|&", lambda m: m[1].replace("\\", "\\\\") if m[1] else r"\g<0>", form["new"] or "")
    if len(content) * (len(new) if form["all"] else 1) > 20 * limits.VALUE.most:
        return None
    lines = content.splitlines()
    try:
        for row, line in enumerate(lines):
            if address.search(line):
                lines[row] = old.sub(new, line, count=int(not form["all"])) if form["bar"] else ""
    except (re.error, IndexError):
        return None
    content, rest = _joined(lines), script[form.end() :]
    return _edited(content, rest, extended) if rest.strip() else content


TEXT_TOOLS: dict[str, Handler] = {
    "echo": _echo,
    "printf": _printf,
    "cat": _cat,
    "tee": _tee,
    "seq": _seq,
    "tr": _tr,
    "sed": _sed,
    **dict.fromkeys(("grep", "egrep"), _grep),
    "cut": _line_tool(_cut, "-d", "-f", "-c"),
    "awk": _line_tool(_awk, "-F", skip=1),
    **dict.fromkeys(("head", "tail"), _line_tool(_ends, "-n")),
    "dirname": _path_tool(lambda path, _: posixpath.dirname(path.rstrip("/")) or ("/" if path[:1] == "/" else ".")),
    "basename": _path_tool(
        lambda path, command: posixpath.basename(path.rstrip("/")).removesuffix("".join(command.operands()[1:2]))
    ),
    **dict.fromkeys(("realpath", "readlink"), _path_tool(lambda path, command: absolute(command.cwd, path))),
}
