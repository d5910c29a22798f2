"""A draft as an env.toml."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from lockgen.formats.names import LOCK_FILE, SPEC_FILE, new_environment
from lockgen.formats.new_spec import seen_from
from lockgen.formats.spec_file import render_spec
from lockgen.formats.transaction import Snapshot, replace_together, snapshot
from lockgen.model.urls import redact
from lockgen.plans.importing.draft import SpecDraft

_SEAL = b"# Until it is edited or locked, `lockgen import` may replace this file: "


@dataclass
class SpecWriter:
    plan: Path
    folder: Path
    snapshot: Snapshot
    """The spec and the lock as this command last saw them. It writes over nothing else."""

    @classmethod
    def opening(cls, plan: Path, name: str) -> "SpecWriter":
        """Refuses where there is a spec, unless an import that failed has left it."""
        folder = new_environment(name, may_replace=_is_left_by_import)
        seen = snapshot(folder, SPEC_FILE, LOCK_FILE)
        return cls(plan, folder, seen if _is_left_by_import(folder) else {**seen, SPEC_FILE: None})

    def note_locked(self, text: str) -> None:
        self.snapshot = {**snapshot(self.folder, LOCK_FILE), SPEC_FILE: text.encode()}

    def save_unlocked(self, draft: SpecDraft) -> None:
        content = _sealed(self.text(draft).encode())
        replace_together(self.folder, {SPEC_FILE: content.decode()}, read=self.snapshot)
        self.snapshot = {**self.snapshot, SPEC_FILE: content}

    def text(self, draft: SpecDraft) -> str:
        spec, entries = draft.spec, [entry for entry in draft.entries if entry.role != "inner"]
        seen = [(entry, seen_from(self.folder, entry.wanted)) for entry in entries]
        comments = {str(wanted): redact("\n".join(entry.notes)) for entry, wanted in seen if entry.notes}
        comments["target"] = "The oldest machine that it must run on."
        if draft.date_is_free:
            comments["as-of"] = "The repository's own time. Without this line, `lock --upgrade` takes today's releases."
        if spec.target.driver is None and not spec.target.cpu_only:
            comments["driver"] = 'driver = "550"'
        if spec.target.gpus is None:
            comments["gpus"] = 'gpus = ["A100", "H100"]    # [] means no GPU'
        named = [(entry.role, wanted) for entry, wanted in seen if isinstance(wanted, Requirement)]
        spec = replace(
            spec,
            requires=tuple(wanted for entry, wanted in seen if entry.role == "requires"),
            constraints=tuple(wanted for role, wanted in named if role == "constraints" and wanted.specifier),
            overrides=tuple(dict.fromkeys(wanted for role, wanted in named if role == "overrides")),
        )
        header = [f"Imported from {self.plan}. The order no longer matters: all of it is solved together."]
        footer = ["Left out:", *(f"  {step}" for step in draft.left_out)] if draft.left_out else []
        return render_spec(spec, header, comments, footer)


def _sealed(content: bytes) -> bytes:
    return content + _SEAL + hashlib.sha256(content).hexdigest()[:16].encode() + b"\n"


def _is_left_by_import(folder: Path) -> bool:
    file = folder / SPEC_FILE
    if file.is_symlink() or not file.is_file() or (folder / LOCK_FILE).exists():
        return False
    content = file.read_bytes()
    return content == _sealed(content.rpartition(_SEAL)[0])
