"""The projects inside a repository, and packages that only their makers' repositories have."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from lockgen.model.errors import BadInput, Undecided
from lockgen.model.markers import requirements_with
from lockgen.model.spec import LocalRequirement
from lockgen.model.target import Target
from lockgen.plans.importing.draft import SpecDraft, SpecEntry
from lockgen.plans.importing.finding import PROJECT_FILES
from lockgen.projects.project import Project, read_project
from lockgen.session import Session

_DEEPEST = 4


def projects_in(root: Path, target: Target) -> Iterator[tuple[Path, Project]]:
    for folder, folders, files in os.walk(root):
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        is_deep = len(Path(folder).relative_to(root).parts) >= _DEEPEST
        folders[:] = [] if is_environment or is_deep else sorted(name for name in folders if name[0] != ".")
        if not is_environment and {*files} & {*PROJECT_FILES}:
            with suppress(BadInput, Undecided):
                yield Path(folder), read_project(Path(folder), target)


def from_their_sources(session: Session, draft: SpecDraft, root: Path | None) -> SpecDraft:
    """A dump gives only the name and version of what was built from a folder or a repository, as conda does."""
    has_dump = root and any(entry.dumped for entry in draft.entries)
    found = projects_in(root, draft.spec.target) if root and has_dump else ()
    local = {project.metadata.name: (folder, project) for folder, project in found}
    entries, noted = [], draft
    for entry in draft.entries:
        wanted, name = entry.wanted, entry.name or ""
        folder, project = local.get(name, (None, None))
        if entry.dumped and folder and project and entry.pin in (None, project.metadata.version):
            wanted = LocalRequirement(os.path.relpath(folder), editable=not project.compiles_extension)
        elif entry.named and (entry.dumped or entry.from_conda):
            wanted = _at_its_makers(session, entry) or wanted
        if wanted != entry.wanted:
            noted = noted.noting(f"The spec asks for {wanted}, the source of the plan's {entry.wanted}.", name)
            entry = SpecEntry(wanted, (*entry.notes, f"Was {entry.wanted}."), place=entry.place)
        entries.append(entry)
    return noted.with_entries(entries)


def with_the_one_meant(session: Session, draft: SpecDraft, name: str) -> SpecDraft:
    """For a name that the index has given to another project: it may be the module's or conda's name for this one."""
    other = session.catalogue.plans.by_conda_name.get(name) or session.catalogue.provider_of(name)
    for entry in draft.of(name):
        if entry.named and (wanted := Requirement(other) if other else _at_its_makers(session, entry)):
            meant = SpecEntry(wanted, (*entry.notes, f"Was {entry.wanted}, which is another project."))
            rest = [each for each in draft.entries if each is not entry]
            draft = draft.with_entries(rest if other and draft.of(other) else [*rest, meant])
            draft = draft.noting(f"The spec asks for {wanted} in place of {entry.wanted}, another project.", name)
    return draft


def with_inner_requirements(draft: SpecDraft) -> SpecDraft:
    """What the local projects declare, since their pins count as the plan's."""
    inner: list[SpecEntry] = []
    for wanted in (entry.wanted for entry in draft.entries):
        if isinstance(wanted, LocalRequirement) and os.path.isdir(wanted.path):
            with suppress(BadInput, Undecided):
                metadata = read_project(Path(wanted.path), draft.spec.target).metadata
                declared = requirements_with(metadata, draft.spec.target, wanted.extras)
                inner += (SpecEntry(each, role="inner") for each in declared if not each.url)
    return replace(draft, entries=(*draft.entries, *inner))


def _at_its_makers(session: Session, entry: SpecEntry) -> Requirement | None:
    row = session.catalogue.plans.project(entry.name or "")
    if not (url := row.source_url):
        return None
    if "{version}" in url and not entry.pin:
        url = f"{url.rpartition('@')[0]}@{row.default_reference}"
    return Requirement(f"{entry.name} @ {url.format(version=entry.pin and entry.pin.public)}")
