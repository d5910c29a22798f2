"""The rule for a lock that lacks what its members require."""

from collections.abc import Iterator

from packaging.requirements import Requirement

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.causes.lockfiles import LockLacks
from lockgen.model.finding import Severity
from lockgen.model.fixes import Require
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack


def left_out_problems(stack: Stack, catalogue: Catalogue) -> Iterator[Problem]:
    """Only torch is known to load what it requires. For the others, the import check tells whether it matters."""
    for build in stack.values():
        if not (lacking := [each for each in build.left_out if each.requirement.name not in stack]):
            continue
        linked = [each for each in lacking if build.torch and catalogue.libraries.cuda_of_wheel(each.requirement.name)]
        may_be_there = all(each.may_be_there for each in linked)
        severity: Severity = "warning" if may_be_there else "error"
        wanted = tuple(each.requirement for each in lacking)
        # Which releases of them it needs is not known, but the default index's build brings its own.
        wanted = (Requirement(f"{build.name}=={build.version.public}"),) if lacking[0].is_presumed else wanted
        cause = LockLacks(build, tuple(each.requirement.name for each in lacking), bool(linked), may_be_there)
        code = Code.CUDA_RUNTIME if linked else Code.UNMET_REQUIREMENT
        yield Problem(code, cause, severity, build.name, () if may_be_there else (Require(wanted),), related=(build,))
