"""From a spec to a stack, or to the reason why there is none."""

from contextlib import closing
from dataclasses import replace

from lockgen.model.build import TORCH
from lockgen.model.causes.solver import UnknownHash
from lockgen.model.completion import UvConflict
from lockgen.model.errors import LockgenError
from lockgen.model.origin import Url
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import Spec
from lockgen.session import Session
from lockgen.solver.explain.held_back import held_back
from lockgen.solver.explain.missing import unknown_extras
from lockgen.solver.explain.refusal import refusal, uv_refusal
from lockgen.solver.hashes import lacks_hash, with_hashes
from lockgen.solver.options import Options, Solution
from lockgen.solver.search.attempts import Attempts
from lockgen.solver.search.direct import read_roots
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.images import on_base_image


def solve(session: Session, spec: Spec, options: Options | None = None) -> Solution:
    """Raises Refusal where no stack exists, and Undecided where that cannot be told."""
    options, assumptions = on_base_image(session.catalogue, spec.target, options or Options())
    roots = read_roots(session, spec, options)
    assumptions += roots.assumptions
    with closing(CandidateFinder(session, spec, options, roots)) as finder, session.progress.task("Solving"):
        try:
            solution = _solve(finder)
        except LockgenError as error:
            error.assumptions += tuple(assumptions)
            raise
    return replace(solution, assumptions=(*assumptions, *solution.assumptions))


def _solve(finder: CandidateFinder) -> Solution:
    attempts = Attempts(finder)
    try:
        solved = attempts.run()
    except UvConflict as conflict:
        raise uv_refusal(finder, conflict) from None
    if solved is None:
        raise refusal(finder, attempts)
    problems = [*attempts.passed_over, *solved.warnings, *attempts.notes]
    problems += [*unknown_extras(finder, solved.choice), *held_back(finder, solved)]
    stack = solved.stack
    if finder.options.for_lock:
        stack = with_hashes(finder.session, finder.spec, finder.options, stack)
    unhashed = (build for build in stack.values() if isinstance(build.origin, Url) and lacks_hash(build))
    problems += [Problem.of(Code.UNKNOWN_HASH, UnknownHash(build), build, severity="warning") for build in unhashed]
    dependencies = {
        name: tuple(sorted({*package.dependencies, *([TORCH] if stack[name].built_for and stack.torch else [])}))
        for name, package in solved.result.packages.items()
    }
    return Solution(stack, tuple(finder.roots.names), dependencies, tuple(problems), solved.result.assumptions)
