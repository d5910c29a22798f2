"""The conda packages of several targets, with one version of Python and of each requested package where that can be."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lockgen.model.errors import BadInput, Refusal
from lockgen.model.fixes import Advice
from lockgen.model.lock import DEFAULT_TARGET, CondaPackage, Resolution
from lockgen.model.spec import Spec, name_in
from lockgen.session import Session
from lockgen.solver.locking.conda_side import solve_conda_side
from lockgen.solver.locking.in_target import failing_in

Packages = tuple[CondaPackage, ...]


def solve_conda_sides(
    session: Session, specs: Mapping[str, Spec], kept: Mapping[str, Sequence[CondaPackage]], fixed: Sequence[Resolution]
) -> dict[str, Packages]:
    """`kept` stays wherever it can, even where that leaves the targets apart."""

    def pins(target: str, model: Sequence[CondaPackage]) -> list[str]:
        spec = specs[target]
        names = {"python", *map(name_in, spec.conda)} - {name_in(package.name) for package in kept[target]}
        minor = f"{spec.target.python_minor}."
        versions = {
            each.name: each.version for each in model if each.name != "python" or each.version.startswith(minor)
        }
        return [
            f"{name} =={version}"
            for name, version in versions.items()
            if name_in(name) in names and not spec.target.base
        ]

    def like(target: str, model: Sequence[CondaPackage]) -> Packages | None:
        spec = specs[target]
        try:
            return solve_conda_side(session, replace(spec, conda=(*spec.conda, *pins(target, model))), kept[target])
        except Refusal:
            return None

    solved: dict[str, Packages] = {}
    odd = []
    for target, spec in specs.items():
        model = [package for packages in (*solved.values(), *(each.conda for each in fixed)) for package in packages]
        with failing_in(target):
            if (found := like(target, model) if pins(target, model) else None) is None:
                found = _plainly(session, target, spec, kept[target])
                odd += [target] if pins(target, model) and not fixed else []
        solved[target] = found
    for model_target in odd:
        trials = {target: like(target, solved[model_target]) for target in specs if target != model_target}
        if None not in trials.values():
            return solved | {target: packages or () for target, packages in trials.items()}
    return solved


def _plainly(session: Session, target: str, spec: Spec, kept: Sequence[CondaPackage]) -> Packages:
    """A package that the channel lacks for one platform, such as a CUDA library for a Mac, can be left out there."""
    try:
        return solve_conda_side(session, spec, kept)
    except BadInput as error:
        first, *others = error.problems
        if target != DEFAULT_TARGET and first.package in map(name_in, spec.conda):
            fix = Advice(f'add "{first.package}" to without under [targets.{target}]')
            error.problems = (replace(first, fixes=(fix, *first.fixes)), *others)
        raise
