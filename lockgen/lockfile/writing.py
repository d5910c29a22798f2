"""Write lockgen.lock and the files that follow from it."""

from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.lockfile.lock_format import parse_lock, render_lock
from lockgen.lockfile.names import LOCK_FILE, SPEC_FILE
from lockgen.lockfile.transaction import replace_together
from lockgen.model.finding import Finding
from lockgen.model.lock import Lock

if TYPE_CHECKING:
    from lockgen.sources.session import Session


def write_locks(session: "Session", folder: Path, lock: Lock, spec_text: str | None = None) -> list[Finding]:
    """All files or none. Returns warnings about what a stock tool cannot do with them."""
    text = render_lock(lock)
    parse_lock(text, folder / LOCK_FILE)
    replace_together(folder, {**({} if spec_text is None else {SPEC_FILE: spec_text}), LOCK_FILE: text})
    return []
