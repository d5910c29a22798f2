"""Requested names under which the index has a placeholder, or another project."""

from lockgen.model.build import Build
from lockgen.model.errors import Refusal
from lockgen.model.problem import Code, errors_in
from lockgen.rules.audit import audit_build
from lockgen.solver.search.finder import CandidateFinder


def refuse_wrong_packages(finder: CandidateFinder) -> None:
    """Before the search, which would read every release of a stranger's project, and might run its setup.py."""
    for wanted in finder.roots.requirements:
        if not finder.catalogue.may_be_unrelated(wanted.name):
            continue
        listed = list(finder.candidates(wanted.name))
        for best in ([each for each in listed if each.version in wanted.specifier] or listed)[:1]:
            build = Build(best.name, best.version, best.file.artifact if best.file else None)
            problems = map(finder.as_weighed, audit_build(build, finder.target, finder.catalogue))
            if errors := [each for each in errors_in(problems) if each.code == Code.WRONG_PACKAGE]:
                raise Refusal(*errors)
