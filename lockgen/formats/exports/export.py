"""What every export is given, and what it gives."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from lockgen.formats import toml_text
from lockgen.formats.foreign.packages import short_hash
from lockgen.formats.safe import normal_path
from lockgen.model.errors import Refusal
from lockgen.model.lock import Inputs, Resolution
from lockgen.model.problem import Code, Problem
from lockgen.report.findings import render
from lockgen.runtime.files import head_of, read_text
from lockgen.session import Session

_MARK = "Exported by lockgen"
_MARK_LINE = re.compile(rf"^(# {_MARK}.*?)( Seal: \w+)?$", re.MULTILINE)


Export = tuple[str, list[Problem]]
"""The text, and what the format cannot hold."""


@dataclass(frozen=True)
class Request:
    session: Session
    folder: Path
    inputs: Inputs
    resolution: Resolution
    destination: Path
    """The folder in which the export will lie."""
    target_flags: tuple[str, ...] = ()

    def path_to(self, path: str) -> str:
        return normal_path(os.path.relpath((self.folder / path).resolve(), self.destination.resolve()))

    def header(self, usage: str, problems: list[Problem]) -> str:
        """The warnings go into the file too, since it will be read without them."""
        target = self.resolution.target
        lines = [f"{_MARK}, for Python {target.python} on {target.platform}.", f"  {usage}"]
        for finding in map(render, problems):
            lines += [f"{finding.message}.", *([f"  {finding.fix}"] if finding.fix else [])]
        return "".join(map(toml_text.comment, lines))


def sealed(text: str) -> str:
    """With a hash of the rest of the text, which shows a later edit."""
    seal = short_hash(_MARK_LINE.sub(r"\1", text, count=1))
    return _MARK_LINE.sub(rf"\1 Seal: {seal}", text, count=1)


def require_replaceable(file: Path) -> None:
    """Exports of the first release have no seal, and scripts count on replacing them."""
    mark = _MARK_LINE.search((head := head_of(file)).removeprefix("\ufeff"))
    if head and (not mark or (mark[2] and sealed(text := read_text(file)) != text)):
        reason = "was edited after it was exported" if mark else "exists and lockgen did not export it"
        fix = "name another file, or pass --force to replace it"
        raise Refusal(Problem.plain(Code.PREFIX_TAKEN, f"{file} {reason}, so it is left alone", fix=fix))
