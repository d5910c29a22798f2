"""What `lock` would refuse in a stack that the solver accepts."""

from lockgen.model.errors import Undecided
from lockgen.model.lock import Resolution
from lockgen.model.spec import Spec
from lockgen.session import Session
from lockgen.solver.options import Solution


def check_sources(session: Session, spec: Spec, solution: Solution) -> list[str]:
    """Raises Refusal where a source has no toolchain or build requirements. Returns what had to be assumed."""
    resolution = Resolution(spec.target, solution.stack, solution.roots, solution.dependencies, ())
    if not (sources := [name for name, artifact in resolution.to_install.items() if not artifact.is_wheel]):
        return []
    from lockgen.solver.locking.recipes import add_recipes

    try:
        add_recipes(session, spec, resolution, None, only=sources)
    except Undecided:
        return [f"{', '.join(sources)} can be built. What that needs could not be read, and `lock` will read it."]
    return []
