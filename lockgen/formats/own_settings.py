"""A new spec takes over the uv settings of the local projects that it installs, and its first lock their versions."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from lockgen.formats.names import PYPROJECT_FILE, UV_LOCK_FILE
from lockgen.formats.safe import normal_path
from lockgen.formats.uv_settings import UvProject, starting_stack, still_locked
from lockgen.formats.values import canonical, public_wanted
from lockgen.lockfiles.contents import Parts
from lockgen.lockfiles.manifest import Manifest
from lockgen.lockfiles.reading import LARGEST_LOCK
from lockgen.model.errors import BadInput, Undecided
from lockgen.model.markers import requirements_with
from lockgen.model.problem import Problem
from lockgen.model.report import Report
from lockgen.model.spec import LocalRequirement, Spec, name_in
from lockgen.model.stack import Stack
from lockgen.model.urls import git_urls
from lockgen.projects.project import read_project
from lockgen.runtime.files import read_text
from lockgen.session import Session


def with_uv_settings(session: Session, spec: Spec, *also: Path) -> tuple[Spec, Report]:
    """Of each project in `requires`, and of the folders `also`. The report says what was taken, and what was not."""
    problems, said = list[Problem](), list[str]()
    for project, wanted, parts in _projects(spec, also):
        before, spec = spec, _joined(session, spec, project, wanted, parts)
        keys = ("requires", "constraints", "overrides", "indexes", "as_of")
        if taken := [key.replace("_", "-") for key in keys if getattr(before, key) != getattr(spec, key)]:
            said.append(
                f"The uv settings of {os.path.relpath(project.config_file)} hold here too: see {', '.join(taken)}."
            )
        problems += project.unfollowed(session, "the spec goes without it", builds=True)
    return spec, Report(tuple(dict.fromkeys(problems)), assumptions=tuple(said))


def uv_versions(session: Session, spec: Spec, *also: Path) -> tuple[Stack, frozenset[str], list[str]]:
    """What the projects' uv.lock files hold, the git URLs that they have commits for, and what to say of that."""
    stack, urls, said = Stack(), frozenset[str](), []
    for project, _, parts in _projects(spec, also):
        if (file := project.folder / UV_LOCK_FILE).is_file():
            try:
                contents = project.locked(session, parts, spec.target, text := read_text(file, limit=LARGEST_LOCK))
            except (BadInput, Undecided) as error:
                said.append(f"The versions in {os.path.relpath(file)} were not used: {error}.")
                continue
            stack = starting_stack(session, contents, spec.target).with_builds(*stack.values())
            urls |= still_locked(git_urls(map(str, (*spec.all_requires, *spec.constraints, *spec.overrides))), text)
            said.append(f"The versions in {os.path.relpath(file)} stay wherever they can (lock --upgrade).")
    return stack, urls, list(dict.fromkeys(said))


def _projects(spec: Spec, also: tuple[Path, ...]) -> Iterator[tuple[UvProject, LocalRequirement | None, Parts]]:
    local = [each for each in spec.all_requires if isinstance(each, LocalRequirement)]
    places = [(Path(os.path.normpath(spec.folder.resolve() / each.path)), each) for each in local]
    for folder, wanted in (*places, *((each.resolve(), None) for each in also)):
        if (file := folder / PYPROJECT_FILE).is_file() and (own := Manifest(read_text(file), file, folder)).project:
            project = UvProject.around(folder)
            extras = tuple(each for each in (wanted.extras if wanted else ()) if each in own.extras())
            members = (own.name,) if own.name in project.members and own.name else ()
            yield project, wanted, Parts(extras, default_groups=False, members=members)


def _joined(session: Session, spec: Spec, project: UvProject, own: LocalRequirement | None, parts: Parts) -> Spec:
    """What the spec says already stands."""

    def moved(path: str) -> str:
        return normal_path(os.path.relpath((project.folder / path).resolve(), spec.folder.resolve()))

    def merged(old: tuple[Requirement, ...], new: list[Requirement]) -> tuple[Requirement, ...]:
        public = (each for each in map(public_wanted, new) if isinstance(each, Requirement))
        return tuple({canonical(each): each for each in (*old, *public)}.values())

    request, (constraints, overrides) = project.request(parts, spec.target), project.limits(spec.target)
    stated = {*map(name_in, spec.all_requires)}
    constraints += [
        each for each in request.wanted if isinstance(each, Requirement) and each.url and each.name not in stated
    ]
    paths = [each for each in request.wanted if isinstance(each, LocalRequirement)]
    paths += _members_needed(project, spec, spec.folder.resolve() / own.path, own.extras) if own else ()
    have = {each.path for each in spec.all_requires if isinstance(each, LocalRequirement)}
    added = {moved(each.path): replace(each, path=moved(each.path)) for each in paths if moved(each.path) not in have}
    indexes = [
        replace(each, url=moved(each.url)) if "://" not in each.url else each
        for each in project.indexes(session, request.bound)
    ]
    taken = {word for each in spec.indexes for word in (each.name, each.url, *each.packages)}
    return replace(
        spec,
        requires=(*spec.requires, *added.values()),
        constraints=merged(spec.constraints, constraints),
        overrides=merged(spec.overrides, overrides),
        indexes=(*spec.indexes, *(each for each in indexes if not taken & {each.name, each.url, *each.packages})),
        as_of=min(filter(None, (spec.as_of, project.as_of)), default=None),
    )


def _members_needed(project: UvProject, spec: Spec, folder: Path, extras: tuple[str, ...]) -> list[LocalRequirement]:
    """No index has them."""
    members = {name: each.folder for name, each in project.members.items() if each.folder}
    members |= {project.manifest.name: project.folder.absolute()} if project.manifest.name and members else {}
    waiting = [(folder, extras)]
    for place, chosen in waiting if members else ():
        with suppress(Undecided):
            for need in requirements_with(read_project(place, spec.target).metadata, spec.target, chosen):
                if need.name in members and (found := (members[need.name], (*sorted(need.extras),))) not in waiting:
                    waiting.append(found)
    return [LocalRequirement(project.path_to(place), chosen, editable=True) for place, chosen in waiting[1:]]
