"""What the code in a plan's repository needs of the packages that were locked for it."""

from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from lockgen.model.build import Artifact, Build
from lockgen.model.errors import BadInput, Refusal, Undecided
from lockgen.model.imports import NeededName
from lockgen.model.lock import Resolution
from lockgen.model.origin import Local
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import Spec
from lockgen.model.versions import outside_of
from lockgen.plans.importing.dates import late_enough
from lockgen.plans.importing.draft import SpecDraft, SpecEntry, some_of
from lockgen.plans.importing.history import last_commit
from lockgen.plans.importing.listings import has_ready
from lockgen.plans.importing.local_projects import projects_in
from lockgen.plans.importing.own_imports import OwnImport
from lockgen.plans.importing.settling import Settled, Settler
from lockgen.plans.plan import Plan
from lockgen.plans.workspace import repository_root
from lockgen.projects.project import UNKNOWN_VERSION
from lockgen.scan.imports.sources import files_of
from lockgen.scan.imports.stack import ImportCheck
from lockgen.session import Session

_REPOSITORY = "the repository"
"""No distribution has this name."""


def code_folder(plan: Plan) -> Path | None:
    folder = plan.cwd if plan.options.cwd else repository_root(plan.cwd) or plan.cwd
    return None if folder in (Path.home(), *Path.home().parents) else folder


def for_own_code(settler: Settler, settled: Settled, code: Path, imports: list[OwnImport]) -> Settled:
    """A need that the plan's pins rule out is only a warning, since the file that has it may be dead."""
    try:
        return _with_bounds(settler, _with_forgotten(settler, settled, code, imports), code)
    except Undecided as error:
        report = replace(settled.report, problems=(*error.problems, *settled.report.problems), undecided=True)
        return replace(settled, report=report)


def _with_forgotten(settler: Settler, settled: Settled, code: Path, imports: list[OwnImport]) -> Settled:
    assert settled.lock
    session, spec = settler.session, settled.draft.spec
    missing = _not_provided(session, spec, settled.lock.pick(), imports)
    anything = SpecifierSet()
    certain = [each for each in missing if each.provider and has_ready(session, each.provider, anything, spec.target)]
    for group in [certain, *([each] for each in certain if certain[1:])]:
        draft, added = settled.draft, [each for each in group if each in missing]
        for each in added:
            why = f"{each.file}:{each.line} imports {each.module}, which the plan does not install."
            draft = _meeting(draft, Requirement(each.distribution), why)
            draft = draft.noting(f"{why} The spec adds {each.provider}.", each.provider)
        if added and (again := _relocked(settler, draft)):
            settled, missing = again, [each for each in missing if each not in added]
    return replace(settled, draft=_naming(settled.draft, missing, code))


def _not_provided(session: Session, spec: Spec, locked: Resolution, imports: list[OwnImport]) -> list[OwnImport]:
    names = {*locked.stack, *(package.name for package in locked.conda)}
    names |= {session.catalogue.plans.by_conda_name.get(package.name, "") for package in locked.conda}
    if not (unnamed := [each for each in imports if each.distribution not in names]):
        return []
    with ImportCheck(session, spec.target, spec.as_of, spec.folder).history() as (reader, _):
        code = [reader.release(name, files_of(session, build, spec.folder)) for name, build in locked.stack.items()]
        reader.open(code)
    modules = {module for release in code for module in release.modules}
    # Where the files cannot be read, or a build adds to them, a name has to do.
    unread = [release.name.replace("-", "") for release in code if not (release.files and release.files.built)]
    squeezed = ((each, each.module.replace("_", "").lower()) for each in unnamed if each.module not in modules)
    return [each for each, word in squeezed if not any(word in name or name in word for name in unread)]


def _naming(draft: SpecDraft, missing: list[OwnImport], code: Path) -> SpecDraft:
    if not missing:
        return draft
    inside = {project.metadata.name: folder for folder, project in projects_in(code, draft.spec.target)}
    message = "The code imports modules that nothing here installs: "
    message += some_of([f"{each.module} ({each.file}:{each.line})" for each in missing]) + "."
    known = [str(inside.get(each.distribution, each.provider or "")) for each in missing]
    fix = f"if you run those files, add their packages with `lockgen add {draft.spec.folder} ...`"
    fix += f", such as {some_of(list(filter(None, known)))}" if any(known) else ""
    return replace(draft, notes=(*draft.notes, Problem.plain(Code.MISSING_NAME, message, "warning", fix=fix)))


def _with_bounds(settler: Settler, settled: Settled, code: Path) -> Settled:
    spec, tried = settled.draft.spec, set[str]()
    if settled.draft.date_is_free and spec.as_of:
        # The code may be newer than its plan.
        spec = replace(spec, as_of=max(spec.as_of, last_commit(code) or spec.as_of))
    while settled.lock:
        needs = _unmet_needs(settler.session, spec, settled.lock.pick(), code)
        if not (untried := [(importer, need) for importer, need in needs if need.dotted not in tried]):
            break
        importer, need = untried[0]
        tried.add(need.dotted)
        bound = f"{need.provider}{need.provided_by}"
        why = f"{need.file}:{need.line} imports {need.dotted}, which needs {bound}."
        draft = _meeting(settled.draft, Requirement(bound), why)
        if need.provider in settled.report.stack:
            draft = draft.noting(f"{why} The spec says so.", need.provider, code=Code.HELD_BACK)
        else:
            added = f"The code uses {need.file}, which imports {need.dotted}. The spec adds {bound}."
            draft = draft.noting(added, need.provider)
        settled = _relocked(settler, draft) or _ruled_out(settler, settled, importer, need, why)
    return settled


def _ruled_out(settler: Settler, settled: Settled, importer: str, need: NeededName, why: str) -> Settled:
    """Where the file is a package's, another release of that package may do without the name."""
    draft, fix = settled.draft, None
    if importer != _REPOSITORY and (others := outside_of([need.needed_by])):
        reason = f"since the code uses its {need.file}, which imports {need.dotted}"
        moving = draft.asking(importer, str(others), reason)
        if not any(entry.named for entry in draft.of(importer)):
            moving = _meeting(draft, Requirement(f"{importer}{others}"), why)
            moving = moving.noting(f"The spec asks for {importer}{others}, {reason}.", importer)
        if moved := _relocked(replace(settler, dry_run=settler.dry_run or not settler.relax), moving):
            if settler.relax:
                return moved
            old, new = (each.report.stack[importer].version for each in (settled, moved))
            fix = (
                f"delete {draft.spec.folder} and import again with --relax, which moves {importer} from {old} to {new}"
            )
    used = "" if importer == _REPOSITORY else " The code uses it."
    message = f"{why} The plan's other requirements rule that out, so that file will fail.{used}"
    warning = Problem.plain(Code.MISSING_NAME, message, "warning", need.provider, fix=fix)
    return replace(settled, draft=replace(draft, notes=(*draft.notes, warning)))


def _relocked(settler: Settler, draft: SpecDraft) -> Settled | None:
    try:
        return settler.lock(late_enough(settler.session, draft))
    except (Refusal, BadInput):
        return None


def _unmet_needs(session: Session, spec: Spec, locked: Resolution, folder: Path) -> list[tuple[str, NeededName]]:
    """With their importers: those that another release of a locked package would meet, and its used modules' needs."""
    stack = locked.stack.with_builds(Build(_REPOSITORY, UNKNOWN_VERSION, Artifact(Local(str(folder)))))
    check = ImportCheck(session, spec.target, spec.as_of, spec.folder, is_whole=False)
    read = check.read(stack, [_REPOSITORY], {**locked.dependencies, _REPOSITORY: tuple(locked.stack)})
    needs = ((name, need) for name, build in read.items() for need in build.imports if need not in stack[name].imports)
    return [
        (name, need)
        for name, need in needs
        if need.has_range
        and (need.use == "import" if need.provider in locked.stack else name != _REPOSITORY and need.use != "lazy")
    ]


def _meeting(draft: SpecDraft, bound: Requirement, why: str) -> SpecDraft:
    """With the bound in the spec, where it outlasts this lock and the user can see why it is there."""
    for entry in draft.of(bound.name):
        if entry.named and entry.role != "inner":
            narrowed = Requirement(str(entry.named))
            narrowed.specifier &= bound.specifier
            role = "requires" if entry.role == "constraints" else entry.role
            met = replace(entry, wanted=narrowed, notes=(*entry.notes, why), role=role)
            return draft.with_entries(met if each is entry else each for each in draft.entries)
    return draft.with_entries((*draft.entries, SpecEntry(bound, (why,))))
