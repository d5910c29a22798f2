"""`adopt`, `lock`, `add` and `remove` in a project. uv works in a twin of it, and all files are replaced together."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from lockgen.adoption.checking import audit_uv_lock, is_checked
from lockgen.adoption.pins import Pins, SolvedSelection, marker_of
from lockgen.adoption.project import RECORD, UNREAD, Adopted, Combination
from lockgen.adoption.stock_uv import run_uv, staged
from lockgen.formats.consistency import once_each
from lockgen.formats.foreign.uv_lock import interpreter
from lockgen.formats.marked_toml import MarkedToml
from lockgen.formats.names import PYPROJECT_FILE, UV_LOCK_FILE
from lockgen.formats.transaction import replace_together
from lockgen.formats.uv_settings import still_locked
from lockgen.lockfiles.contents import LOCK_NAMES, normalised
from lockgen.model.build import Build
from lockgen.model.completion import UvConflict
from lockgen.model.errors import BadInput, Refusal, did_you_mean
from lockgen.model.lock import Inputs, Lock, Resolution
from lockgen.model.origin import Git, Local, Url
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.report import Report
from lockgen.model.spec import Spec, name_in
from lockgen.model.stack import Stack
from lockgen.model.target import DEFAULT_TARGET
from lockgen.model.urls import git_urls
from lockgen.report.summary import targets_as_json
from lockgen.solver.changes import changes_between
from lockgen.solver.locking.differences import not_shared
from lockgen.solver.locking.in_target import failing_in
from lockgen.solver.options import Options, Solution

_MOST_STEERING = 3


def lock_project(project: Adopted, options: Options, *, upgrade_all: bool = False, dry_run: bool = False) -> Report:
    """`project` may hold texts that are not written yet. `Report.data` has the changes and the files."""
    if problem := project.other_python:
        raise Refusal(problem)
    first, before = project.selections[0], project.versions(project.selections[0])
    known = {name for each in project.selections for name in project.versions(each)} if options.upgrade else set()
    for name in sorted(options.upgrade - known):
        raise BadInput(f"the lock has no {name} to upgrade", fix=did_you_mean(name, known))
    if is_checked(project, import_check=options.import_check) and not (
        upgrade_all or options.upgrade or options.build or options.no_build
    ):
        new, report = project, Report(stack=project.described(before))
    else:
        new, report = _relocked(project, options, upgrade_all)
    files = {name: text for name, text in new.texts.items() if text.encode() != project.read.get(name)}
    if files and not dry_run:
        replace_together(project.folder, files, project.read)
    changes = changes_between(_bare(before), _bare(new.versions(first))) if before or dry_run else []
    data: dict[str, object] = {
        "folder": str(project.folder),
        "changes": [each.as_json() for each in changes],
        "files": sorted(files),
    }
    if not new.settings.targets:
        lock = Lock(Inputs(), {DEFAULT_TARGET: Resolution(first.target, report.stack)})
    else:
        lock = new.as_lock()
    data["targets"] = targets_as_json(lock)
    return replace(report, problems=(*report.problems, *not_shared(lock)), data=data)


def _relocked(project: Adopted, options: Options, upgrade_all: bool) -> tuple[Adopted, Report]:
    session, uv = project.session, project.uv
    asked = options.build | (set() if upgrade_all else {*project.record.build} - options.upgrade)
    build = asked | {*normalised(uv.config.get("no-binary-package", ()))}
    options = replace(options, build=build, no_build=options.no_build or bool(uv.config.get("no-build")), for_lock=True)
    solved, problems, assumptions = _solve(project, options, upgrade_all)
    upgrades = ["--upgrade"] if upgrade_all else [f"--upgrade-package={name}" for name in sorted(options.upgrade)]
    with session.progress.task("Running uv lock"):
        try:
            pins = Pins(project, solved, sorted(asked), narrow=False)
            new = _steered(project.with_texts(pins.texts), solved, upgrades)
        except UvConflict:
            # The project also covers Pythons or platforms for which these versions will not do.
            pins = Pins(project, solved, sorted(asked), narrow=True)
            try:
                new = _steered(project.with_texts(pins.texts), solved, upgrades)
            except UvConflict as conflict:
                message = f"uv cannot lock the project for every Python and platform: {conflict.proof.explanation}"
                fix = "narrow requires-python, or list the platforms that matter in tool.uv.environments"
                raise Refusal(Problem.plain(Code.NO_SOLUTION, message, fix=fix)) from None
    if differing := sorted({name for each in solved for name in _differences(new, each)}):
        if errors := errors_in(audit_uv_lock(new, staged(new), import_check=options.import_check).problems):
            raise Refusal(*(replace(each, file=None, line=None) for each in errors), *pins.problems)
        assumptions.append(f"uv's own choice of {', '.join(differing)} stands; it was checked too.")
    problems += [*pins.problems, *uv.unfollowed(session, "uv does, and whatever it then locks is checked")]
    problems += _of_other_tools(project)
    if project.settings.conda:
        message = f"uv cannot install conda packages, so .venv goes without {', '.join(project.settings.conda)}"
        fix = "install them on the machine, or keep them in the spec that `lockgen init NAME -e .` starts"
        problems.append(Problem.plain(Code.NOT_PORTABLE, message, "warning", fix=fix))
    return _sealed(project, new, options.import_check), Report(
        tuple(problems), solved[0].resolution.stack, tuple(dict.fromkeys(assumptions))
    )


def _of_other_tools(project: Adopted) -> Iterator[Problem]:
    manifest = project.uv.manifest
    for tool, name in LOCK_NAMES.items():
        if tool != "uv" and ((project.folder / name).is_file() or manifest.tool == tool):
            message = f"uv reads neither [tool.{tool}] nor {name}, and what {tool} installs is not changed by this lock"
            fix = f"`lockgen check {name}` checks that one as it is"
            yield Problem.plain(Code.UNUSED_SETTINGS, message, "warning", fix=fix, file=str(manifest.file))


def _solve(
    project: Adopted, options: Options, upgrade_all: bool
) -> tuple[list[SolvedSelection], list[Problem], list[str]]:
    """Each choice of extras in turn, for all targets together."""
    from lockgen.adoption.targets import solve_together

    solved, notes, assumptions = list[SolvedSelection](), list[Problem](), list[str]()
    problems = {name: list[Problem]() for name in project.settings.every_target}
    for parts in (each.parts for each in project.selections if each.target_name == DEFAULT_TARGET):
        selections = {each.target_name: each for each in project.selections if each.parts == parts}
        earlier = {name: [one for one in solved if one.selection.target_name == name] for name in selections}
        asked = {name: _asked(project, each, options, upgrade_all, earlier[name]) for name, each in selections.items()}
        with _saying_what_to_leave_out(project, selections, asked):
            solutions, about_sharing = solve_together(project, asked)
            notes += (each for each in about_sharing if each not in notes)
            for name, selection in selections.items():
                with failing_in(name):
                    upgrade = solutions[name].stack if upgrade_all else options.upgrade
                    one, found = _finished(project, selection, asked[name][0], solutions[name], upgrade)
                solved.append(one)
                problems[name] += (each for each in found if each not in problems[name])
                assumptions += solutions[name].assumptions
    return solved, [*once_each(problems), *notes], assumptions


@contextmanager
def _saying_what_to_leave_out(
    project: Adopted, selections: Mapping[str, Combination], asked: Mapping[str, tuple[Spec, Options]]
) -> Iterator[None]:
    from lockgen.solver.locking.leaving_out import LeavingOut
    from lockgen.solver.solve import solve

    def attempt(name: str, spec: Spec) -> None:
        solution = solve(project.session, spec, replace(asked[name][1], explain=False))
        _finished(project, selections[name], spec, solution, ())

    try:
        yield
    except Refusal as error:
        specs = {name: spec for name, (spec, _) in asked.items()}
        leaving_out = LeavingOut(project.settings.every_target, specs, attempt, "tool.lockgen.targets")
        error.problems = leaving_out.advised(error)
        raise


def _asked(
    project: Adopted, selection: Combination, options: Options, upgrade_all: bool, earlier: Sequence[SolvedSelection]
) -> tuple[Spec, Options]:
    spec, locked = project.spec(selection), project.with_imports(project.versions(selection))
    # Only versions that any build will do for are shared between selections.
    shared = (Build(b.name, b.version) for one in earlier for b in one.resolution.stack.values() if not b.version.local)
    urls = git_urls(map(str, (*spec.all_requires, *spec.constraints, *spec.overrides)))
    known = {name: each.imports for name, each in locked.items() if each.imports and not isinstance(each.origin, Local)}
    # The project's code changes without a new version, so an upgrade of the provider reads it afresh.
    for row in () if upgrade_all else project.record.imports:
        if row.package in (project.uv.manifest.name, *project.uv.members) and row.provider not in options.upgrade:
            known[row.package] = (*known.get(row.package, ()), row.value())
    options = replace(
        options,
        previous=Stack([*shared, *(() if upgrade_all else locked.values())]),
        previous_urls=still_locked(urls, project.texts.get(UV_LOCK_FILE, "")),
        floors=locked if upgrade_all or options.upgrade else Stack(),
        imports=known,
        # The spec has the project's requirements already, and has them as `add` and `remove` have left them.
        declared={}
        if project.uv.manifest.has_dynamic_requirements
        else {".": (*filter(None, map(name_in, spec.requires)),)},
    )
    return spec, options


def _finished(
    project: Adopted, selection: Combination, spec: Spec, solution: Solution, upgrade: Collection[str]
) -> tuple[SolvedSelection, list[Problem]]:
    from lockgen.adoption.building import with_recipes

    resolution = Resolution(spec.target, solution.stack, solution.roots, solution.dependencies)
    resolution, about_recipes = with_recipes(project, spec, resolution, upgrade)
    problems = [*solution.problems, *about_recipes]
    if errors := errors_in(problems):
        raise Refusal(*errors)
    return SolvedSelection(selection, spec, resolution), problems


def _bare(stack: Stack) -> Stack:
    """Another mirror's URL for the same version is no change."""
    return Stack(Build(n, b.version, b.artifact if isinstance(b.origin, Git) else None) for n, b in stack.items())


def _steered(project: Adopted, solved: Sequence[SolvedSelection], upgrades: list[str]) -> Adopted:
    """Where uv takes another version than the solver, it is given that one for this run, which leaves no pin."""
    stage, python = staged(project), interpreter(project.session, project.settings.target)

    def lock(words: Sequence[str]) -> Adopted:
        run_uv(project, ["lock", "--python", python, *words], stage)
        return project.with_texts({UV_LOCK_FILE: (stage / UV_LOCK_FILE).read_bytes().decode()})

    project, wishes = lock(upgrades), set[str]()
    for _ in range(_MOST_STEERING):
        if (more := wishes | {*_wishes(project, solved)}) == wishes:
            break
        wishes = more
        with suppress(UvConflict):
            project = lock([f"--upgrade-package={each}" for each in sorted(wishes)])
    return project


def _wishes(project: Adopted, solved: Sequence[SolvedSelection]) -> Iterator[str]:
    for one in solved:
        stack, marker = one.resolution.stack, marker_of(one.spec.target)
        alike = [each.resolution.stack for each in solved if marker_of(each.spec.target) == marker]
        for name in _differences(project, one) & stack.keys():
            is_agreed = all(each[name].version == stack[name].version for each in alike if name in each)
            if is_agreed and not isinstance(stack[name].origin, Url | Git):
                yield f"{name}=={stack[name].version} ; {marker}"


def _differences(project: Adopted, solved: SolvedSelection) -> set[str]:
    entries = project.locked(solved.selection.parts, solved.spec.target).entries
    stack, left_out = solved.resolution.stack, project.settings.every_target[solved.selection.target_name].without

    def agrees(name: str) -> bool:
        if name not in stack or name not in entries:
            return name in left_out or (name in stack and isinstance(stack[name].origin, Local))
        build, entry = stack[name], entries[name]
        if isinstance(build.origin, Local | Git):
            return True
        # An index may list a wheel for the target that lockgen passes over, which no-binary-package then settles.
        is_wheel = bool(build.artifact and build.artifact.is_wheel)
        same_file = entry.artifact is not None and (entry.artifact.is_wheel or not is_wheel)
        return same_file and entry.version in (build.version, _labelled(build))

    return {canonicalize_name(name) for name in (*entries, *stack) if not agrees(name)}


def _labelled(build: Build) -> Version:
    return (
        parse_wheel_filename(build.filename or "")[1] if build.artifact and build.artifact.is_wheel else build.version
    )


def _sealed(old: Adopted, new: Adopted, import_check: bool) -> Adopted:
    """Files that would say the same stay as they are, wherever lockgen's lines have come to lie in them."""
    file = MarkedToml(new.texts[PYPROJECT_FILE], new.folder / PYPROJECT_FILE)
    file.put((*RECORD, "seal"), new.seal + UNREAD * (not import_check))
    texts = {**new.texts, PYPROJECT_FILE: file.text}
    for name, text in old.texts.items():
        is_same = (
            text.split() == texts[name].split()
            if name == UV_LOCK_FILE
            else sorted(text.split("\n")) == sorted(texts[name].split("\n"))
        )
        if is_same and (
            name == UV_LOCK_FILE
            or name not in old.users_texts
            or _data(old, name, text) == _data(old, name, texts[name])
        ):
            texts[name] = text
    return new.with_texts(texts)


def _data(project: Adopted, name: str, text: str) -> object:
    return MarkedToml(text, project.folder / name).get(())
