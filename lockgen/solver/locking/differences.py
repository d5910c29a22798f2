"""The notes on what the targets of a lock do not share."""

from collections.abc import Collection, Iterator

from lockgen.model.build import TORCH
from lockgen.model.causes.targets import NotShared
from lockgen.model.errors import did_you_mean
from lockgen.model.lock import Lock
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import name_in


def not_shared(lock: Lock, kept: Collection[str] = ()) -> Iterator[Problem]:
    """One for each package that was asked for, and one for all the rest. 2.9.1+cpu and 2.9.1 are one release."""
    if len(lock.resolutions) == 1:
        return
    versions: dict[str, dict[str, str]] = {}
    main = {TORCH}
    conda = set(map(name_in, lock.inputs.conda))
    for target, resolution in sorted(lock.resolutions.items()):
        main.update(resolution.roots)
        for name, build in resolution.stack.items():
            versions.setdefault(name, {})[target] = build.version.public
        for package in (each for each in resolution.conda if name_in(each.name) in conda):
            versions.setdefault(f"conda's {package.name}", {})[target] = package.version
    differing = {name: held for name, held in sorted(versions.items()) if len(set(held.values())) > 1}
    for name in sorted(main & differing.keys()):
        held = differing.pop(name)
        yield Problem(
            Code.NOT_SHARED, NotShared({name: held}, tuple(each for each in held if each in kept)), "note", name
        )
    if differing:
        yield Problem(Code.NOT_SHARED, NotShared(differing, ()), "note")


def unused_without(lock: Lock) -> Iterator[Problem]:
    """A name that no target has is likely to be misspelt."""
    resolutions = lock.resolutions
    known = {name_in(name) or "" for name in lock.package_names}
    known |= {name_in(text) or "" for texts in (lock.inputs.requires, *lock.inputs.groups.values()) for text in texts}
    for target, resolution in resolutions.items():
        for name in sorted({*resolution.without} - known):
            message = f"[targets.{target}] leaves out {name}, which no target has"
            yield Problem.plain(Code.UNUSED_SETTINGS, message, "warning", name, did_you_mean(name, known))
