"""What [tool.lockgen] says about checking the project's uv.lock, so that `check` agrees with `lock --check`."""

from dataclasses import replace
from pathlib import Path

from lockgen.formats.names import PYPROJECT_FILE
from lockgen.formats.spec_file import spec_in
from lockgen.plans.plan import PlanOptions
from lockgen.rules.allow import Allow
from lockgen.runtime.files import read_text
from lockgen.scan.machine import TargetHints
from lockgen.session import Session
from lockgen.tables.document import Document


def with_own_table(session: Session, folder: Path, options: PlanOptions) -> tuple[PlanOptions, Allow, list[str]]:
    """Also gives [allow], and what was assumed. Flags that describe another machine replace the whole target."""
    file, given = folder / PYPROJECT_FILE, options.hints
    document = Document(read_text(file), file).within("tool", "lockgen")
    document.data.pop("locked", None)
    with document.at():
        spec = spec_in(document, folder, session.catalogue)
    if given.platform or given.base or given.gpus is not None:
        return options, spec.allow, []
    own = spec.target
    hints = given.over(TargetHints(own.python, own.glibc, own.driver, own.gpus, platform=own.platform))
    return replace(options, hints=hints), spec.allow, ["The target is that of [tool.lockgen], where no flag is given."]
