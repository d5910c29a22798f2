"""Finding a change that makes a plan sound, by replaying each candidate."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count

from lockgen.model.errors import LockgenError
from lockgen.plans.plan import Plan, Replay
from lockgen.plans.verdict.editing import CannotEdit, Editor
from lockgen.plans.verdict.faults import Fault, faults_of
from lockgen.plans.verdict.remedies import Remedies, Remedy

_MOST_TRIALS = 16


@dataclass(frozen=True)
class Draft:
    """A plan with changes on trial."""

    errors: list[tuple[Replay, Fault]]
    unread: int
    names: frozenset[str]
    """What it leaves installed."""
    roots: frozenset[str]
    """Those of them that it asks for by name."""
    contents: Mapping[str, str] = field(default_factory=dict)
    then: str = ""

    @property
    def keys(self) -> set[tuple[str, str | None, str]]:
        return {fault.key for _, fault in self.errors}


def draft_of(replays: list[Replay], contents: Mapping[str, str] | None = None, then: str = "") -> Draft:
    errors = [(replay, fault) for replay in replays for fault in faults_of(replay.world) if fault.is_error]
    environments = [each for replay in replays for each in replay.world.environments.values()]
    roots = {root.requirement.name for each in environments for change in each.changes for root in change.step.roots}
    names = frozenset(name for each in environments for name in each.packages)
    unread = max(len(replay.journal.unread) for replay in replays)
    return Draft(errors, unread, names, names & roots, contents or {}, then)


def mend(plan: Plan, draft: Draft) -> Draft:
    """The best draft found. It is sound if it has no errors left."""
    trials, seen = count(), set()
    while open_ones := [(replay, fault) for replay, fault in draft.errors if fault.key not in seen]:
        replay, fault = open_ones[0]
        seen.add(fault.key)
        siblings = {other.key for _, other in draft.errors if other.step is fault.step}
        best = draft
        for remedy in Remedies(fault, plan.setting.session.catalogue):
            if not siblings & best.keys or next(trials) >= _MOST_TRIALS:
                break
            tried = _try(plan, draft, Editor(replay.world.workspace.disk), remedy)
            if tried and _is_better(tried, draft, fault) and (best is draft or len(tried.keys) < len(best.keys)):
                best = tried
        draft = best
    return draft


def _try(plan: Plan, draft: Draft, editor: Editor, remedy: Remedy) -> Draft | None:
    try:
        then = "\n".join(filter(None, (draft.then, remedy(editor))))
        return draft_of(plan.replays(editor.contents(), then), editor.contents(), then)
    except (CannotEdit, LockgenError):
        return None


def _is_better(new: Draft, old: Draft, fault: Fault) -> bool:
    """Once a build goes through, later steps may break it, and that is the next thing to mend."""
    added = {key for key in new.keys - old.keys if not (fault.failure and key[2] == "torch-changed")}
    return fault.key not in new.keys and not added and new.unread <= old.unread and new.names >= old.roots
