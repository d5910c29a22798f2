"""The changes to a project that come before it is locked: `adopt`, `add` and `remove`."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.adoption.project import PYTHON_FILE, RECORD, TABLE, Adopted
from lockgen.adoption.stock_uv import require_permitted, run_uv, staged
from lockgen.formats.foreign.uv_lock import interpreter
from lockgen.formats.marked_toml import MarkedToml
from lockgen.formats.names import PYPROJECT_FILE, SPEC_FILE
from lockgen.formats.new_spec import seen_from
from lockgen.formats.spec_file import spec_target_table
from lockgen.formats.uv_settings import UvProject
from lockgen.formats.values import as_of_value
from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.markers import python_allows
from lockgen.model.spec import LocalRequirement, Wanted, name_in
from lockgen.model.target import Target
from lockgen.scan.machine import TargetHints, complete_target, local_python
from lockgen.session import Session


def adopted(session: Session, folder: Path, hints: TargetHints, as_of: datetime | None) -> tuple[Adopted, list[str]]:
    """With [tool.lockgen] and .python-version, neither written yet; and what was taken from this machine."""
    project = _adoptable(session, folder)
    file = MarkedToml(project.texts[PYPROJECT_FILE], folder / PYPROJECT_FILE, mark="")
    is_new, assumptions = file.get(TABLE) is None, list[str]()
    if is_new:
        target, assumptions = complete_target(
            hints.over(TargetHints(python=_python(project))), session.catalogue, to_install=True
        )
        table = spec_target_table(target)
        file.start_table(TABLE, "Yours to edit. `lockgen lock` writes the lines that are marked as managed.")
    else:
        given = {key for key, value in vars(hints).items() if value is not None}
        target = replace(project.settings.target, **{key: getattr(hints, key) for key in given})
        table = {key: item for key, item in spec_target_table(target).items() if key in given}
    if as_of:
        file.put((*TABLE, "as-of"), as_of_value(as_of))
    for key, item in table.items():
        if item is not None and item != file.get((*TABLE, "target", key)):
            file.put((*TABLE, "target", key), item)
    project = project.with_texts({PYPROJECT_FILE: file.text})
    return _with_python_file(project, project.settings.target), assumptions


def _adoptable(session: Session, folder: Path) -> Adopted:
    file = folder / PYPROJECT_FILE
    if not file.is_file():
        fix = "`uv init` starts one; `lockgen import` takes a requirements file or a script"
        raise BadInput(f"there is no {PYPROJECT_FILE} in {folder.absolute()}", fix=fix)
    if (folder / SPEC_FILE).exists():
        raise BadInput(f"{folder} has an {SPEC_FILE}, so it is lockgen's already", fix="move one of the two files")
    project = Adopted.at(session, folder)
    manifest = project.uv.manifest
    if not (manifest.project or project.uv.members):
        fix = "`lockgen check` reads its lock as it is, and `lockgen init NAME -e .` makes an environment for it"
        raise BadInput("it has no [project] table, so uv cannot lock it", fix=fix, file=file)
    if (root := UvProject.around(folder).folder) != folder:
        raise BadInput(f"it is a member of the workspace in {root}", fix=f"lockgen adopt {root}", file=file)
    return project


def _python(project: Adopted) -> Version | None:
    """The project's own, or the nearest to this machine's that it allows. None is this machine's."""
    if pinned := project.pinned_python:
        return pinned
    here, stated = local_python(), project.uv.manifest.requires_python
    nearest = sorted((Version(f"3.{minor}") for minor in range(8, 20)), key=lambda each: abs(each.minor - here.minor))
    found = next((each for each in nearest if python_allows(stated, Target(each))), here)
    return None if found.minor == here.minor else found


def _with_python_file(project: Adopted, target: Target) -> Adopted:
    """Left to itself, uv takes the newest Python that it finds, for which the locked torch may have no wheel."""
    stated = project.uv.manifest.requires_python
    try:
        SpecifierSet(stated or "")
    except InvalidSpecifier:
        raise BadInput(
            f"requires-python: {stated!r} is not a range of versions", file=project.uv.manifest.file
        ) from None
    if not python_allows(stated, target):
        message = f"the target's Python is {target.python}, and the project requires {stated}"
        raise BadInput(message, fix="choose another with --python", file=project.uv.manifest.file)
    pythons = {each.target.python_minor for each in project.settings.every_target.values()}
    others = (Target(Version(f"3.{target.python.minor + step}")) for step in (-1, 1))
    if PYTHON_FILE in project.texts or len(pythons) > 1 or not any(python_allows(stated, each) for each in others):
        return project
    return project.with_texts({PYTHON_FILE: f"{target.python_minor}\n"})


def with_added(project: Adopted, wanted: Sequence[Wanted], group: str | None, extra: str | None) -> Adopted:
    for each in (seen_from(project.folder, one) for one in wanted):
        if isinstance(each, LocalRequirement):
            # As a workspace member it would be written into, and change how the whole project is locked.
            flags = ["--no-workspace", *(["--editable"] if each.editable else [])]
            words = [*flags, "--", str(replace(each, editable=False))]
        else:
            if each.url:
                require_permitted(project.session, each.url.removeprefix("git+"))
            words = ["--", str(each)]
            # `uv add` would keep the old bounds of a requirement that is given without any.
            is_bare = isinstance(each, Requirement) and not (each.specifier or each.url or each.marker)
            if is_bare and (name := name_in(each)) and name in _listed(project, group, extra):
                project = with_removed(project, [name], group, extra)
        project = _edited(project, "add", [*_section(group, extra), *words])
    return project


def with_removed(project: Adopted, names: Sequence[str], group: str | None, extra: str | None) -> Adopted:
    """With neither a group nor an extra, from wherever the project has it."""
    manifest = project.uv.manifest
    sections = [
        (None, None),
        *((each, None) for each in manifest.groups()),
        *((None, each) for each in manifest.extras()),
    ]
    for name in map(canonicalize_name, names):
        among = [(group, extra)] if group or extra else sections
        if not (holding := [each for each in among if name in _listed(project, *each)]):
            fix = did_you_mean(name, {one for each in among for one in _listed(project, *each)})
            fix = fix or f"`lockgen why {name}` says what brings a package in"
            raise BadInput(f"the project does not ask for {name}", fix=fix, file=manifest.file)
        for section in holding[:1] if holding[0] == (None, None) else holding:
            project = _edited(project, "remove", [*_section(*section), "--", name])
    return project


def _listed(project: Adopted, group: str | None, extra: str | None) -> set[str]:
    manifest = project.uv.manifest
    tables = manifest.data.get("dependency-groups", {}) if group else manifest.project.get("optional-dependencies", {})
    lists = [each for key, each in tables.items() if canonicalize_name(key) == canonicalize_name(group or extra or "")]
    lists += [project.uv.own.get("dev-dependencies", ())] if group == "dev" else []
    lists += [] if group or extra else [manifest.project.get("dependencies", ())]
    return {manifest.parsed(text).name for texts in lists for text in texts if isinstance(text, str)}


def _section(group: str | None, extra: str | None) -> list[str]:
    return ["--dev"] if group == "dev" else [f"--group={group}"] if group else [f"--optional={extra}"] if extra else []


def _edited(project: Adopted, verb: str, words: Sequence[str]) -> Adopted:
    """uv knows where in a project each kind of requirement goes. It saves with plain line ends and no mark."""
    text, file = project.users_texts[PYPROJECT_FILE], project.folder / PYPROJECT_FILE
    stage = staged(project.with_texts({PYPROJECT_FILE: text}), *words)
    python = interpreter(project.session, project.settings.target)
    # `uv add` would write these into the project.
    unset = dict.fromkeys(("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"), "")
    run_uv(project, [verb, "--frozen", "--python", python, *words], stage, unset)
    changed = (stage / PYPROJECT_FILE).read_text(encoding="utf-8-sig").replace("\n", "\r\n" if "\r\n" in text else "\n")
    new = MarkedToml("\ufeff" * text.startswith("\ufeff") + changed, file)
    for key in ("build", "imports"):
        recorded = MarkedToml(project.texts[PYPROJECT_FILE], file).get((*RECORD, key)) or ()
        new.extend((*RECORD, key), [(each, "") for each in recorded])
    return project.with_texts({PYPROJECT_FILE: new.text})
