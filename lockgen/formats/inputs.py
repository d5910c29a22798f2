"""A spec in the canonical form that its lock records."""

from collections.abc import Collection

from lockgen.formats.names import SPEC_FILE
from lockgen.formats.spec_file import variables_table
from lockgen.formats.values import canonical, parse_requirement
from lockgen.model.errors import BadInput, Undecided
from lockgen.model.lock import Inputs
from lockgen.model.spec import BuildSettings, LocalRequirement, Spec
from lockgen.model.urls import public_text
from lockgen.runtime.files import sha256_of

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "requirements*.txt", "requirements/*.txt")


def inputs_of(spec: Spec, skipped_paths: Collection[str] = ()) -> Inputs:
    paths = sorted({wanted.path for wanted in spec.requires if isinstance(wanted, LocalRequirement)})
    return Inputs(
        requires=tuple(sorted(set(map(canonical, spec.requires)))),
        conda=tuple(sorted(set(spec.conda))),
        build={name: _canonical_settings(settings) for name, settings in sorted(spec.build.items())},
        as_of=spec.as_of,
        projects={path: _project_facts(spec, path) for path in paths if path not in skipped_paths},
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
