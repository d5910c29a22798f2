"""From a spec to a stack, or to the reason why there is none."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from lockgen.model.build import TORCH, Build
from lockgen.model.causes.solver import NoSuchExtra, UnknownHash
from lockgen.model.completion import UvConflict
from lockgen.model.errors import LockgenError, Refusal
from lockgen.model.origin import Url
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack
from lockgen.session import Session
from lockgen.solver.explain.held import held_back
from lockgen.solver.explain.refusal import refusal, uv_refusal
from lockgen.solver.explain.sources import with_sources, with_sources_in
from lockgen.solver.explain.suggestions import verified
from lockgen.solver.explain.trials import Trials
from lockgen.solver.groups import solve_groups
from lockgen.solver.hashes import lacks_hash, with_hashes
from lockgen.solver.options import Options, Solution
from lockgen.solver.search.attempts import Attempts, NoVersionHelps
from lockgen.solver.search.direct import read_roots
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.learnt import for_the_record, providers
from lockgen.solver.search.resolve import Choice
from lockgen.solver.undated import undated_warning
from lockgen.solver.wrong_packages import refuse_wrong_packages


def solve(session: Session, spec: Spec, options: Options | None = None) -> Solution:
    """Raises Refusal where no stack exists, and Undecided where that cannot be told."""
    options = options or Options()
    if spec.groups:
        return solve_groups(partial(solve, session), spec, options)
    roots = read_roots(session, spec, options)
    with closing(CandidateFinder(session, spec, options, roots)) as finder, session.progress.task("Solving"):
        try:
            return _solve(finder)
        except LockgenError as error:
            error = with_sources_in(finder, error)
            error.assumptions += finder.assumptions
            raise error


def _solve(finder: CandidateFinder) -> Solution:
    refuse_wrong_packages(finder)
    attempts = Attempts(finder)
    try:
        solved = attempts.run()
    except UvConflict as conflict:
        raise uv_refusal(finder, conflict) from None
    except NoVersionHelps as error:
        first, *others = error.problems
        raise Refusal(
            replace(first, fixes=verified(finder, first.fixes)), *(replace(e, fixes=()) for e in others)
        ) from None
    if solved is None:
        raise refusal(finder, attempts)
    problems: list[Problem] = []
    if finder.options.explain:
        trials = Trials(finder, solved.stack)
        problems += [*attempts.passed_over, *map(trials.with_tried_fix, solved.warnings), *attempts.notes]
        problems += [*undated_warning(finder.spec, solved), *finder.live.notes.values()]
        problems += [*_unknown_extras(finder, solved.choice), *held_back(finder, solved, trials)]
        problems = with_sources(finder, solved.stack, problems)
    stack = for_the_record(solved.stack, finder.options.previous)
    if finder.options.for_lock:
        stack = with_hashes(finder.session, finder.spec, finder.options, stack)
    unhashed = (build for build in stack.values() if isinstance(build.origin, Url) and lacks_hash(build))
    problems += [Problem.of(Code.UNKNOWN_HASH, UnknownHash(build), build, severity="warning") for build in unhashed]
    dependencies = {
        name: tuple(sorted({*package.dependencies, *_undeclared(stack[name], stack)}))
        for name, package in solved.result.packages.items()
    }
    assumptions = (*finder.assumptions, *solved.result.assumptions)
    return Solution(stack, tuple(finder.roots.names), dependencies, tuple(problems), assumptions)


def _unknown_extras(finder: CandidateFinder, choice: Choice) -> Iterator[Problem]:
    """Installers skip an extra that does not exist, and what it was meant to bring is then missing."""
    for requirement in finder.roots.requirements:
        candidate = choice.candidates[requirement.name]
        for extra in sorted(finder.lacking(candidate, requirement)):
            known = tuple(metadata.extras) if (metadata := finder.metadata(candidate)) else ()
            cause = NoSuchExtra(candidate.release, (extra,), known)
            yield Problem.of(Code.UNKNOWN_EXTRA, cause, candidate.release, severity="warning")


def _undeclared(build: Build, stack: Stack) -> list[str]:
    return [*providers(build.imports, build.version), *([TORCH] if build.built_for and stack.torch else [])]
