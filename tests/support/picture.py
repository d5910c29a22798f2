"""Draws the README's picture from what `lockgen check` really prints."""

import io
import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.text import Text

from tests.support.cli import LOCKGEN

ROOT = Path(__file__).parents[2]
PICTURE = ROOT / "docs" / "rejection.svg"
ARGUMENTS = "check setup.sh --python 3.11 --as-of 2025-02-20 -q"


def on_a_terminal(*args, cwd=None, **variables):
    """What lockgen shows on a terminal of 80 columns."""
    leader, follower = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80", "NO_COLOR": "", "GITHUB_ACTIONS": ""} | variables
    shown = b""
    with subprocess.Popen([*LOCKGEN, *args], stdout=follower, stderr=follower, env=environment, cwd=cwd):
        os.close(follower)
        with open(leader, "rb", buffering=0) as screen, suppress(OSError):
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode().replace("\r\n", "\n")


def draw():
    console = Console(record=True, width=80, file=io.StringIO())
    shown = on_a_terminal(*ARGUMENTS.split(), cwd=ROOT / "docs" / "examples")
    console.print(Text.from_ansi(f"$ lockgen {ARGUMENTS}\n{shown.rstrip()}"))
    # Without rich's web fonts, so that showing the picture contacts nobody.
    head, _, rest = CONSOLE_SVG_FORMAT.partition("@font-face")
    return console.export_svg(title="", code_format=head + rest[rest.index(".{unique_id}-matrix") :], unique_id="t")


if __name__ == "__main__":
    PICTURE.write_text(draw())
