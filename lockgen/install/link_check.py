"""Whether each installed extension fits the torch beside it, and each package has its CUDA libraries."""

from pathlib import Path

from lockgen.formats.lock_format import build_from_table
from lockgen.model.problem import Code, Problem
from lockgen.model.target import Target
from lockgen.rules.audit import audit
from lockgen.scan.installed import read_environment
from lockgen.scan.libraries.installed import installed_libraries
from lockgen.scan.stack import environment_stack
from lockgen.session import Session

_OF_LINKING = {
    *(Code.TORCH_MISMATCH, Code.CXX11_ABI, Code.CUDA_RUNTIME, Code.MISSING_LIBRARY),
    *(Code.NO_BINARY_FOR_TORCH, Code.UNVERIFIED, Code.UNREADABLE_BINARY),
}


def link_check(session: Session, prefix: Path, target: Target) -> list[Problem]:
    environment, catalogue = read_environment(prefix, outside=False), session.catalogue
    stack = environment_stack(session, environment, build_from_table)
    problems = audit(installed_libraries(environment, stack, target.platform, catalogue), target, catalogue)
    return [problem for problem in problems if problem.code in _OF_LINKING]
