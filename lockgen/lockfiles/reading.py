"""A lock file of any tool, for one target."""

import re
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from lockgen import __version__
from lockgen.lockfiles import kept
from lockgen.lockfiles.builds import LockedStack, locked_stack
from lockgen.lockfiles.contents import LockContents, Parts, ProjectTool, require_sound, tool_of, well_formed
from lockgen.lockfiles.manifest import Manifest
from lockgen.model.errors import BadInput
from lockgen.model.target import Target
from lockgen.runtime.files import read_text
from lockgen.session import Session

LARGEST_LOCK = 32 * 2**20


@dataclass(frozen=True)
class LockFile:
    tool: ProjectTool
    file: Path
    """As findings name it."""
    text: str
    manifest: Manifest | None = None

    @classmethod
    def at(cls, path: Path) -> "LockFile":
        """With the manifest that lies beside it."""
        if (tool := tool_of(path)) is None:
            raise BadInput(f"{path.name} is not a lock file that lockgen reads", file=path)
        text = read_text(path, limit=LARGEST_LOCK)
        names = {"pixi": ["pixi.toml", "pyproject.toml"], "conda-lock": [], "pylock": []}.get(tool, ["pyproject.toml"])
        beside = next((file for name in names if (file := path.with_name(name)).is_file()), None)
        manifest = Manifest(read_text(beside), beside, path.parent.absolute()) if beside else None
        return cls(tool, path, text, manifest if manifest and manifest.is_project else None)

    @property
    def requires_python(self) -> str | None:
        """At a glance, since what else it holds depends on the Python."""
        found = re.search(r"""(?m)^requires-python *= *["']([^"']+)""", self.text.partition("\n[[")[0])
        return found[1] if found else None

    def contents(self, session: Session, target: Target, parts: Parts) -> LockContents:
        """Asks nothing of the network. Raises BadInput."""
        if parts.environment and self.tool != "pixi":
            raise BadInput(f"{self.file.name} has no environments", fix="use --extra or --group", file=self.file)
        if (parts.extras or parts.groups) and self.tool == "pixi":
            raise BadInput(f"{self.file.name} has no extras or groups", fix="use --environment", file=self.file)
        texts = (self.text, self.manifest.text if self.manifest else "")
        key = f"{__version__} {self.file.name} {[sha256(each.encode()).hexdigest() for each in texts]} {target} {parts}"

        def read() -> LockContents:
            if row := session.store(kept.STORE).get(key):
                return kept.from_json(row)
            with well_formed(self.file, "lock it again"):
                contents = self._read(session, target, parts)
                require_sound(contents)
            session.store(kept.STORE).put(key, kept.to_json(contents))
            return contents

        return session.once(f"lock {key}", read)

    def _read(self, session: Session, target: Target, parts: Parts) -> LockContents:
        text, file, manifest = self.text, self.file, self.manifest
        match self.tool:
            case "uv":
                from lockgen.lockfiles.uv_lock import read_uv_lock

                return read_uv_lock(text, file, target, parts, manifest.default_groups("uv") if manifest else ["dev"])
            case "poetry" | "pdm":
                from lockgen.lockfiles.flat_locks import read_pdm_lock, read_poetry_lock

                return (read_pdm_lock if self.tool == "pdm" else read_poetry_lock)(text, file, target, parts, manifest)
            case "pylock":
                from lockgen.lockfiles.pylock import read_pylock

                return read_pylock(text, file, target, parts)
            case "pixi":
                from lockgen.lockfiles.conda_locks import read_pixi_lock

                return read_pixi_lock(text, file, target, parts, session.scratch)
            case "conda-lock":
                from lockgen.lockfiles.conda_locks import read_conda_lock

                return read_conda_lock(text, file, target, parts)


def read_locked_stack(session: Session, path: Path, target: Target, parts: Parts | None = None) -> LockedStack:
    """What the lock at `path` installs on the target. For versions alone, `LockFile.contents` needs no network."""
    contents = LockFile.at(path).contents(session, target, parts or Parts())
    return locked_stack(session, contents, replace(target, python=contents.python or target.python), path.parent)
