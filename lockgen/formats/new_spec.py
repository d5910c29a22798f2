"""Start a spec."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from lockgen.catalogue.catalogue import Catalogue
from lockgen.formats.names import SPEC_FILE, new_environment
from lockgen.formats.own_settings import with_uv_settings
from lockgen.formats.safe import normal_path
from lockgen.formats.spec_file import parse_spec, render_spec
from lockgen.formats.transaction import replace_together
from lockgen.formats.values import parse_wanted, public_wanted
from lockgen.model.errors import BadInput
from lockgen.model.report import Report
from lockgen.model.spec import LocalRequirement, Spec, Wanted
from lockgen.scan.amd import parse_amd_tools
from lockgen.scan.machine import TargetHints, complete_target, parse_nvidia_smi
from lockgen.session import Session

_CSV_DRIVER = re.compile(r"(?:^|, )\d{3}\.\d+(?:\.\d+)?(?:, |$)")
_LABEL = re.compile(r"^[\w.-]+: ")


def described_machine(text: str, file: str, catalogue: Catalogue) -> TargetHints:
    """From the saved output of nvidia-smi, or of one of ROCm's tools."""
    if amd := parse_amd_tools(re.sub(r"(?m)^ *\d+: ", "", text), catalogue):
        return TargetHints(gpus=amd)
    lines = list(filter(None, map(_plain_line, text.splitlines())))
    # Each row is read alone first: one that went unread would leave a GPU out of the target.
    rows = dict.fromkeys(line for line in lines if _CSV_DRIVER.search(line))
    for part in (*rows, "\n".join(lines)):
        try:
            nvidia = parse_nvidia_smi(part, catalogue)
        except BadInput as error:
            detail = (part[:100],) if part in rows else ()
            error.problems = tuple(replace(problem, file=file, detail=detail) for problem in error.problems)
            raise
    return nvidia


def _plain_line(line: str) -> str:
    """Without colours, a spreadsheet's quotes and separators, and the label that `srun -l` or pdsh puts first."""
    line = re.sub(r'\x1b\[[\d;]*m|"', "", line)
    line = " ".join(line.split()) if re.search(r"\||\s:\s", line) else re.sub(r"[;\t]", ",", line.strip())
    return _LABEL.sub("", ", ".join(" ".join(cell.split()) for cell in line.split(",")))


def start_spec(
    session: Session, name: str, requirements: Sequence[str], hints: TargetHints, as_of: datetime | None
) -> tuple[Path, Report]:
    """The file that was written, and what was taken from this machine and from local projects."""
    folder = new_environment(name)
    target, assumptions = complete_target(hints, session.catalogue, to_install=True)
    spec = Spec(target, tuple(seen_from(folder, parse_wanted(text)) for text in requirements), as_of, folder=folder)
    spec, taken = with_uv_settings(session, spec)
    comments = {
        "requires": 'PEP 508 requirements, git URLs, "./path" and "-e ./path" (from this folder).',
        "target": "The oldest machine that it must run on.",
    }
    if target.driver is None and not target.is_amd and not target.cpu_only:
        comments["driver"] = 'driver = "550"'
    if target.gpus is None:
        comments["gpus"] = 'gpus = ["A100", "H100"]    # [] means no GPU'
    text = render_spec(spec, comments=comments)
    parse_spec(text, folder, session.catalogue)
    replace_together(folder, {SPEC_FILE: text}, read={SPEC_FILE: None})
    return folder / SPEC_FILE, replace(taken, assumptions=(*assumptions, *taken.assumptions))


def seen_from(folder: Path, wanted: Wanted) -> Wanted:
    """What was typed in the working folder, as a spec in `folder` must have it: no URL holds a secret."""
    if not isinstance(wanted, LocalRequirement):
        return public_wanted(wanted)
    if not os.path.exists(wanted.path):
        raise BadInput(f"{wanted.path} does not exist")
    return replace(wanted, path=normal_path(os.path.relpath(Path(wanted.path).resolve(), folder.resolve())))
