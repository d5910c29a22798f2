"""The plan's versions beside those that were locked."""

from typing import NamedTuple

from lockgen.model.build import TORCH
from lockgen.model.origin import Conda
from lockgen.plans.importing.dates import of_its_day
from lockgen.plans.importing.draft import SpecDraft
from lockgen.plans.importing.settling import Settled
from lockgen.session import Session


class MovedVersion(NamedTuple):
    name: str
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.name} from {self.old} to {self.new}"


def moves_between(session: Session, planned: SpecDraft, settled: Settled) -> list[MovedVersion]:
    """Of Python, torch and what the plan names. Where it has no pin, the old version is that of its day."""
    before, after = planned.spec.target.python, settled.draft.spec.target.python
    if not settled.lock or (planned.spec, planned.entries) == (settled.draft.spec, settled.draft.entries):
        return []
    old = {name: build.version for name, build in of_its_day(session, planned).items()}
    old |= {entry.name: entry.pin for entry in planned.entries if entry.name and entry.pin}
    moves = [MovedVersion("python", str(before), str(after))] if before != after else []
    for name in dict.fromkeys((TORCH, *(entry.name for entry in planned.entries if entry.name))):
        build = settled.report.stack.get(name)
        if build and not isinstance(build.origin, Conda) and name in old and old[name] != build.version:
            moves.append(MovedVersion(name, str(old[name]), str(build.version)))
    return moves
