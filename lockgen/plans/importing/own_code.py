"""What the code in a plan's repository needs of the packages that were locked for it."""

from pathlib import Path

from packaging.requirements import Requirement

from lockgen.model.build import Artifact, Build
from lockgen.model.imports import NeededName
from lockgen.model.lock import Resolution
from lockgen.model.origin import Local
from lockgen.model.spec import Spec
from lockgen.plans.importing.entries import SpecEntry
from lockgen.plans.plan import Plan
from lockgen.plans.workspace import repository_root
from lockgen.projects.project import UNKNOWN_VERSION
from lockgen.scan.imports.stack import ImportCheck
from lockgen.session import Session

_REPOSITORY = "the repository"
"""No distribution has this name."""


def code_folder(plan: Plan) -> Path | None:
    folder = plan.cwd if plan.options.cwd else repository_root(plan.cwd) or plan.cwd
    return None if folder in (Path.home(), *Path.home().parents) else folder


def unmet_needs(session: Session, spec: Spec, locked: Resolution, folder: Path) -> list[NeededName]:
    """Those that another release of a locked package would meet."""
    stack = locked.stack.with_builds(Build(_REPOSITORY, UNKNOWN_VERSION, Artifact(Local(str(folder)))))
    check = ImportCheck(session, spec.target, spec.as_of, spec.folder, is_whole=False)
    read = check.read(stack, [_REPOSITORY], {**locked.dependencies, _REPOSITORY: tuple(locked.stack)})
    needs = (need for name, build in read.items() for need in build.imports if need not in stack[name].imports)
    return [need for need in needs if need.use == "import" and need.has_range and need.provider in locked.stack]


def meeting(entries: list[SpecEntry], need: NeededName) -> list[SpecEntry]:
    """With the bound in the spec, where it outlasts this lock and the user can see why it is there."""
    bound = Requirement(f"{need.provider}{need.provided_by}")
    for entry in entries:
        if isinstance(entry.wanted, Requirement) and entry.wanted.name == bound.name and not entry.wanted.url:
            narrowed = Requirement(str(entry.wanted))
            narrowed.specifier &= bound.specifier
            return [SpecEntry(narrowed, [*entry.notes, reason(need)]) if each is entry else each for each in entries]
    return [*entries, SpecEntry(bound, [reason(need)])]


def reason(need: NeededName) -> str:
    return f"{need.file}:{need.line} imports {need.dotted}, which needs {need.provider}{need.provided_by}."
