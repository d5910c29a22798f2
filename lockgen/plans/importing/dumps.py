"""What was meant by the output of `pip freeze` or `conda env export`."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from lockgen.model.build import TORCH
from lockgen.plans.importing.draft import SpecDraft, SpecEntry, some_of
from lockgen.plans.importing.listings import THREADS, declared_by, has_ready, nearest_ready, read_ahead
from lockgen.plans.replay.conda_install import brings_torch
from lockgen.plans.words import Place
from lockgen.session import Session

_FEWEST_LINES = 20
_PINNED_SHARE = 0.9


def marked(session: Session, draft: SpecDraft, pathless: Collection[Place], exports: Collection[str]) -> SpecDraft:
    """With `dumped` set on the entries of each file that a tool wrote. `exports` are known to be such files."""
    by_file: dict[str, list[SpecEntry]] = defaultdict(list)
    for entry in draft.entries:
        if entry.place:
            by_file[entry.place.file].append(entry)
    files = {*exports, *(place.file for place in pathless)}
    for file, entries in by_file.items():
        exact = [entry for entry in entries if entry.pin or not entry.named]
        libraries = sum(session.catalogue.plans.matches("torch-library", entry.name or "") for entry in exact)
        if len(exact) >= _PINNED_SHARE * len(entries) and (len(entries) >= _FEWEST_LINES or libraries > 1):
            files.add(file)
    draft = draft.with_entries(
        replace(entry, dumped=True) if entry.place and entry.place.file in files else entry for entry in draft.entries
    )
    if names := [entry.name for entry in draft.entries if entry.place in pathless and entry.name]:
        message = f"These have no version, since the plan gives only a path on its author's machine: {some_of(names)}."
        draft = draft.noting(message)
    return draft


def without_leftovers(session: Session, draft: SpecDraft) -> SpecDraft:
    facts = session.catalogue.plans

    def dumped() -> list[tuple[str, SpecEntry]]:
        return [(entry.named.name, entry) for entry in draft.entries if entry.dumped and entry.named]

    if draft.of(TORCH):
        libraries = (entry for name, entry in dumped() if facts.matches("torch-library", name))
        draft = draft.dropping(libraries, "the pins that torch decides")
    system = (entry for name, entry in dumped() if facts.matches("system-package", name))
    draft = draft.dropping(system, "what belongs to the author's system or installer")
    read_ahead(session, (name for name, _ in dumped()))
    expected = ((name, entry) for name, entry in dumped() if not (draft.may_be_elsewhere(name) or _is_labelled(entry)))
    absent = (entry for name, entry in expected if not session.source().files(name))
    return draft.dropping(absent, "packages that the index does not have", "warning")


def with_wheels(session: Session, draft: SpecDraft, *, relax: bool) -> SpecDraft:
    """Pins that would be compiled, or are gone, move to the nearest release with a wheel.

    Without `relax`, only those from conda, which built its own packages.
    """
    target = draft.spec.target
    for entry in draft.entries:
        if not (entry.named and entry.pin and (relax or entry.from_conda)):
            continue
        name = entry.named.name
        if brings_torch(session.catalogue, name) or name in draft.spec.build or draft.may_be_elsewhere(name):
            continue
        if has_ready(session, name, SpecifierSet(f"=={entry.pin.public}"), target):
            continue
        if nearest := nearest_ready(session, name, entry.pin, target):
            why = f"which has no wheel for Python {target.python_minor}"
            draft = draft.asking(name, f"=={nearest.version}", why)
        elif entry.dumped:
            draft = draft.dropping([entry], f"what has no wheel for Python {target.python_minor}", "warning")
    return draft


def reconciled(session: Session, draft: SpecDraft, *, relax: bool) -> SpecDraft:
    """A dump's pin gives way to what another of its packages declares. Without `relax`, only one from conda."""
    pins = {each.name: each for each in draft.entries if each.dumped and each.pin and (relax or each.from_conda)}
    for name, needs in _declared(session, draft).items():
        for need in needs if name in {each.name for each in draft.entries if each.pin} else ():
            entry = pins.get(need.name)
            if entry and entry.pin and need.name != TORCH and not need.specifier.contains(entry.pin, prereleases=True):
                draft = draft.asking(need.name, "", f"since {name} requires {need.name}{need.specifier}")
                del pins[need.name]
    return draft


def with_constraints(session: Session, draft: SpecDraft, imported: Collection[str]) -> SpecDraft:
    """What only came along with another package keeps its version, but is no longer asked for."""
    needs = {name: {each.name for each in declared} for name, declared in _declared(session, draft).items()}
    brought = {name for names in needs.values() for name in names}
    names = [entry.named.name for entry in draft.entries if entry.dumped and entry.named and not entry.named.extras]
    spare = {name for name in names if name not in imported and not brings_torch(session.catalogue, name)} & brought
    reached = [name for name in needs if name not in spare]
    for name in reached:
        reached += sorted(needs.get(name, set()).difference(reached))
    spare.intersection_update(reached)
    return draft.with_entries(
        replace(entry, role="constraints") if entry.name in spare and entry.role == "requires" else entry
        for entry in draft.entries
    )


def _declared(session: Session, draft: SpecDraft) -> Mapping[str, list[Requirement]]:
    pins = [(entry.named, entry.pin) for entry in draft.entries if entry.dumped and entry.named and entry.pin]
    with ThreadPoolExecutor(THREADS) as pool:
        found = pool.map(lambda pin: declared_by(session, pin[0], pin[1], draft.spec.target), pins)
        return {wanted.name: declared for (wanted, _), declared in zip(pins, found, strict=True)}


def _is_labelled(entry: SpecEntry) -> bool:
    return bool(entry.pin and entry.pin.local)
