"""From doctor's problems to the smallest repair."""

from dataclasses import dataclass, replace
from typing import Any

from lockgen.diagnose.doctor import Diagnosis, examine
from lockgen.model.build import TORCH
from lockgen.model.causes.machine import NoRepair
from lockgen.model.errors import Refusal, Undecided
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.rules.audit import audit
from lockgen.scan.installed import read_environment
from lockgen.scan.loader import Loader
from lockgen.session import Session
from lockgen.solver.options import Options
from lockgen.solver.repair.proposal import Proposal, solve_repair


@dataclass(frozen=True)
class RepairPlan:
    proposal: Proposal | None = None
    command: str | None = None
    problems: tuple[Problem, ...] = ()
    """Why there is no proposal, where one was looked for."""

    def as_json(self) -> dict[str, Any] | None:
        changes = self.proposal and [change.as_json() for change in self.proposal.changes]
        return {"command": self.command, "changes": changes} if changes else None


def plan_repair(session: Session, diagnosis: Diagnosis, options: Options) -> RepairPlan:
    """Asks the index. An unreachable index costs the repair, never the diagnosis."""
    environment = diagnosis.installed.environment
    if any(each.site in ("user", "pythonpath") for each in environment.all_distributions):
        # What lies outside is not the environment's to change.
        own = read_environment(environment.python, outside=False)
        diagnosis = examine(session, own, import_check=options.import_check)
    report, target = diagnosis.report, diagnosis.installed.target
    errors = errors_in(report.problems)
    incomplete = {TORCH} & {problem.package for problem in errors if problem.code == Code.CUDA_RUNTIME}
    # No choice of versions takes away one of two packages that own the same files.
    repairable = (each for each in audit(report.stack, target, session.catalogue) if each.code != Code.LIBRARY_SHADOWED)
    options = replace(options, outside=Loader(environment).has)
    if not (incomplete or errors_in(repairable)):
        return RepairPlan()
    try:
        proposal = solve_repair(session, diagnosis.installed, errors, options=options, incomplete=incomplete)
    except (Refusal, Undecided) as error:
        first = error.problems[0]
        cause = NoRepair(first.cause, isinstance(error, Undecided))
        return RepairPlan(problems=(Problem(Code.NO_REPAIR, cause, "warning", first.package, first.fixes),))
    if not proposal.changes:
        return RepairPlan()
    flags = [word for name in sorted(options.build) for word in ("--build", name)]
    flags += [] if options.import_check else ["--no-import-check"]
    return RepairPlan(proposal, proposal.command(*flags, "--prefix", str(environment.location)))
