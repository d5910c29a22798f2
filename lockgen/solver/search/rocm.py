"""On AMD's GPUs torch comes from a ROCm part of the PyTorch index. These choose the parts to look in."""

from dataclasses import replace

from packaging.version import Version

from lockgen.model.build import TORCH
from lockgen.model.problem import errors_in
from lockgen.rules.audit import audit_build
from lockgen.solver.search.finder import CandidateFinder, Codes
from lockgen.solver.search.resolve import Choice, Query, offered, search


def rocm_variants(finder: CandidateFinder, *, suiting: bool = True) -> list[str]:
    """Those that list a wanted torch, newest first. The newest of all counts anyway: it may have gained releases."""
    target, catalogue = finder.target, finder.catalogue
    if not target.is_amd or TORCH in finder.options.fixed:
        return []
    every = catalogue.torches.rocm_variants(target.platform)
    if direct := finder.roots.direct.get(TORCH):
        return [each for each in every if each == direct.version.local]
    wanted = [each.specifier for each in finder.roots.requirements if each.name == TORCH]
    releases = [version for version, platform in catalogue.torches.releases if platform == target.platform]
    listed = (
        Version(f"{one}+{name}") for one in releases for name in catalogue.torches.rocm_variants(target.platform, one)
    )
    builds = (
        catalogue.describe(TORCH, one, platform=target.platform)
        for one in listed
        if all(one in each for each in wanted)
    )
    held = {each.version.local for each in builds if not (suiting and errors_in(audit_build(each, target, catalogue)))}
    return [name for name in every if name in held or name == every[0]]


def is_unbeaten(finder: CandidateFinder, choice: Choice) -> bool:
    """No older ROCm can have newer releases of what was asked for."""
    for constraint in choice.query.constraints:
        chosen = choice.candidates.get(constraint.name)
        if chosen and not (chosen.file and chosen.file.index.variant):
            listed = offered(finder, choice.query, chosen.name, [constraint])
            if any(each.version > chosen.version for each in listed):
                return False
    return True


def to_explain(finder: CandidateFinder, query: Query, rules: Codes) -> Query:
    """Where nothing solves: the part of the index in which only a rule stands in the way, or else the newest."""
    queries = [replace(query, variant=each) for each in rocm_variants(finder, suiting=False)]
    lawless = (each for each in queries if isinstance(search(finder, replace(each, ignored=rules)), Choice))
    return next(lawless, queries[0] if queries else query)
