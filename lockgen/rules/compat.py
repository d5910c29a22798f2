"""NVIDIA's forward-compatibility package: when it is in use, and when it would help."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.hardware import meets_floor
from lockgen.model.causes.gpu import RunsThroughCompat, WrongCompat
from lockgen.model.fixes import Fix, RunCommand, UpgradeDriver, UseCompat
from lockgen.model.machine import Libcuda, Machine
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.model.target import Target


def with_loaded_compat(target: Target, catalogue: Catalogue, machine: Machine) -> Target:
    working = (_cuda_of(library, target, catalogue) for library in machine.compat if library.is_loaded)
    return replace(target, cuda_compat=max(filter(None, working), default=target.cuda_compat))


def compat_problems(stack: Stack, target: Target, catalogue: Catalogue, machine: Machine) -> Iterator[Problem]:
    if not (target.driver and (lifted := catalogue.driver(target))):
        return
    for library in machine.compat if target.gpus and lifted == target.driver else ():
        if library.is_loaded:
            cause = WrongCompat(library, target.driver, target.gpus or ())
            yield Problem(Code.DRIVER, cause, "error" if library.driver < target.driver else "warning")
    floor = catalogue.hardware.driver_floor(stack.cuda) if stack.cuda else None
    if stack.cuda and floor and meets_floor(lifted, floor) and not meets_floor(target.driver, floor):
        yield Problem(Code.DRIVER, RunsThroughCompat(stack.cuda, target.driver, target.base), "note")


def driver_fixes(needed: Version, target: Target, catalogue: Catalogue, machine: Machine) -> Iterator[Fix]:
    """A package that is already there comes first. An image has no conda side to add one to."""
    working = catalogue.hardware.compat_toolkits(target) if target.gpus and not target.base else []
    idle = (each for each in machine.compat if _cuda_of(each, target, catalogue) and meets_floor(each.driver, needed))
    if library := next(idle, None):
        folder = shlex.quote(str(library.folder))
        command = f'export LD_LIBRARY_PATH={folder}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"'
        yield RunCommand(command, "NVIDIA's forward-compatibility package")
    yield UpgradeDriver(needed)
    enough = [row.version for row in working if row.driver and meets_floor(row.driver, needed)]
    if enough and not library:
        yield UseCompat(enough[0], _last_in_a_row(enough, catalogue))


def _last_in_a_row(versions: list[Version], catalogue: Catalogue) -> Version:
    """So that the range holds no toolkit that leaves this driver out."""
    gaps = (row.version for row in catalogue.hardware.toolkits if row.version > versions[0])
    gap = next((version for version in gaps if version not in versions), None)
    return max(version for version in versions if gap is None or version < gap)


def _cuda_of(library: Libcuda, target: Target, catalogue: Catalogue) -> Version | None:
    """None where it does not work on the target."""
    rows = catalogue.hardware.compat_toolkits(target)
    return next((row.version for row in rows if row.driver and row.driver.major == library.driver.major), None)
