"""Finding a change that makes a plan sound, by replaying each candidate."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lockgen.model.errors import LockgenError
from lockgen.plans.plan import Plan, Replay
from lockgen.plans.verdict.editing import CannotEdit, Editor
from lockgen.plans.verdict.faults import Fault, faults_of
from lockgen.plans.verdict.remedies import Remedies

_MOST_TRIALS = 12


@dataclass(frozen=True)
class Draft:
    """A plan with changes on trial."""

    errors: list[tuple[Replay, Fault]]
    unread: int
    names: frozenset[str]
    """What it installs, or tries to."""
    contents: Mapping[str, str] = field(default_factory=dict)
    then: str = ""

    @property
    def keys(self) -> set[tuple[str, str | None, str]]:
        return {fault.key for _, fault in self.errors}


def draft_of(replays: list[Replay], contents: Mapping[str, str] | None = None, then: str = "") -> Draft:
    errors = [(replay, fault) for replay in replays for fault in faults_of(replay.world) if fault.is_error]
    environments = [each for replay in replays for each in replay.world.environments.values()]
    roots = {root.requirement.name for each in environments for change in each.changes for root in change.step.roots}
    names = frozenset(roots & {name for each in environments for name in each.packages})
    return Draft(errors, max(len(replay.journal.unread) for replay in replays), names, contents or {}, then)


def mend(plan: Plan, draft: Draft) -> Draft:
    """The best draft found. It is sound if it has no errors left."""
    trials, hopeless = 0, set()
    while open_ones := [(replay, fault) for replay, fault in draft.errors if fault.key not in hopeless]:
        replay, fault = open_ones[0]
        hopeless.add(fault.key)
        for remedy in Remedies(fault, plan.setting.session.catalogue):
            if trials >= _MOST_TRIALS:
                return draft
            editor = Editor(replay.world.workspace.disk)
            try:
                then = "\n".join(filter(None, (draft.then, remedy(editor))))
                trials += 1
                tried = draft_of(plan.replays(editor.contents(), then), editor.contents(), then)
            except (CannotEdit, LockgenError):
                continue
            if _is_better(tried, draft, fault):
                draft = tried
                break
    return draft


def _is_better(new: Draft, old: Draft, fault: Fault) -> bool:
    """Once a build goes through, later steps may break it, and that is the next thing to mend."""
    added = {key for key in new.keys - old.keys if not (fault.failure and key[2] == "torch-changed")}
    return fault.key not in new.keys and not added and new.unread <= old.unread and new.names >= old.names
