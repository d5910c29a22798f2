"""What every export is given, and what it gives."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from lockgen.formats import toml_text
from lockgen.formats.safe import normal_path
from lockgen.model.lock import Inputs, Resolution
from lockgen.model.problem import Problem
from lockgen.report.findings import render
from lockgen.session import Session

MARK = "Exported by lockgen"


@dataclass(frozen=True)
class Export:
    text: str
    problems: list[Problem] = field(default_factory=list)
    """What the format cannot hold."""


@dataclass(frozen=True)
class Request:
    session: Session
    folder: Path
    inputs: Inputs
    resolution: Resolution
    destination: Path
    """The folder in which the export will lie."""

    def path_to(self, path: str) -> str:
        return normal_path(os.path.relpath((self.folder / path).resolve(), self.destination.resolve()))

    def header(self, usage: str, problems: list[Problem]) -> str:
        """The warnings go into the file too, since it will be read without them."""
        target = self.resolution.target
        lines = [f"{MARK}, for Python {target.python} on {target.platform}.", f"  {usage}"]
        for finding in map(render, problems):
            lines += [f"{finding.message}.", *([f"  {finding.fix}"] if finding.fix else [])]
        return "".join(map(toml_text.comment, lines))
