"""Cut docstrings, comments and function bodies from source, keeping line numbers. What is left parses much faster."""

import re

TRICKS = re.compile(
    r"globals\(\)|vars\(\)|locals\(\)|global |\.modules\b|sys\.path\b|meta_path|addsitedir|__path__|exec\(|_convert_\("
)
"""Signs that code makes names or modules at run time."""

_TEXT = re.compile(
    r'''"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'''
    r"""'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''|'[^'\\\n]*(?:\\.[^'\\\n]*)*'|#[^\n]*""",
    re.DOTALL,
)
_FUNCTION = re.compile(
    r"(\n([ \t]*)(?:async )?def (\w+)(?:[^\n]*[^\n: ] *\n(?=\2[ \t)\]]))*?[^\n]*\)(?: *->[^\n]*)?: *)"
    r"((?:\n(?:\2[ \t][^\n]*|[ \t]*(?=\n)))+)"
)


def skim(source: str) -> str:
    return _FUNCTION.sub(_without_body, "\n" + _TEXT.sub(_without_text, source))[1:]


def _without_text(match: re.Match[str]) -> str:
    text = match[0]
    if text[0] == "#":
        return ""
    # Deep indentation keeps the lines of a long string inside the function that holds it.
    return '"""' + f"\n{' ' * 40}" * text.count("\n") + '"""' if "\n" in text else text


def _without_body(match: re.Match[str]) -> str:
    header, indent, name, body = match.groups()
    if (name == "__getattr__" and not indent) or TRICKS.search(body):
        return match[0]
    return header + "0" + "\n" * body.count("\n")
