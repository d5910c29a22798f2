"""A spec's [allow]: errors that the user has chosen to live with."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from lockgen.model.problem import Problem

Allow = Mapping[str, Collection[str]]
"""Finding codes, by the package that they are about."""


def as_allowed(problem: Problem, allow: Allow) -> Problem:
    if problem.severity != "error" or problem.code not in allow.get(problem.package or "", ()):
        return problem
    return replace(problem, severity="warning", detail=(*problem.detail, "This is an error that [allow] lets pass."))
