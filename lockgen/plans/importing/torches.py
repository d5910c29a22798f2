"""The build of torch that a plan means, and the nearest one that runs on the target."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.catalogue.labels import minor_of, read_label
from lockgen.catalogue.rows import TorchRow
from lockgen.model.build import TORCH, Build
from lockgen.model.errors import Unreachable
from lockgen.model.origin import PYTORCH_INDEX_URL, Conda, pytorch_index
from lockgen.model.problem import errors_in
from lockgen.model.target import Target
from lockgen.model.urls import redact
from lockgen.plans.importing.dates import moved_to, of_its_day
from lockgen.plans.importing.draft import SpecDraft, SpecEntry, without_label
from lockgen.plans.importing.listings import declared_by, has_ready
from lockgen.plans.replay.indexes import links_torch
from lockgen.rules.audit import audit_build
from lockgen.session import Session

FIRST_CONDA_NVCC = Version("12")
_PYTHONS = [Version(f"3.{minor}") for minor in range(7, 20)]


def as_the_plan_means(session: Session, draft: SpecDraft, meant: Build | None) -> SpecDraft:
    """Before 1.13 the default index has CUDA 10 builds, which are not what a plan with CUDA 11 installs."""
    target = draft.spec.target
    if not (meant and meant.torch) or target.cpu_only or target.base or _label(draft):
        return draft
    version, cuda = Version(meant.version.public), meant.torch.cuda
    is_newer = cuda.major > 10 if cuda else isinstance(meant.origin, Conda)
    if not is_newer or version not in draft.versions(TORCH) or (target.gpus and _runs(session, version, target)):
        return draft
    offered = session.catalogue.plans.old_variants(version)
    label = next((each for each in reversed(offered) if cuda and (read_label(each).cuda or cuda) <= cuda), None)
    if not (label := label or next(iter(offered if cuda else offered[-1:]), None)):
        return draft
    why = "since the default index has that release for CUDA 10 only, and the plan's build is for CUDA 11"
    return _with_torch(draft).asking(TORCH, f"=={version}+{label}", why)


def planned_torch(session: Session, draft: SpecDraft) -> Version | None:
    """Without its label."""
    if pin := next((entry.pin for entry in draft.of(TORCH) if entry.pin), None):
        return Version(pin.public)
    if torch := of_its_day(session, draft).torch:
        return torch.version
    rows = _rows(session, draft.spec.target) if draft.of(TORCH) else []
    return next((row.version for row in reversed(rows) if row.version in draft.versions(TORCH)), None)


def fitting(
    session: Session, draft: SpecDraft, old: Version, *, relax: bool, compiles: bool = False, onward: bool = False
) -> SpecDraft | None:
    """With the nearest torch that runs on the target; None if there is none. Without `relax`, no pin moves.

    With `compiles` it must be one that conda-forge has an nvcc for, and with `onward` of a later minor.
    """
    target, label = draft.spec.target, _label(draft)
    if not (compiles or onward) and _has_python(session, old, target):
        if _runs(session, Version(f"{old}+{label}") if label else old, target) and _is_reachable(session, label):
            return draft
        for other in session.catalogue.plans.old_variants(old) if relax else ():
            if _runs(session, Version(f"{old}+{other}"), target) and _is_reachable(session, other):
                unlabelled = _without_labels(_with_torch(draft), "which is for another CUDA")
                return unlabelled.asking(TORCH, f"=={old}+{other}", "which does not run on the target")
    for row in _nearest_first(session, draft, old, onward):
        if not _runs(session, row.version, target) or (compiles and row.cuda and row.cuda < FIRST_CONDA_NVCC):
            continue
        if not (relax or _is_free_for(session, draft, row.version)):
            continue
        may_move = draft.python_is_free and relax
        pythons = sorted(_PYTHONS, key=lambda each: abs(each.minor - target.python.minor)) if may_move else []
        usable = (each for each in (target.python, *pythons) if _has_python(session, row.version, target, each))
        if python := next(usable, None):
            why = _fault(session, draft, old, compiles, onward)
            moved = _moved(session, draft, old, row, why)
            return moved if python == target.python else moved.on_python(python, f"for torch {row.version}")
    return None


def follows_torch(session: Session, draft: SpecDraft, entry: SpecEntry) -> bool:
    """Each of its releases is for one torch."""
    if not entry.name or entry.name == TORCH:
        return False
    if links_torch(session.catalogue, entry.name):
        return True
    needs = declared_by(session, entry.named, entry.pin, draft.spec.target) if entry.named and entry.pin else []
    return any(each.name == TORCH and "==" in str(each.specifier) for each in needs)


def is_for_one_torch(url: str) -> bool:
    return bool(re.search(r"torch[-_]?\d|(?<![a-z])cu\d{2,3}", url))


def without_pages(draft: SpecDraft, urls: Collection[str], what: str) -> SpecDraft:
    kept = tuple(each for each in draft.spec.indexes if each.url not in urls)
    return replace(draft, spec=replace(draft.spec, indexes=kept)).leaving_out([redact(url) for url in urls], what)


def _moved(session: Session, draft: SpecDraft, old: Version, row: TorchRow, why: str) -> SpecDraft:
    new, is_same_minor = row.version, minor_of(row.version) == minor_of(old)
    if new != old:
        draft = moved_to(session, draft, _end_of_its_time(session, row), f"torch moves to {new}")
    pages = [each.url for each in draft.spec.indexes if is_for_one_torch(each.url)]
    draft = without_pages(draft, pages, "pages of wheels for the plan's torch")
    followers = [entry for entry in draft.entries if follows_torch(session, draft, entry)]
    draft = _with_torch(draft).asking(TORCH, f"=={new}", why)
    for entry in followers:
        if not (name := entry.name) or not (entry.named or str(entry.wanted).partition("#")[0].endswith(".whl")):
            continue
        if companion := next((version for each, version in row.companions.items() if each == name), None):
            versions = f"=={companion}"
        elif is_same_minor and entry.named:
            versions = without_label(entry.named.specifier)
        else:
            versions = _onward_from(entry.pin) if entry.pin and new > old else ""
        draft = draft.asking(name, versions, f"to go with torch {new}")
    linked = [name for name in draft.preferred if name == TORCH or links_torch(session.catalogue, name)]
    draft = replace(draft, preferred=draft.preferred.without(*linked, *(each.name or "" for each in followers)))
    return _without_labels(draft, "which is for another build of torch")


def _onward_from(version: Version) -> str:
    return f">={version.public}" + (f",<{version.major + 1}" if version.major else "")


def _fault(session: Session, draft: SpecDraft, old: Version, compiles: bool, onward: bool) -> str:
    target, label = draft.spec.target, _label(draft)
    if compiles:
        return f"since conda-forge has no nvcc for the CUDA of torch {old}"
    if onward:
        return f"since nothing could be locked with torch {old}"
    if not _has_python(session, old, target):
        return f"since the index has no torch {old} for Python {target.python_minor}"
    if label and not _is_reachable(session, label):
        return "since the PyTorch index is unreachable, and this is the nearest build elsewhere that runs on the target"
    return f"since torch {old} does not run on the target"


def _nearest_first(session: Session, draft: SpecDraft, old: Version, onward: bool) -> Iterator[TorchRow]:
    """The same release, then the last patch of each minor: upwards, and for an old driver downwards."""
    limit = None if draft.date_is_free else draft.spec.as_of
    rows = [row for row in _rows(session, draft.spec.target) if not (limit and row.released and row.released > limit)]
    last_patches = list({minor_of(row.version): row for row in rows}.values())
    if not onward:
        yield from (row for row in rows if row.version == old)
        yield from (row for row in last_patches if minor_of(row.version) == minor_of(old))
    yield from (row for row in last_patches if minor_of(row.version) > minor_of(old))
    yield from (row for row in reversed(last_patches) if minor_of(row.version) < minor_of(old) and not onward)


def _end_of_its_time(session: Session, row: TorchRow) -> datetime | None:
    """Its extensions come out after it, so this is the day before the next minor. None is today."""
    later = (each for each in session.catalogue.torches.releases.values() if each.version > row.version)
    day = min((each.released for each in later if each.released), default=None)
    return day and day - timedelta(days=1)


def _rows(session: Session, target: Target) -> list[TorchRow]:
    return [row for row in session.catalogue.torches.releases.values() if row.platform == target.platform]


def _is_free_for(session: Session, draft: SpecDraft, version: Version) -> bool:
    pinned = (entry for entry in draft.entries if not entry.named or entry.named.specifier)
    is_held = any(follows_torch(session, draft, entry) for entry in pinned)
    return version in draft.versions(TORCH) and not (is_held or _label(draft) or draft.spec.indexes)


def _runs(session: Session, version: Version, target: Target) -> bool:
    # One from before the catalogue runs on no GPU that its oldest does not.
    version = max([version, *(row.version for row in _rows(session, target)[:1])])
    torch = session.catalogue.describe(TORCH, version, platform=target.platform)
    return not errors_in(audit_build(torch, target, session.catalogue))


def _has_python(session: Session, version: Version, target: Target, python: Version | None = None) -> bool:
    return has_ready(session, TORCH, SpecifierSet(f"=={version}"), replace(target, python=python or target.python))


def _is_reachable(session: Session, label: str | None) -> bool:
    if label and session.http.permits(f"{PYTORCH_INDEX_URL}/"):
        with suppress(Unreachable):
            return bool(session.source(pytorch_index(label)).files(TORCH))
    return not label


def _label(draft: SpecDraft) -> str | None:
    return next((entry.pin.local for entry in draft.of(TORCH) if entry.pin), None)


def _without_labels(draft: SpecDraft, why: str) -> SpecDraft:
    for entry in draft.entries:
        if entry.named and entry.pin and entry.pin.local:
            draft = draft.asking(entry.named.name, without_label(entry.named.specifier), why)
    return draft


def _with_torch(draft: SpecDraft) -> SpecDraft:
    has_it = any(entry.role == "requires" for entry in draft.of(TORCH))
    return draft if has_it else draft.with_entries((SpecEntry(Requirement(TORCH)), *draft.entries))
