"""`why` for a lock with several targets, where one of them may hold a package back for all."""

from dataclasses import replace

from lockgen.model.causes.locks import InTarget
from lockgen.model.lock import Lock
from lockgen.model.spec import Spec
from lockgen.report.wording import wording_of
from lockgen.session import Session
from lockgen.solver.explain.why import Why, why
from lockgen.solver.locking.sharing import public


def why_among_targets(session: Session, spec: Spec, lock: Lock, package: str) -> Why:
    def ask(target: str) -> Why:
        own = spec.for_target(target) if target in spec.every_target else replace(spec, target=lock.pick(target).target)
        return why(session, own, lock.focused(target), package)

    answer = ask(lock.focus)
    build = lock.pick().stack.get(answer.name)
    if not build or answer.newest in (None, build.version):
        return answer
    holds, said = [*answer.holds], [*map(wording_of, answer.holds)]
    for target, resolution in lock.resolutions.items():
        theirs = resolution.stack.get(build.name)
        if target != lock.focus and theirs and public(theirs) == public(build):
            further = [cause for cause in ask(target).holds if wording_of(cause) not in said]
            holds += (InTarget(target, cause) for cause in further)
            said += map(wording_of, further)
    return replace(answer, holds=tuple(holds))
