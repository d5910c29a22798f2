"""A spec in the canonical form that its lock records, and whether the two still agree."""

import re
from collections.abc import Collection, Iterable, Iterator

from packaging.utils import canonicalize_name

from lockgen.formats.consistency import drift, in_target, inconsistencies, with_relock_fix
from lockgen.formats.lock_tables import inputs_table, target_table
from lockgen.formats.names import LOCK_FILE, SPEC_FILE
from lockgen.formats.safe import normal_path
from lockgen.formats.spec_file import variables_table
from lockgen.formats.toml_text import value
from lockgen.formats.values import canonical, parse_requirement
from lockgen.model.accelerator import arch_name
from lockgen.model.errors import BadInput, Undecided
from lockgen.model.lock import Inputs, Lock
from lockgen.model.origin import Local
from lockgen.model.problem import Problem
from lockgen.model.spec import BuildSettings, LocalRequirement, NamedTarget, Spec
from lockgen.model.urls import public_text
from lockgen.runtime.files import sha256_of

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "requirements*.txt", "requirements/*.txt")


def staleness(spec: Spec, lock: Lock, without: Collection[str] = ()) -> list[Problem]:
    """Every reason not to install this lock for this spec: the spec or a local project changed, or the lock did.

    A local project among the packages in `without` is not read, and need not be there.
    """
    origins = [build.origin for name, build in lock.pick().stack.items() if name in without]
    skipped = {normal_path(origin.path) for origin in origins if isinstance(origin, Local)}
    changes = with_relock_fix(_spec_changes(spec, lock, skipped), spec.folder, SPEC_FILE)
    return changes + inconsistencies(lock, spec.folder)


def _spec_changes(spec: Spec, lock: Lock, skipped_paths: set[str]) -> Iterator[Problem]:
    now, then = inputs_table(inputs_of(spec, skipped_paths)), inputs_table(lock.inputs)
    labels = {"requires": "", "conda": "conda's ", "constraints": "the constraint ", "overrides": "the override "}
    for key, label in labels.items():
        for name, change in _changes(now.get(key, ()), then.get(key, ()), label):
            yield drift(f"{SPEC_FILE} {change}", name)
    if now.get("conda-channels") != then.get("conda-channels"):
        yield drift(f"the conda channels of {SPEC_FILE} have changed since locking")
    if now.get("indexes") != then.get("indexes"):
        yield drift(f"the [indexes] of {SPEC_FILE} have changed since locking")
    for key in ("groups", "allow"):
        for name in _differing(now.get(key, {}), then.get(key, {})):
            yield drift(f"{name} under [{key}] in {SPEC_FILE} has changed since locking")
    for name in _differing(now.get("build", {}), then.get("build", {})):
        yield drift(f"[build.{name}] in {SPEC_FILE} has changed since locking", name)
    for path in _differing(now.get("projects", {}), then.get("projects", {})):
        if path in now.get("projects", {}) and path in then.get("projects", {}):
            for name, change in _changes(now["projects"][path], then["projects"][path]):
                yield drift(f"the local project {path} {change}", name, file=str(spec.folder / path))
    yield from _setting_changes({"as-of": now.get("as-of")}, {"as-of": then.get("as-of")})
    for name, named in spec.every_target.items():
        if resolution := lock.resolutions.get(name):
            wanted, locked = (
                _target_facts(named),
                _target_facts(NamedTarget(resolution.target, frozenset(resolution.without))),
            )
            yield from (in_target(name, problem) for problem in _setting_changes(wanted, locked))
        else:
            yield drift(f"{SPEC_FILE} now has the target {name}, which is not in {LOCK_FILE}")
    for name in sorted(lock.resolutions.keys() - spec.every_target.keys()):
        yield drift(f"{SPEC_FILE} no longer has the target {name}, which {LOCK_FILE} was made for")


def _setting_changes(wanted: dict[str, object], locked: dict[str, object]) -> Iterator[Problem]:
    for key in _differing(wanted, locked):
        has, had = (
            f"no {key}" if side.get(key) is None else f"{key} = {value(side[key])}" for side in (wanted, locked)
        )
        yield drift(f"{SPEC_FILE} has {has}, but {LOCK_FILE} was made for {had}")


def _target_facts(named: NamedTarget) -> dict[str, object]:
    """Two names of one GPU architecture are the same target."""
    target = named.target
    archs = None if target.gpus is None else list(map(arch_name, sorted({gpu.arch for gpu in target.gpus})))
    return {**target_table(target), "gpus": archs, "without": sorted(named.without) or None}


def _differing(now: dict[str, object], then: dict[str, object]) -> list[str]:
    return sorted(key for key in now.keys() | then.keys() if now.get(key) != then.get(key))


def _changes(now: Iterable[str], then: Iterable[str], label: str = "") -> Iterator[tuple[str | None, str]]:
    added, dropped = sorted(set(now) - set(then)), sorted(set(then) - set(now))
    for new in added:
        name = _package_of(new)
        old = next((text for text in dropped if _subject(text) == _subject(new)), None)
        if old is None:
            yield name, f"now has {label}{new}, which is not in {LOCK_FILE}"
        else:
            dropped.remove(old)
            yield name, f"now has {label}{new}, but {LOCK_FILE} was made for {old}"
    for old in dropped:
        yield _package_of(old), f"no longer has {label}{old}, which {LOCK_FILE} was made for"


def _subject(text: str) -> str:
    return re.split(r"[\[<>=!~;@:]|(?<!^-e) ", text)[0]


def _package_of(text: str) -> str | None:
    match = re.match(r"(?:to build: |project: )?([A-Za-z0-9][\w.-]*)(?:$|[\[<>=!~]| (?!build: |of ))", text)
    return canonicalize_name(match[1]) if match else None


def inputs_of(spec: Spec, skipped_paths: Collection[str] = ()) -> Inputs:
    paths = sorted({wanted.path for wanted in spec.all_requires if isinstance(wanted, LocalRequirement)})
    return Inputs(
        requires=tuple(sorted(set(map(canonical, spec.requires)))),
        conda=tuple(sorted(set(spec.conda))),
        conda_channels=spec.conda_channels,
        build={name: _canonical_settings(settings) for name, settings in sorted(spec.build.items())},
        as_of=spec.as_of,
        projects={path: _project_facts(spec, path) for path in paths if path not in skipped_paths},
        constraints=tuple(sorted(set(map(canonical, spec.constraints)))),
        overrides=tuple(sorted(set(map(canonical, spec.overrides)))),
        groups={name: tuple(sorted(set(map(canonical, group)))) for name, group in sorted(spec.groups.items())},
        allow={name: tuple(sorted(set(codes))) for name, codes in sorted(spec.allow.items())},
        indexes=spec.indexes,
    )


def _canonical_settings(settings: BuildSettings) -> BuildSettings:
    requires = sorted(canonical(parse_requirement(text)) for text in settings.requires)
    return BuildSettings(tuple(sorted(set(settings.disable))), variables_table(settings.env), tuple(requires))


def _project_facts(spec: Spec, path: str) -> tuple[str, ...]:
    """What locking took from a local project. A change of its code is no change of these."""
    from lockgen.projects.project import read_project

    place = spec.folder / path
    if place.is_file():
        return (f"sha256: {sha256_of(place)}",)
    if not place.is_dir():
        fix = "a path in a spec starts from the spec's own folder"
        raise BadInput(f"requires: {path} does not exist", fix=fix, file=spec.folder / SPEC_FILE)
    try:
        project = read_project(place, spec.target)
    except Undecided:
        files = sorted(file for pattern in _PROJECT_FILES for file in place.glob(pattern) if file.is_file())
        return tuple(sorted(f"sha256 of {file.relative_to(place)}: {sha256_of(file)}" for file in files))
    metadata = project.metadata
    facts = {canonical(parse_requirement(text)) for text in metadata.requires}
    facts |= {f"to build: {public_text(text)}" for text in project.build_requires}
    facts.add(f"project: {metadata.name} {metadata.version}")
    if metadata.requires_python:
        facts.add(f"python: {metadata.requires_python}")
    return tuple(sorted(facts))
