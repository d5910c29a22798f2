"""The wording of the solver's refusals and notes."""

from lockgen.model.build import Build
from lockgen.model.causes import solver
from lockgen.model.causes.rules import OldGlibc
from lockgen.model.errors import did_you_mean
from lockgen.model.origin import PYTORCH_INDEX_URL, Conda, Git, Local, Url
from lockgen.model.problem import Cause
from lockgen.model.target import Target
from lockgen.report.wording import Wording, count, listed, version_range, wording_of

_NEEDS_NAMED = 4
_NO_RELEASE = {
    "unknown-package": "The index has no package named {0.name}.",
    "no-version": "No release matches {0}.",
    "no-source": "{0} has no sdist on the index to build from.",
}


def word(cause: Cause) -> Wording:
    match cause:
        case solver.Unsatisfiable(requirements, because):
            reasons = [wording_of(each) for each in because] or [Wording("No release meets all their requirements.")]
            verdict = f"cannot be installed{' together' if len(requirements) > 1 else ''}."
            message = " ".join([listed(requirements) or "The requirements", verdict, *(r.message for r in reasons)])
            return Wording(message, reasons[0].advice or "loosen or leave out a requirement", reasons[0].detail)
        case solver.HeldBack(build, newest, because, offer):
            # Advice on versions is untried, and may well lead nowhere. Advice on the machine holds.
            reason, advice, _ = wording_of(because)
            advice = advice if isinstance(because, solver.NeedsOtherPython | OldGlibc) else None
            offered = (wording_of(offer).message, *wording_of(offer).detail) if offer else ()
            message = f"{build.name} is held at {build.version} (the newest is {newest}): {reason}"
            return Wording(message, advice, offered)
        case solver.Requires(by, requirement, but, in_every_version):
            need = f"{by} needs {requirement.name}{version_range(requirement.specifier)}"
            need += " (and no other version helps)" if in_every_version else ""
            reason, advice, _ = wording_of(but) if but else Wording("")
            return Wording(f"{need}, and {reason}" if but else f"{need}.", advice)
        case solver.AllRequire(needs):
            each = [f"{one.by} needs {one.requirement.name}{version_range(one.requirement.specifier)}" for one in needs]
            more = [f"{count(len(each) - _NEEDS_NAMED, 'other')} too"] if each[_NEEDS_NAMED:] else []
            return Wording(f"{listed([*each[:_NEEDS_NAMED], *more])}.")
        case solver.FailsWithout(build, requirement, symptom, effect):
            return Wording(f"{build} {effect} without {requirement}{f' ({symptom})' if symptom else ''}.")
        case solver.Given(build, locked=True):
            return Wording(f"the lock has {build}.")
        case solver.Given(Build(origin=Local() | Git() | Url()) as build):
            return Wording(f"{build} comes from a path or a URL, and is never replaced.")
        case solver.Given(build, image):
            owner = "conda provides" if isinstance(build.origin, Conda) else f"{image or 'The environment'} has"
            return Wording(f"{owner} {build}, which is never replaced.")
        case solver.PassedOver(build, compiled, _) if compiled:
            return Wording(f"with {build}, {listed(compiled)} would have to be compiled.")
        case solver.PassedOver(build, _, lowered):
            older = f", but it needs the older {listed(lowered)}" if lowered else ", but another choice came first"
            return Wording(f"{build} would fit{older}.")
        case solver.Unavoidable(because):
            message, _, detail = wording_of(because)
            return Wording(f"{message} No other version that was tried avoids that on this target.", None, detail)
        case solver.NoRelease(requirement, "yanked", elsewhere):
            advice = elsewhere or "require another version, a wheel or a repository by its URL, or a yanked one with =="
            return Wording(f"Every release that matches {requirement} is yanked.", advice)
        case solver.OnlyPrereleases(requirement, newest):
            return Wording(f"Only pre-releases match {requirement} here, the newest being {newest}.")
        case solver.NoRelease(requirement, kind):
            return Wording(_NO_RELEASE[kind].format(requirement))
        case solver.UploadedLater(requirement, uploaded, as_of):
            return Wording(
                f"{requirement} was first uploaded on {uploaded:%Y-%m-%d}, after the as-of date {as_of:%Y-%m-%d}."
            )
        case solver.NoWheel(requirement, target, glibc, pythons):
            message = f"{requirement} has no wheel for {_machine(target)}."
            message += f" Its wheels need glibc {glibc}." if glibc else ""
            return Wording(message + (f" It has wheels for Python {listed(pythons)}." if pythons else ""))
        case solver.NoWheelForTorch(extensions, _, True, nearest):
            message = f"No prebuilt wheel of {listed(e.name for e in extensions)} fits, and --no-build is set."
            return Wording(f"{message} {wording_of(nearest).message}" if nearest else message)
        case solver.NoWheelForTorch(extensions, torch):
            return Wording(f"{listed(extensions)} has no prebuilt wheel for {torch}.")
        case solver.PresumedForTorch(extension, version):
            return Wording(
                f"{extension} was presumably built for torch {version.major}.{version.minor}, which was current at "
                "its upload, though it lacks no symbol on the other torch."
            )
        case solver.NeedsOtherPython(subject, None, target):
            advice = "use the wheel for the target, or require the package by name and let lockgen choose"
            return Wording(f"{subject} cannot be installed on {_machine(target)}.", advice)
        case solver.NeedsOtherPython(subject, needed, target):
            advice = "leave out the target's Python: the image provides it" if subject == target.base else None
            message = f"{subject} needs Python {needed}, and the target has {target.python}."
            return Wording(message, advice or "change the target's Python")
        case solver.NoSuchExtra(build, extras, known):
            advice = did_you_mean(extras[0], known) or f"its extras are: {listed(sorted(known)) or 'none'}"
            return Wording(f"{build} has no extra named {listed(extras, 'or')}.", advice)
        case solver.NotConsidered(Build() as build, because):
            reason, advice, _ = wording_of(because)
            message = f"{build.filename} was skipped: its hash is not known, and it is unreachable ({reason})."
            return Wording(message, advice or "lock again where it can be downloaded")
        case solver.NotConsidered(variant, because):
            message = f"The {variant} builds of the PyTorch index were not considered: {wording_of(because).message}."
            return Wording(message, f"--mirror {PYTORCH_INDEX_URL}=URL")
        case solver.UnknownHash(build):
            return Wording(f"The hash of {build.filename} is not known; `lockgen lock` downloads it to compute it.")
        case solver.GaveUp(tried, last):
            detail = (wording_of(last).message,) if last else ()
            advice = "pin torch, or the package that matters most"
            return Wording(f"Gave up after trying {tried:,} combinations of builds.", advice, detail)
        case solver.TorchWouldMove():
            return _torch_would_move(cause)
        case solver.AlreadyBroken(packages):
            return Wording(f"Already broken before this command, and left unchanged: {', '.join(packages)}.")
    raise NotImplementedError(cause)


def _machine(target: Target) -> str:
    system = f" with glibc {target.glibc}" if target.glibc else f" with macOS {target.macos}" if target.macos else ""
    return f"Python {target.python} on {target.platform}{system}"


def _torch_would_move(cause: solver.TorchWouldMove) -> Wording:
    before, after, advice = cause.before, cause.after, None
    move = f"from {before.version} to {after.version}"
    if before.version == after.version:
        cuda = f" (CUDA {after.torch.cuda})" if after.torch and after.torch.cuda else ""
        move = f"to another build of {after.version}{cuda}"
    if cause.extensions:
        harm = f" under {listed(cause.extensions)}, built for torch {before.version}"
    elif isinstance(before.origin, Conda):
        harm = ", but conda installed it, and the two copies would overwrite each other"
        advice = "install the request with conda, or `conda remove pytorch` and try again"
    else:
        harm = ", but it is a vendor's or your own build, which no index has"
        advice = "name torch too, if it may be replaced"
    return Wording(f"This would move torch {move}{harm}. Nothing was changed.", advice)
