"""Whether a script is well formed."""

import shutil
import subprocess
from functools import lru_cache

from lockgen.model.errors import BadInput
from lockgen.plans.shell.parse import parse
from lockgen.plans.words import Text


def require_valid(script: Text) -> None:
    row = parse(script.content)[1]
    if row is not None and not _bash_accepts(script.content):
        place = script.place_of(min(row, script.content.rstrip("\n").count("\n")))
        raise BadInput("the script has a syntax error at or after this line", file=place.file, line=place.line)


@lru_cache(maxsize=64)
def _bash_accepts(script: str) -> bool:
    """tree-sitter rejects a few valid scripts, so bash has the last word. With -n it only parses."""
    bash = shutil.which("bash")
    if bash is None:
        return False
    command = [bash, "--norc", "--noprofile", "-O", "extglob", "-n"]
    try:
        done = subprocess.run(command, input=script.encode(errors="replace"), capture_output=True, env={}, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0
