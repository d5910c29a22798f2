"""`lock --test-imports`: tries a lock in a scratch prefix before it is written."""

from dataclasses import replace
from functools import partial

from lockgen.install.choosing import target_here
from lockgen.install.create import Job, usable_image
from lockgen.install.imports.repair import Repair
from lockgen.install.imports.verdict import import_requested
from lockgen.install.location import command_line
from lockgen.install.preconditions import require_this_machine
from lockgen.install.selection import select
from lockgen.install.staging import scratch_prefix
from lockgen.install.state import State
from lockgen.install.wheel_provider import WheelProvider
from lockgen.solver.locking.lock import Draft


def with_imports_tested(draft: Draft, target: str | None = None) -> Draft:
    """Raises Refusal where it does not import and cannot be repaired. Only one target is installed."""
    lock = draft.lock.focused(target or target_here(draft.session, draft.lock))
    draft = replace(draft, lock=lock)
    if lock.target_flags:
        draft.session.progress.say(f"Testing the imports of the target {lock.focus}")
    session, folder, resolution = draft.session, draft.spec.folder, draft.lock.pick()
    require_this_machine(lock)
    selection = select(session, resolution, folder)
    provider = WheelProvider(session, selection, partial(command_line, "create", folder, None, *lock.target_flags))
    with scratch_prefix(session, folder, resolution, keep=False, purpose="imports-") as prefix:
        image, _ = usable_image(session, resolution, prefix)
        job = Job(session, selection, provider, prefix, image, State(groups=list(draft.spec.groups)))
        draft, notes = Repair(session, prefix, job.bring_to).run(draft)
        notes += import_requested(session, job.selection, prefix, lazy=True).problems
    return replace(draft, report=replace(draft.report, problems=(*draft.report.problems, *notes)))
