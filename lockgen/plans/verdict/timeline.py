"""The lines under a problem: the offending line of the plan, and the timeline of torch."""

import textwrap
from typing import TYPE_CHECKING

from lockgen.model.build import TORCH
from lockgen.model.origin import Conda
from lockgen.model.problem import Code
from lockgen.model.urls import redact
from lockgen.plans.masking import masked
from lockgen.plans.replay.environment import Installed, Move
from lockgen.plans.verdict.faults import OF_A_PAIR, Fault, cause_of
from lockgen.plans.words import Place
from lockgen.plans.workspace import Disk
from lockgen.session import Session

if TYPE_CHECKING:
    from lockgen.plans.managed import Synced

_WIDTH = 78
_MOST_EVENTS = 8
_TOLD = (*OF_A_PAIR, Code.TORCH_CHANGED, Code.STALE_BUILD)


def excerpt(disk: Disk, place: Place, marked: str = "") -> list[str]:
    lines = masked(disk.texts.get(place.file, ""), place.file).split("\n")
    line = "".join(lines[place.line - 1 : place.line]).expandtabs(4).strip()
    gutter, marked = f"{place.line:>3} | ", redact(marked)
    room, start = _WIDTH - len(gutter), line.rfind(marked) if marked else -1
    if len(line) > room and start + len(marked) > room - 3 and start > 15:
        line, start = "..." + line[start - 12 :], 15
    if len(line) > room:
        line = line[: room - 3] + "..."
    marks = f"{'| ':>{len(gutter)}}{' ' * start}{'^' * min(len(marked), room - start)}"
    return [gutter + line, *([marks] if start >= 0 else [])] if line else []


def timeline(session: Session, fault: Fault) -> list[str]:
    environment, name = fault.environment, fault.problem.package
    if fault.problem.code not in _TOLD or fault.word is None or name == TORCH:
        return []
    changes = [change for change in environment.changes if change.name in (TORCH, name)]
    steps = list(dict.fromkeys(change.step for change in changes))
    # Within a step, sources are built first and wheels arrive with torch.
    changes.sort(key=lambda c: (steps.index(c.step), 1 if c.name == TORCH else 0 if c.new and c.new.made_for else 2))
    events = []
    for each in (TORCH, name or ""):
        first = next((change.old for change in changes if change.name == each), environment.packages.get(each))
        if first and first.step is None:
            events.append(("image", f"brings {first.build}"))
    for change in changes:
        place, text = _event(session, fault, change)
        events.append((f"line {place.line}" if place.file == fault.word.place.file else str(place), text))
    events = events[-_MOST_EVENTS:]
    width = max(len(where) for where, _ in events) + 2
    return [
        line
        for where, text in events
        for line in textwrap.wrap(
            where.ljust(width) + text, _WIDTH, subsequent_indent=" " * min(width, 20), break_on_hyphens=False
        )
    ]


def lineage(fault: Fault, synced: "Synced | None" = None) -> list[str]:
    """Why a project has each package involved and, given `synced`, where it is locked."""
    lines = []
    for build in fault.problem.related if fault.step else ():
        assert fault.step is not None
        root, place = fault.step.root_of(build.name).requirement.name, synced and synced.places.get(build.name)
        # conda's packages are chosen first, whatever the wheels ask for.
        is_carried = root != build.name and root in fault.step.resolved and not isinstance(build.origin, Conda)
        carrier = f" comes with {root}" if is_carried else ""
        if place or (carrier and build.name != TORCH):
            lines.append(f"{f'{place}: ' if place else ''}{build}{carrier}")
    return lines


def _event(session: Session, fault: Fault, change: Move) -> tuple[Place, str]:
    root = change.step.root_of(change.name)
    if change.new is None:
        return change.step.command.place, f"{change.name} is removed"
    if change.name != TORCH:
        return root.word.place, f"{change.new.build} {_how(change.new)}"
    if change.old is None:
        carrier = "" if root.requirement.name == TORCH else f" with {root.requirement.name}"
        return root.word.place, f"{change.new.build} arrives{carrier}"
    root, mover = cause_of(session, fault.environment, change)
    version = change.new.build.version
    return root.word.place, f"{mover} moves torch to {version}" if mover else f"torch becomes {version}"


def _how(installed: Installed) -> str:
    built_for = installed.build.built_for
    if installed.cached_by:
        return f"comes from the wheel cache, still built for {installed.made_for}"
    if installed.made_for:
        return f"{'is compiled' if installed.build.compiled else 'fetches its wheel'} for {installed.made_for}"
    return f"arrives, built for torch {built_for.torch}" if built_for and built_for.torch else "arrives"
