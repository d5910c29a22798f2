"""Solving once for requirements as they were typed, with no spec."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from lockgen.formats.values import parse_wanted
from lockgen.model.errors import LockgenError
from lockgen.model.report import Report
from lockgen.model.spec import Spec
from lockgen.scan.machine import TargetHints, complete_target
from lockgen.session import Session
from lockgen.solver.options import Options
from lockgen.solver.solve import solve


def solve_requirements(
    session: Session, requirements: Sequence[str], hints: TargetHints, as_of: datetime | None, options: Options
) -> Report:
    wanted = tuple(map(parse_wanted, requirements))
    target, assumptions = complete_target(hints, session.catalogue)
    try:
        report = solve(session, Spec(target, wanted, as_of), options).report
    except LockgenError as error:
        error.assumptions = (*assumptions, *error.assumptions) if error.status == 1 else ()
        raise
    return replace(report, assumptions=(*assumptions, *report.assumptions))
