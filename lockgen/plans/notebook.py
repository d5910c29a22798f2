"""A Jupyter notebook as the shell script that its cells amount to, line for line."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from lockgen.plans.replay_log import RUNS_PIP
from lockgen.plans.words import Place

_SHELL_CELL = re.compile(r"%%(bash|sh|shell|system|sx|script +(\S*/)?(ba)?sh)\b")
_FILE_CELL = re.compile(r"%%(?:writefile|file) +(-a +)?(\S+)")
_PYTHON_CELL = re.compile(r"%%(capture|time|timeit|prun)\b")
_INSTALLER = r"(?:pip|uv|conda|mamba|micromamba) +[a-z-]"
_ESCAPE = re.compile(rf"(?:\w+ *= *)?(?:!!?|%(?:system|sx|shell) ) *|%? *(?={_INSTALLER})|%(?=cd )")
_SETS_VARIABLE = re.compile(r"""%(?:set_)?env +(\w+)[= ] *(.*)|os\.environ\[["'](\w+)["']\] *= *(.*)""")
_CHANGES_FOLDER = re.compile(r"os\.chdir\((.*)\)")
_LITERAL = re.compile(r"""(["'])([^"'\\]*)\1\s*(#.*)?""")
_OWN_SHELL = re.compile(r"(^|[;&|] *)(cd|export|source|\.|exit|set|\w+ activate)\b|^\w+=\S*$")
_PYTHON_VALUE = re.compile(r"(?<![${])\{([A-Za-z_][^{}$,;]*)\}")
_BRANCHES = {"if": "if condition; then :", "elif": "elif condition; then :", "else": "else :"}
_BRANCH = re.compile(r"(if|elif|else)\b.*:\s*(#.*)?")
_ASSIGNS = re.compile(r"""(\w+) *= *(["'])([^"'\\]*)\2\s*(#.*)?""")
_BINDS = re.compile(r"(?:^|[;:]|\bfor\b|\bas\b) *([\w, ]+?) *(?:\+?=(?!=)|\bin\b|:$)")
_RUNS_SHELL = re.compile(r"""(?:os|get_ipython\(\))\.system\((f?)(["'])((?:(?!\2)[^\\])*)\2\)\s*(#.*)?""")
_END_OF_FILE = "END_OF_CELL"


def as_script(content: str, place: Place) -> str:
    """Each command stands on the line of the file that holds it, where cells are saved a line at a time."""
    script: list[str] = []
    row = position = 0
    cells = _code_cells(content, place)
    constants = _constants([line.rstrip() for source in cells for line in source])
    for source in cells:
        commands = _commands([line.rstrip("\r\n") for line in source], constants)
        for written, command in zip([*source, None], commands, strict=True):
            forms = [json.dumps(written, ensure_ascii=each) for each in (False, True)] if command and written else []
            if (found := next((at for form in forms if (at := content.find(form, position)) >= 0), None)) is not None:
                row, position = row + content.count("\n", position, found), found + 1
                script += [""] * (row - len(script))
            if command is not None:
                script.append(command)
    return "\n".join(script) + "\n"


def _code_cells(content: str, place: Place) -> list[list[str]]:
    try:
        notebook: Any = json.loads(content)
        cells = notebook["cells"] if "cells" in notebook else notebook["worksheets"][0]["cells"]
        sources = [cell.get("source", cell.get("input", "")) for cell in cells if cell["cell_type"] == "code"]
        return ["".join(source).splitlines(keepends=True) for source in sources]
    except json.JSONDecodeError as error:
        raise place.below(error.lineno - 1).bad_input(f"not a notebook: {error.msg}") from None
    except (LookupError, TypeError, AttributeError, RecursionError):
        raise place.bad_input("not a notebook: it has no list of cells") from None


def _constants(lines: list[str]) -> dict[str, str]:
    """Python's variables that are given a text once, outside any block, and nothing else."""
    bound = Counter(name for line in lines for each in _BINDS.findall(line[:500]) for name in re.findall(r"\w+", each))
    given = (_ASSIGNS.fullmatch(line) for line in lines)
    return {each[1]: each[3] for each in given if each and bound[each[1]] == 1}


def _commands(lines: list[str], constants: Mapping[str, str]) -> list[str | None]:
    """One for each line, and one for the end of the cell."""
    first = next((row for row, line in enumerate(lines) if line.strip() and not line.startswith("#")), 0)
    head, before, body = "".join(lines[first : first + 1]).strip(), [None] * first, lines[first + 1 :]
    if _SHELL_CELL.match(head):
        return [*before, "( :", *body, ")"]
    if file := _FILE_CELL.match(head):
        return [*before, f"cat {'>>' if file[1] else '>'} {file[2]} <<'{_END_OF_FILE}'", *body, _END_OF_FILE]
    if head.startswith("%%") and not _PYTHON_CELL.match(head):
        return [None] * (len(lines) + 1)
    return _with_branches(lines, list(_python_cell(lines, constants)))


def _python_cell(lines: list[str], constants: Mapping[str, str]) -> Iterator[str | None]:
    continued = in_string = False
    closing = ""
    for line in map(str.strip, lines):
        if not continued and (runs := _RUNS_SHELL.fullmatch(line)):
            line = f"!{runs[3]}" if runs[1] else "!" + runs[3].replace("{", "{{").replace("}", "}}")
        escape = None if in_string or continued else _ESCAPE.match(line)
        if not (escape or continued):
            yield None if in_string or line.startswith("#") else _python_line(line, constants)
            in_string ^= not line.startswith("#") and bool((line.count('"""') + line.count("'''")) % 2)
            continue
        command = _expanded(line[escape.end() :] if escape else line, constants)
        # Each ! has a shell of its own.
        if escape and "!" in escape[0] and _OWN_SHELL.search(command):
            command, closing = f"( {command}", " )"
        continued = command.endswith("\\")
        if closing and not continued:
            command, closing = re.sub(r"\s+#.*", "", command) + closing, ""
        yield command


def _expanded(command: str, constants: Mapping[str, str]) -> str:
    command = re.sub(r"""["']?\{sys\.executable\}["']?""", "python", command)
    command = re.sub(r"\$(\w+)", lambda used: constants.get(used[1], used[0]), command)
    command = _PYTHON_VALUE.sub(lambda used: constants.get(used[1], _unknown(used[1])), command)
    return command.replace("{{", "{").replace("}}", "}")


def _unknown(expression: str) -> str:
    return f"$(value-of-{expression if expression.isidentifier() else 'python-code'})"


def _python_line(line: str, constants: Mapping[str, str]) -> str | None:
    if sets := _SETS_VARIABLE.fullmatch(line):
        return (
            f'export {sets[1]}="{_expanded(sets[2], constants)}"' if sets[1] else f"export {sets[3]}={_value(sets[4])}"
        )
    if changes := _CHANGES_FOLDER.fullmatch(line):
        return f"cd {_value(changes[1])}"
    return f"python -c {shlex.quote(line)}" if RUNS_PIP.search(line) else None


def _value(expression: str) -> str:
    return shlex.quote(literal[2]) if (literal := _LITERAL.fullmatch(expression)) else f'"{_unknown(expression)}"'


def _with_branches(lines: list[str], commands: list[str | None]) -> list[str | None]:
    """A Python `if` around commands becomes a condition that cannot be decided."""
    commands.append(None)
    opened: list[tuple[int, list[tuple[int, str]]]] = []
    for row, line in enumerate([*lines, "end"]):
        if not line.strip() or line.lstrip().startswith("#") or (row and lines[row - 1].endswith("\\")):
            continue
        depth, branch = len(line) - len(line.lstrip()), _BRANCH.fullmatch(line.strip())
        goes_on = bool(branch and branch[1] != "if")
        ends = ""
        while opened and (depth < opened[-1][0] or (depth == opened[-1][0] and not goes_on)):
            heads = opened.pop()[1]
            if any(re.search("install|create|export", each or "") for each in commands[heads[0][0] + 1 : row]):
                ends += "fi; "
                for at, word in heads:
                    commands[at] = (commands[at] or "") + _BRANCHES[word]
        if ends:
            commands[row] = ends + (commands[row] or "")
        if branch and branch[1] == "if":
            opened.append((depth, [(row, "if")]))
        elif branch and opened and opened[-1][0] == depth:
            opened[-1][1].append((row, branch[1]))
    return commands
