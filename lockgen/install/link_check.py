"""Whether each installed extension fits the torch beside it. The rest was checked when the lock was written."""

from pathlib import Path

from lockgen.formats.lock_format import build_from_table
from lockgen.model.problem import Code, Problem
from lockgen.model.target import Target
from lockgen.rules.audit import audit
from lockgen.scan.installed import read_environment
from lockgen.scan.stack import environment_stack
from lockgen.session import Session

_OF_LINKING = {
    *(Code.TORCH_MISMATCH, Code.CXX11_ABI, Code.CUDA_RUNTIME),
    *(Code.NO_BINARY_FOR_TORCH, Code.UNVERIFIED, Code.UNREADABLE_BINARY),
}


def link_check(session: Session, prefix: Path, target: Target) -> list[Problem]:
    stack = environment_stack(session, read_environment(prefix, outside=False), build_from_table)
    return [problem for problem in audit(stack, target, session.catalogue) if problem.code in _OF_LINKING]
