"""Finds a change that fixes a plan, by replaying each candidate."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count

from packaging.requirements import Requirement

from lockgen.model.errors import LockgenError
from lockgen.model.problem import Code
from lockgen.plans.plan import Plan, Replay
from lockgen.plans.replay.environment import Environment
from lockgen.plans.verdict.editing import CannotEdit, Editor
from lockgen.plans.verdict.edits import Edit, Edits
from lockgen.plans.verdict.faults import Fault, Key, faults_of

_MOST_TRIALS = 16


@dataclass(frozen=True)
class Draft:
    """A plan with changes on trial."""

    errors: list[tuple[Replay, Fault]]
    unread: int
    environments: Mapping[str, Environment]
    contents: Mapping[str, str] = field(default_factory=dict)
    then: str = ""

    @property
    def keys(self) -> set[Key]:
        return {fault.key for _, fault in self.errors}


def draft_of(replays: list[Replay], contents: Mapping[str, str] | None = None, then: str = "") -> Draft:
    errors = [(replay, fault) for replay in replays for fault in faults_of(replay.world) if fault.is_error]
    environments = replays[0].world.environments
    unread = max(len(replay.journal.unread) for replay in replays)
    return Draft(errors, unread, environments, contents or {}, then)


def best_draft(plan: Plan, draft: Draft) -> Draft:
    """Tries the edits for each error in turn, and keeps those that help."""
    trials, seen = count(), set()
    while open_ones := [(replay, fault) for replay, fault in draft.errors if fault.key not in seen]:
        replay, fault = open_ones[0]
        seen.add(fault.key)
        siblings = {other.key for _, other in draft.errors if other.step is fault.step}
        best = draft
        for edit in Edits(fault, plan.setting.session.catalogue):
            if not siblings & best.keys or next(trials) >= _MOST_TRIALS:
                break
            tried = _try(plan, draft, Editor(replay.world.workspace.disk), edit)
            if tried and _is_better(tried, draft, fault) and (best is draft or len(tried.keys) < len(best.keys)):
                best = tried
        draft = best
    return draft


def _try(plan: Plan, draft: Draft, editor: Editor, edit: Edit) -> Draft | None:
    try:
        then = "\n".join(filter(None, (draft.then, edit(editor))))
        return draft_of(plan.replays(editor.contents(), then), editor.contents(), then)
    except (CannotEdit, LockgenError):
        return None


def _is_better(new: Draft, old: Draft, fault: Fault) -> bool:
    """Once a build goes through, later steps may break it, and that is the next thing to mend."""
    added = {key for key in new.keys - old.keys if not (fault.failed and key[2] == Code.TORCH_CHANGED)}
    return fault.key not in new.keys and not added and new.unread <= old.unread and _keeps_wishes(new, old, fault)


def _keeps_wishes(new: Draft, old: Draft, fault: Fault) -> bool:
    """What the author asked for and got stays, but for the version of the package at fault."""
    for key, before in old.environments.items():
        after = new.environments[key].packages if key in new.environments else {}
        for wish in (each for each in before.wishes if each.name in before.packages):
            if wish.name not in after:
                return False
            if isinstance(wish.wanted, Requirement) and wish.name != fault.problem.package:
                versions = (packages[wish.name].build.version for packages in (before.packages, after))
                held, holds = (wish.wanted.specifier.contains(version, prereleases=True) for version in versions)
                if held and not holds:
                    return False
    return True
