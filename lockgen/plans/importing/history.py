"""When a plan was last changed, by its repository's history."""

import os
import subprocess
from collections.abc import Sequence
from datetime import datetime, time, timezone
from pathlib import Path

_SECONDS = 30
# The repository is a stranger's, and its settings may name programs or a server to fetch from.
_PLAIN_LOG = ("--no-show-signature", "--no-textconv", "--no-ext-diff", "--no-patch", "--no-follow", "--format=%ct")
_VARIABLES = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_LITERAL_PATHSPECS": "1"}
_INSTALL_LINE = "(pip|conda|mamba|setup.py).* (install|create|develop)"


def end_of_day(moment: datetime) -> datetime:
    return datetime.combine(moment.astimezone(timezone.utc).date(), time.max, timezone.utc)


def last_commit(path: Path, *, installs_only: bool = False) -> datetime | None:
    """None where git has no history of it. `installs_only` skips the commits that change no install command."""
    folder, name = (path, ".") if path.is_dir() else (path.parent, path.name)
    stamp = _log(folder, [*([f"-G{_INSTALL_LINE}"] if installs_only else []), "--", name])
    return end_of_day(datetime.fromtimestamp(int(stamp), timezone.utc)) if stamp.isdigit() else None


def _log(folder: Path, arguments: Sequence[str]) -> str:
    variables = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")} | _VARIABLES
    command = ["git", "-c", "core.fsmonitor=false", "log", "-1", *_PLAIN_LOG, *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace").strip()
