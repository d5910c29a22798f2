"""The wording of what `check` finds in a plan."""

from lockgen.model.causes import plans
from lockgen.model.problem import Cause, Code
from lockgen.report.wording import Wording, wording_of

_LOOSEN = "loosen one of the conflicting requirements"
_DOUBTS: dict[plans.Doubt, str] = {
    "patched": "The plan seems to edit that code, so it may import all the same.",
    "python": "Which Python the plan runs is only a guess (--python).",
    "already-there": "If an older release is there before the plan starts, it stays, and may do.",
    "other-index": "The step's other index, which was not read, may have the real one.",
}


def word(cause: Cause) -> Wording:
    match cause:
        case plans.StepMovesTorch(extension, old, new, mover, effect):
            change = f"swaps torch {old} for another build of it" if old == new else f"moves torch from {old} to {new}"
            message = f"{mover or 'This step'} {change} under {extension}, which was built for the old one."
            reason, advice, _ = wording_of(effect.cause)
            return Wording(message if effect.code == Code.TORCH_MISMATCH else f"{message} {reason}", advice)
        case plans.ImageTorchReplaced(broken):
            return Wording(
                f"This replaces the image's torch, so these packages of the image no longer load: {', '.join(broken)}. "
                "The plan does not ask for them, but some packages import whatever is installed."
            )
        case plans.StaleCachedWheel(extension, made_for, torch, tool):
            return Wording(
                f"{tool} reuses a cached wheel of {extension} that was built for {made_for}, "
                f"but the environment now has {torch}.",
                "pass --no-cache-dir",
            )
        case plans.BuiltInIsolation(effect, made_for):
            return _with(effect, f"Its isolated build installed its own {made_for}.")
        case plans.CheckedOnSubstitute(effect):
            substitute = "A release from the index was checked in place of the git repository"
            return _with(effect, f"{substitute}, so the real result may differ.")
        case plans.MayWork(effect, doubt):
            return _with(effect, _DOUBTS[doubt])
        case plans.MissingAtBuild():
            return _missing_at_build(cause)
        case plans.NoTorchAtBuild(build, tool, is_installed, is_in_step):
            reason = "no torch is installed yet"
            if is_installed:
                reason = f"{tool} builds it in isolation, where there is no torch"
            elif is_in_step:
                reason = f"{tool} builds it before it installs anything, torch included"
            advice = "install torch in an earlier step, and pass --no-build-isolation"
            return Wording(f"{build} imports torch while it is being built, and {reason}.", advice)
        case plans.StepHasNoSolution(tool, target, explanation, has_unread_index):
            message = f"{tool} finds no solution on Python {target.python_minor}. {explanation}"
            if has_unread_index:
                return Wording(f"{message} The step's other index, which was not read, may have one.")
            return Wording(message, _LOOSEN)
        case plans.WrongCompanion(asked, torch, companion):
            return Wording(
                f"conda finds no solution: {torch} goes with {asked.name} {companion}, not {asked}.", _LOOSEN
            )
    raise NotImplementedError(cause)


def _missing_at_build(cause: plans.MissingAtBuild) -> Wording:
    need = cause.needs[0]
    where = f"{cause.tool} builds it in isolation" if cause.isolated else "it is built"
    lack = f" with {need.provider} {cause.found}, which does not have it" if cause.found else ", where nothing has it"
    last = f" The nearest release that has it is {need.provider} {need.nearest}." if need.nearest else ""
    wanted = " ".join(f'"{text}"' for text in cause.requires)
    imported = f"{need.dotted} ({need.file}:{need.line})"
    return Wording(
        f"{cause.build} imports {imported} while it is being built, and {where}{lack}.{last}",
        f"install {wanted} in an earlier step, and pass --no-build-isolation"
        if wanted
        else "use another release of it",
    )


def _with(cause: Cause, remark: str) -> Wording:
    wording = wording_of(cause)
    return wording._replace(message=f"{wording.message} {remark}")
