"""Moving the repository's date forward for what needs it, and nothing else along with it."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from lockgen.model.build import Build
from lockgen.model.completion import UvConflict, UvRequest
from lockgen.model.errors import Undecided
from lockgen.model.stack import Stack
from lockgen.plans.importing.draft import SpecDraft
from lockgen.plans.importing.history import end_of_day
from lockgen.plans.importing.listings import is_ready, matching, read_ahead
from lockgen.session import Session


def late_enough(session: Session, draft: SpecDraft) -> SpecDraft:
    """With a date on which the Python and each requirement existed."""
    spec = draft.spec
    if not (draft.date_is_free and spec.as_of):
        return draft
    names = list(dict.fromkeys(entry.named.name for entry in draft.entries if entry.named))
    read_ahead(session, names)
    days = {
        f"{name}{draft.versions(name)}": _first_day(session, draft, name)
        for name in names
        if not draft.may_be_elsewhere(name)
    }
    if (python := session.catalogue.plans.python(spec.target.python)) and python.released > spec.as_of:
        days[f"Python {python.version}, with wheels for it,"] = python.usual
    later = {what: day for what, day in days.items() if day and day > spec.as_of}
    if not later:
        return draft
    last = max(later, key=later.__getitem__)
    return moved_to(session, draft, later[last], f"{last} came later")


def moved_to(session: Session, draft: SpecDraft, day: datetime | None, why: str) -> SpecDraft:
    before = draft.spec.as_of
    if not (draft.date_is_free and before) or (day and day <= before):
        return draft
    day = day and end_of_day(day)
    moved = replace(draft, spec=replace(draft.spec, as_of=day), preferred=draft.preferred or of_its_day(session, draft))
    change = f"moves from {before:%Y-%m-%d} to {day:%Y-%m-%d}" if day else f"{before:%Y-%m-%d} is dropped"
    return moved.noting(f"The as-of date {change}, since {why}. Other packages keep their versions where they can.")


def of_its_day(session: Session, draft: SpecDraft) -> Stack:
    """What an installer would have taken on the draft's date, whatever the GPU."""
    spec, newest = draft.spec, {}
    for name in dict.fromkeys(entry.named.name for entry in draft.entries if entry.named):
        listed = matching(session, name, draft.versions(name), spec.target)
        known = (each for each in listed if not (spec.as_of and (each.file.uploaded or spec.as_of) > spec.as_of))
        if release := next(known, None):
            newest[name] = release.version
    wanted = [Requirement(f"{name}{draft.versions(name)}") for name in newest]
    request = UvRequest(wanted, spec.target, spec.as_of, files=False, skip_unreadable=True)
    with suppress(UvConflict, Undecided):
        newest = {name: each.version for name, each in session.completer.complete(request).packages.items()}
    return Stack(Build(name, version) for name, version in newest.items())


def usable(session: Session, draft: SpecDraft) -> Stack:
    """Those of the preferred versions that need no compiler on the draft's Python."""
    read_ahead(session, draft.preferred)
    return Stack(
        build
        for build in draft.preferred.values()
        for release in matching(session, build.name, SpecifierSet(f"=={build.version}"), draft.spec.target)
        if is_ready(session, release)
    )


def _first_day(session: Session, draft: SpecDraft, name: str) -> datetime | None:
    listed = matching(session, name, draft.versions(name), draft.spec.target)
    is_pin = len(listed) == 1
    days = (each.file.uploaded if is_pin else (each.sdist or each.file).uploaded for each in listed)
    return min(filter(None, days), default=None)
