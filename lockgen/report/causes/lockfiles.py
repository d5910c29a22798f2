"""The wording of `model/causes/lockfiles.py`."""

from lockgen.model.causes.lockfiles import LockLacks, NoLockedFile, OtherPythonLocked, RemovedBySync, StaleLock
from lockgen.report.wording import Wording, listed

_MOST_NAMES = 4


def word(cause: LockLacks | NoLockedFile | OtherPythonLocked | RemovedBySync | StaleLock) -> Wording:
    match cause:
        case LockLacks(build, names, loads_them, may_be_there):
            few = names if len(names) <= _MOST_NAMES + 1 else (*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES} more")
            message = f"{build} requires {listed(few)}, which the lock lacks."
            if loads_them and may_be_there:
                return Wording(f"{message} It imports only if the system has every one of those CUDA libraries.")
            effect = " Without those CUDA libraries it fails to import." if loads_them else ""
            return Wording(message + effect, "add what it lacks to the project, and lock again")
        case StaleLock(tool, lock, requirement, locked):
            wanted = f"{requirement.name}{requirement.specifier}"
            held = f"has {locked}" if locked else "lacks it"
            return Wording(
                f"{lock} is out of date: the project requires {wanted}, and the lock {held}.", f"{tool} lock"
            )
        case OtherPythonLocked(file, allowed, python):
            return Wording(f"{file} requires Python {allowed}, and this is {python}.", f"use Python {allowed}")
        case NoLockedFile(build, target):
            system = f"{target.platform}" + (f" with glibc {target.glibc}" if target.glibc else "")
            message = f"the lock has no file of {build} for Python {target.python_minor} on {system}."
            return Wording(message, "use a Python that it has a wheel for, or lock another release of it")
        case RemovedBySync(tool, names):
            keep = "pass --inexact, or " if tool == "uv" else ""
            message = f"this removes {listed(names)}, which an earlier step installed and the project does not require."
            return Wording(message, f"{keep}install after this step")
