"""Rules for the shared libraries that torch and its extensions load."""

import re
from collections.abc import Iterator

from packaging.requirements import Requirement

from lockgen.model.build import TORCH, Build
from lockgen.model.causes.machine import AbsentLibraries, OldLibstdcxx, ShadowedLibraries
from lockgen.model.fixes import Reinstall
from lockgen.model.machine import Machine
from lockgen.model.needs import Binary
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.model.symbols import CUDA_LIBRARY, ESSENTIAL_LIBRARY

_NEVER_SHIPPED = re.compile(r"lib(cuda|nvidia-[\w-]+|nvcuvid|python[\d.]+t?)\.so")


def library_problems(stack: Stack, machine: Machine) -> Iterator[Problem]:
    yield from _shadowed(machine)
    if (torch := stack.torch) and (names := tuple(filter(CUDA_LIBRARY.match, machine.absent.get(TORCH, ())))):
        fix = Reinstall(Requirement(f"{TORCH}=={torch.version}"), with_dependencies=True)
        yield Problem(Code.CUDA_RUNTIME, AbsentLibraries(torch, names), package=TORCH, fixes=(fix,))
    for extension in stack.extensions:
        choices = extension.needs.torch_choices if extension.needs else []
        if torch and (absent := _absent(extension, choices, machine)):
            yield absent
        if machine.libstdcxx:
            path, offered = machine.libstdcxx
            needed = max((min(each.libstdcxx or offered for each in choice) for choice in choices), default=offered)
            if needed > offered:
                yield Problem.of(Code.GLIBC, OldLibstdcxx(extension, needed, path, offered), extension)


def _shadowed(machine: Machine) -> Iterator[Problem]:
    folders = dict.fromkeys(copy.path.parent for copy in machine.library_copies)
    others = tuple(entry for entry in machine.library_path if entry not in folders)
    for folder in folders:
        copies = tuple(copy for copy in machine.library_copies if copy.path.parent == folder)
        fails = any(copy.lacks or copy.damage for copy in copies)
        yield Problem(Code.LIBRARY_SHADOWED, ShadowedLibraries(copies, others), "error" if fails else "warning", TORCH)


def _absent(extension: Build, choices: list[tuple[Binary, ...]], machine: Machine) -> Problem | None:
    def of_cuda(binary: Binary) -> list[str]:
        linked = (name for name in binary.libraries if name in machine.absent.get(binary.path, ()))
        return [name for name in linked if CUDA_LIBRARY.match(name) or ESSENTIAL_LIBRARY.match(name)]

    def of_system(binary: Binary) -> list[str]:
        return [name for name in machine.absent.get(binary.path, ()) if not _NEVER_SHIPPED.match(name)]

    if names := tuple(dict.fromkeys(name for choice in choices for name in min(map(of_cuda, choice), key=len))):
        essential = any(map(ESSENTIAL_LIBRARY.match, names))
        cause = AbsentLibraries(extension, names, for_other_torch=essential, in_part=not essential)
        return Problem.of(Code.CUDA_RUNTIME, cause, extension, severity="error" if essential else "warning")
    # Only where nothing of it can load: many packages hold optional parts for FFmpeg, SoX and the like.
    fewest = [min(map(of_system, reversed(choice)), key=len) for choice in choices]
    if fewest and all(fewest) and machine.lists_system_libraries:
        cause = AbsentLibraries(extension, tuple(dict.fromkeys(name for group in fewest for name in group)))
        return Problem.of(Code.MISSING_LIBRARY, cause, extension, severity="warning")
    return None
