"""A project's several targets: one version of each package for all of them, wherever that can be."""

from collections.abc import Iterator, Mapping

from lockgen.adoption.pins import marker_of
from lockgen.adoption.project import Adopted
from lockgen.model.build import TORCH
from lockgen.model.problem import Problem
from lockgen.model.spec import Spec
from lockgen.solver.locking.in_target import failing_in
from lockgen.solver.locking.sharing import Sharing, Versions, misses_wheel, preferring
from lockgen.solver.options import Options, Solution
from lockgen.solver.solve import solve


def solve_together(
    project: Adopted, asked: Mapping[str, tuple[Spec, Options]]
) -> tuple[dict[str, Solution], list[Problem]]:
    """By the target's name. Also returns the notes on what went back to be shared."""
    markers = {name: marker_of(spec.target) for name, (spec, _) in asked.items()}

    def solve_one(name: str, shared: Versions, ceilings: Versions) -> Solution:
        spec, options = asked[name]
        if TORCH in shared and [*markers.values()].count(markers[name]) > 1:
            # uv gives such targets the same file, so that release as built for another CUDA is no way out.
            ceilings = {TORCH: shared[TORCH], **ceilings}
            shared = {package: version for package, version in shared.items() if package != TORCH}
        with failing_in(name):
            return solve(project.session, spec, preferring(options, shared, ceilings))

    solutions: dict[str, Solution] = {}
    notes: list[Problem] = []
    for names in _together(project, markers):
        sharing = Sharing(
            solve_one,
            lambda name, build: misses_wheel(project.session, *asked[name], build),
            {name: asked[name][0].target for name in names},
            {name: asked[name][1].previous.without(*asked[name][1].upgrade) for name in names},
            (),
            (),
        )
        solutions |= sharing.run()
        notes += sharing.notes()
    return solutions, notes


def _together(project: Adopted, markers: Mapping[str, str]) -> Iterator[list[str]]:
    """A change to one target must leave the others alone, but for those that uv cannot tell from it."""
    if project.record.settings in ("", project.settings_hash):
        yield list(markers)
    else:
        yield from ([name for name in markers if markers[name] == each] for each in dict.fromkeys(markers.values()))
