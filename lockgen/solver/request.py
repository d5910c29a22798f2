"""Requirements as they were typed, solved as `lock` would solve them."""

from collections.abc import Sequence
from datetime import datetime

from lockgen.formats.last_word import parse_constraint, parse_override
from lockgen.formats.values import parse_wanted
from lockgen.model.errors import LockgenError
from lockgen.model.origin import ExtraIndex
from lockgen.model.report import Report
from lockgen.model.spec import Spec
from lockgen.scan.machine import TargetHints, complete_target
from lockgen.session import Session
from lockgen.solver.locking.lockable import check_sources
from lockgen.solver.options import Options
from lockgen.solver.solve import solve


def solve_requirements(
    session: Session,
    requirements: Sequence[str],
    hints: TargetHints,
    as_of: datetime | None,
    options: Options,
    constraints: Sequence[str] = (),
    overrides: Sequence[str] = (),
    indexes: tuple[ExtraIndex, ...] = (),
    *,
    with_sources: bool = True,
) -> Report:
    """For requirements as they were typed, with no spec. `with_sources` also asks whether each source can be built."""
    wanted = tuple(map(parse_wanted, dict.fromkeys(requirements)))
    target, assumptions = complete_target(hints, session.catalogue)
    spec = Spec(
        target,
        wanted,
        as_of,
        constraints=tuple(map(parse_constraint, constraints)),
        overrides=tuple(map(parse_override, overrides)),
        indexes=indexes,
    )
    try:
        solution = solve(session, spec, options)
        assumptions += check_sources(session, spec, solution) if with_sources else []
    except LockgenError as error:
        error.assumptions = (*assumptions, *error.assumptions) if error.status == 1 else ()
        raise
    assumed = (*assumptions, *solution.assumptions)
    return Report(solution.problems, solution.stack, assumed, data={"roots": solution.roots})
