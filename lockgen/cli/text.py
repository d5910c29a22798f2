"""Making anyone's text safe to print."""

import re

from lockgen.model.urls import redact

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """No credentials, and no control characters for the terminal to obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], redact(text))
