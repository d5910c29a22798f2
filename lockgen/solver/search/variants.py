"""Choosing between the default index's torch and the PyTorch index's variants."""

from dataclasses import replace

from packaging.version import Version

from lockgen.model.build import TORCH
from lockgen.model.causes.solver import NotConsidered
from lockgen.model.errors import Unreachable
from lockgen.model.origin import PYTORCH_INDEX_URL
from lockgen.model.problem import Code, Problem
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.preferences import best_choice
from lockgen.solver.search.resolve import Choice, Conflict, Query

_CPU = "cpu"


def choose(finder: CandidateFinder, query: Query) -> tuple[Choice | Conflict, list[Problem]]:
    """A variant is used where it is named or locked, on a target with no GPU, or where the default index fails."""
    if named := _named_variant(finder):
        return best_choice(finder, replace(query, variant=named)), []
    notes: list[Problem] = []

    def attempt(variant: str) -> Choice | Conflict | None:
        try:
            return None if notes else best_choice(finder, replace(query, variant=variant))
        except Unreachable as error:
            notes.append(Problem(Code.OUT_OF_REACH, NotConsidered(variant, error.problems[0].cause), "note", TORCH))
            return None

    if (favourite := _favourite(finder)) and isinstance(found := attempt(favourite), Choice):
        return found, notes
    default = best_choice(finder, query)
    if isinstance(default, Choice) and (not _avoidable_builds(finder, default) or _keeps_torch(finder, default)):
        return default, notes
    others = [found for variant in _other_variants(finder) if isinstance(found := attempt(variant), Choice)]
    fewest = min((_avoidable_builds(finder, choice) for choice in others), default=None)
    if fewest is None or (isinstance(default, Choice) and _avoidable_builds(finder, default) <= fewest):
        return default, notes
    best = (choice for choice in others if _avoidable_builds(finder, choice) == fewest)
    return max(best, key=lambda choice: _versions(finder, choice)), notes


def _named_variant(finder: CandidateFinder) -> str | None:
    """As in torch==2.5.1+cu118. A build that is there already needs no index."""
    for requirement in finder.roots.requirements:
        present = finder.options.present.get(requirement.name)
        for specifier in requirement.specifier:
            label = specifier.version.partition("+")[2]
            if (label == _CPU or label.startswith("cu")) and not (present and present.version in specifier):
                return label
    return None


def _favourite(finder: CandidateFinder) -> str | None:
    options = finder.options
    torch = options.present.torch or (None if TORCH in options.upgrade else options.previous.torch)
    if TORCH in options.fixed:
        return None
    if torch and torch.artifact and torch.artifact.variant:
        return torch.artifact.variant
    if torch and torch.torch and torch.torch.kind == "release" and torch.version.local:
        return torch.version.local
    return _CPU if finder.target.cpu_only and torch is None else None


def _other_variants(finder: CandidateFinder) -> list[str]:
    if TORCH in finder.options.fixed or not finder.session.http.permits(f"{PYTORCH_INDEX_URL}/"):
        return []
    wanted = [each.specifier for each in finder.roots.requirements if each.name == TORCH]
    versions = [each.version for each in finder.candidates(TORCH) if all(each.version in one for one in wanted)]
    variants = {
        variant
        for version in versions
        for variant in finder.catalogue.torches.other_variants(version, finder.target.platform)
    }
    return sorted((each for each in variants if (each == _CPU) == finder.target.cpu_only), reverse=True)


def _avoidable_builds(finder: CandidateFinder, choice: Choice) -> int:
    compiled = [name for name, candidate in choice.candidates.items() if finder.is_compiled(candidate)]
    return sum(any(each.route == "wheel" for each in finder.candidates(name)) for name in compiled)


def _keeps_torch(finder: CandidateFinder, choice: Choice) -> bool:
    before = finder.options.present.torch or finder.options.previous.torch
    return bool(before and TORCH in choice.candidates and choice.candidates[TORCH].version == before.version)


def _versions(finder: CandidateFinder, choice: Choice) -> list[Version]:
    names = [*finder.roots.names, TORCH]
    return [Version(choice.candidates[name].version.public) for name in names if name in choice.candidates]
