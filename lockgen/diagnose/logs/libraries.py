"""The cause of an error that names a CUDA library, where the text lists the packages that hold and need it."""

from dataclasses import replace

from packaging.requirements import Requirement

from lockgen.diagnose.logs.facts import LogFacts
from lockgen.model.build import TORCH
from lockgen.model.causes.libraries import SharedFiles, UnmetLibraries
from lockgen.model.libraries import cuda_in_name, soname_parts
from lockgen.model.problem import Problem
from lockgen.model.stack import Stack
from lockgen.model.target import Gpu, Target
from lockgen.rules.audit import audit
from lockgen.scan.libraries.contents import Contents
from lockgen.scan.libraries.stack import Setting, with_libraries

_SOME_GPU = (Gpu("sm_80", 80),)
"""Such an error comes only from a machine that has one."""


def library_cause(facts: LogFacts, library: str, position: int, target: Target) -> Problem | None:
    """`library` is the soname that was not found, or the bare name of one that was loaded and lacks a symbol.

    None unless the text shows another major or a twin: otherwise the library may only be off the loader's path.
    """
    catalogue, known = facts.catalogue, facts.catalogue.libraries
    names = {*known.loading_packages, *known.wheel_names} - {TORCH}
    stack = Stack(filter(None, [facts.torch(position), *(facts.build(name, position) for name in sorted(names))]))
    missing = soname_parts(library)

    def last_writer(first: str, second: str, path: str) -> str:
        """The error shows that it is not the copy for torch's CUDA or, with no torch named, not the newer."""
        if stack.cuda:
            return second if cuda_in_name(first) == stack.cuda.major else first
        return min(first, second, key=lambda name: stack[name].version)

    contents = {
        name: Contents(dict.fromkeys(sonames, name))
        for name, build in stack.items()
        if (sonames := known.of_wheel(build))
    }
    setting = Setting(
        [Requirement(name) for name in stack],
        outside=lambda build, soname: soname_parts(soname) != missing,
        last_writer=last_writer,
        is_system_known=True,
    )
    stack = with_libraries(stack, contents, facts.platform, catalogue, setting)
    for problem in audit(stack, replace(target, driver=None, gpus=target.gpus or _SOME_GPU), catalogue):
        match problem.cause:
            case UnmetLibraries(_, needs, rival) if rival and missing in map(soname_parts, needs):
                return replace(problem, severity="error")
            case SharedFiles(file=file) if missing is None and file.startswith(f"lib{library}"):
                return replace(problem, severity="error")
    return None
