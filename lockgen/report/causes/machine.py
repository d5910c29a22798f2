"""The wording of what the rules find in an installed environment."""

import shlex

from lockgen.model.causes import machine
from lockgen.model.machine import LibraryCopy, PackageCopy
from lockgen.model.problem import Cause
from lockgen.model.symbols import demangle
from lockgen.report.wording import Wording, wording_of

_PLACES = {"user": "the user's site-packages", "pythonpath": "PYTHONPATH", "inherited": "the base Python"}


def word(cause: Cause) -> Wording:
    match cause:
        case machine.BrokenMetadata(path):
            message = f"{path} gives no name and version, so that package was not checked."
            return Wording(message, "reinstall the package, or delete the folder")
        case machine.SecondCopy(used, hidden):
            return _second_copy(used, hidden)
        case machine.UnmetRequirement(build, wanted, present):
            message = f"{build} requires {wanted}, but {present.version} is installed."
            return Wording(message, f"lockgen install {shlex.quote(wanted)}")
        case machine.ShadowedLibraries(copies, others):
            folder, names = copies[0].path.parent, ", ".join(copy.path.name for copy in copies)
            rest = shlex.quote(":".join(map(str, others)))
            return Wording(
                f"LD_LIBRARY_PATH holds {folder}, which has other copies of the environment's {names}. {_harm(copies)}",
                f"export LD_LIBRARY_PATH={rest}" if others else "unset LD_LIBRARY_PATH",
            )
        case machine.AbsentLibraries(build, libraries, for_other_torch, in_part):
            return Wording(
                f"{build} links {', '.join(libraries)}, which neither the environment nor this machine has, "
                f"so {'that part of it' if in_part else 'it'} will fail to load.",
                f"use a build of {build.name} for this torch"
                if for_other_torch
                else "install the library with conda or the system's package manager",
            )
        case machine.OldLibstdcxx(build, needed, path, offered):
            return Wording(
                f"{build} needs GLIBCXX_{needed}, but the C++ library {path} ends at GLIBCXX_{offered}.",
                f"conda install -c conda-forge libstdcxx-ng  # or compile {build.name} on this machine",
            )
        case machine.NoRepair(because, undecided):
            reason, advice, _ = wording_of(because)
            start = "The search for a repair stopped:" if undecided else "No choice of versions repairs this."
            return Wording(f"{start} {reason}", advice)
    raise NotImplementedError(cause)


def _second_copy(used: PackageCopy, hidden: PackageCopy) -> Wording:
    first, second = used.build, hidden.build
    if used.root == hidden.root:
        message = f"{used.root} holds the metadata of both {first} and {second}; its files may be a mix of them."
        return Wording(message, f"run `pip uninstall {first.name}` twice, then install it again")
    if used.site in ("user", "pythonpath"):
        message = f"A second {first} in {_PLACES[used.site]} ({used.root}) hides the environment's {second}."
        off_path = f"take {shlex.quote(str(used.root))} off PYTHONPATH"
        return Wording(message, "export PYTHONNOUSERSITE=1" if used.site == "user" else off_path)
    place = f"{_PLACES.get(hidden.site, 'another folder')} ({hidden.root})"
    message = f"{first} hides a second {second} in {place}, which the packages there were built for."
    return Wording(message, f"keep one {first.name}")


def _harm(copies: tuple[LibraryCopy, ...]) -> str:
    failures = [f"its {copy.path.name} lacks {demangle(copy.lacks)}" for copy in copies if copy.lacks]
    failures += [f"its {copy.path.name} cannot be loaded, as {copy.damage}" for copy in copies if copy.damage]
    if failures:
        return f"torch will load from there and fail: {'; '.join(failures)}."
    if any(copy.is_loaded for copy in copies):
        return "torch will load from there, in place of the versions that it was released with."
    return "`import torch` finds its own first, but what is loaded later or by others may not."
