"""Cut docstrings, comments and function bodies from source, keeping line numbers. What is left parses much faster."""

import re

TRICKS = ("globals()", "sys.modules", "sys.path", "meta_path", "addsitedir", "__path__")
"""Signs that a function makes names or modules at run time, for which its body is kept."""
MODULE_GETATTR = re.compile(r"__getattr__(?!\(\s*(?:self|cls)\b)")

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
    tricks = [trick for trick in TRICKS if trick in source]

    def without_body(match: re.Match[str]) -> str:
        header, _, name, body = match.groups()
        if (name == "__getattr__" and MODULE_GETATTR.search(header)) or (tricks and any(t in body for t in tricks)):
            return match[0]
        return header + "0" + "\n" * body.count("\n")

    return _FUNCTION.sub(without_body, "\n" + _TEXT.sub(_without_text, source))[1:]


def _without_text(match: re.Match[str]) -> str:
    text = match[0]
    if text[0] == "#":
        return ""
    # Deep indentation keeps the lines of a long string inside the function that holds it.
    return '"""' + f"\n{' ' * 40}" * text.count("\n") + '"""' if "\n" in text else text
