"""The uv settings and the uv.lock of the projects that a plan installs."""

import os
from dataclasses import replace
from pathlib import Path

from lockgen.formats.names import PYPROJECT_FILE, UV_LOCK_FILE
from lockgen.formats.new_spec import seen_from
from lockgen.formats.own_settings import uv_versions, with_uv_settings
from lockgen.model.spec import LocalRequirement, name_in
from lockgen.plans.importing.draft import SpecDraft, SpecEntry
from lockgen.session import Session

_NOTES = ("From the project's uv settings.",)


def with_uv_projects(session: Session, draft: SpecDraft, plan: Path) -> SpecDraft:
    """A project that is imported by its own files counts even if it is no package, and so is not installed."""
    folder = draft.spec.folder
    also = [plan.parent] if plan.name in (PYPROJECT_FILE, UV_LOCK_FILE) else []
    asked = tuple(seen_from(folder, each.wanted) for each in draft.entries if each.role == "requires")
    spec, taken = with_uv_settings(session, replace(draft.spec, requires=asked), *also)
    locked = uv_versions(session, spec, *also)[0]
    paths = (each for each in spec.requires[len(asked) :] if isinstance(each, LocalRequirement))
    entries = [SpecEntry(replace(each, path=os.path.relpath(folder.resolve() / each.path)), _NOTES) for each in paths]
    # An entry that is a constraint cannot hold a URL.
    entries += (SpecEntry(each, _NOTES, role="overrides" if each.url else "constraints") for each in spec.constraints)
    entries += (SpecEntry(each, _NOTES, role="overrides") for each in spec.overrides)
    have = {(each.role, str(each.wanted)) for each in draft.entries}
    overridden = {*map(name_in, spec.overrides)}
    kept = (each for each in draft.entries if each.role != "inner" or each.name not in overridden)
    return replace(
        draft,
        spec=replace(draft.spec, indexes=spec.indexes, as_of=spec.as_of),
        entries=(*kept, *(each for each in entries if (each.role, str(each.wanted)) not in have)),
        notes=(*draft.notes, *taken.problems),
        date_is_free=draft.date_is_free and spec.as_of == draft.spec.as_of,
        preferred=draft.preferred.with_builds(*locked.values()),
    )
