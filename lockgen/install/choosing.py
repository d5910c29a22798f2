"""Which of a lock's targets an environment on this machine is for."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from lockgen.catalogue.hardware import meets_floor
from lockgen.formats.consistency import in_target
from lockgen.install.location import choose_prefix
from lockgen.install.state import is_ours, read_state
from lockgen.model.errors import Refusal
from lockgen.model.lock import DEFAULT_TARGET, Lock, with_compat
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.target import Target
from lockgen.report.wording import listed
from lockgen.rules.allow import as_allowed
from lockgen.scan.machine import TargetHints, local_glibc, local_gpus, local_macos, local_platform
from lockgen.session import Session

_SCHEDULERS = ("sbatch", "qsub", "bsub")


def target_to_create(session: Session, folder: Path, lock: Lock, asked: str | None, prefix: Path | None) -> str:
    """An environment stays with the target that it was made for."""
    if asked is not None or len(lock.resolutions) == 1:
        return lock.focused(asked).focus
    if prefix and (made_for := _made_for(folder, prefix)) in lock.resolutions:
        return made_for
    return target_here(session, lock, () if prefix else _made(folder, lock))


def target_created(session: Session, folder: Path, lock: Lock, asked: str | None, prefix: Path | None) -> str:
    """That of the environment which `run` and `verify` mean."""
    if asked is not None:
        return lock.focused(asked).focus
    if prefix:
        return made_for if (made_for := _made_for(folder, prefix)) in lock.resolutions else DEFAULT_TARGET
    if len(lock.resolutions) == 1:
        return DEFAULT_TARGET
    made = [name for name in _made(folder, lock) if not misfit(lock.pick(name).target)]
    return made[0] if len(made) == 1 else target_here(session, lock, made, among=made)


def target_here(session: Session, lock: Lock, made: Sequence[str] = (), among: Sequence[str] = ()) -> str:
    """The one that fits this machine best. Where several do, one that has been `made` here already."""
    names = among or list(lock.resolutions)
    misfits = {name: problem for name in names if (problem := misfit(lock.pick(name).target, name))}
    usable = [name for name in names if name not in misfits]
    too_new = [name for name in misfits if lock.pick(name).target.platform == local_platform()]
    if not usable:
        meant = too_new or names
        raise Refusal(in_target(meant[0], misfits[meant[0]]) if too_new or len(names) == 1 else _no_platform(lock))
    # The only one left may be a CI runner's, on a machine that one of those was meant for.
    if len(usable := _by_image(session, lock, usable)) == 1 and not too_new:
        return usable[0]
    here = local_gpus(session.catalogue)
    best = _for_gpus(session, lock, usable, here) if here.gpus else _for_no_gpu(lock, usable)
    if len(best) > 1 and len(familiar := [name for name in best if name in made]) == 1:
        best = familiar
    if len(best) == 1:
        return best[0]
    if not best and here.gpus and (meant := _for_gpus(session, lock, too_new, here)):
        raise Refusal(in_target(meant[0], misfits[meant[0]]))
    machine = f"has {listed(here.gpus)}" if here.gpus else "shows no GPU"
    machine += f" and driver {here.driver}" if here.gpus and here.driver else ""
    verdict = f"it could be for {listed(best, 'or')}" if best else "no target was locked for that"
    detail = tuple(f"{name}: {lock.pick(name).target}" for name in best or usable)
    fix = f"pass {listed((f'--target {name}' for name in best or usable), 'or')}"
    raise Refusal(Problem.plain(Code.WHICH_TARGET, f"this machine {machine}, and {verdict}", fix=fix, detail=detail))


def misfit(target: Target, name: str = DEFAULT_TARGET) -> Problem | None:
    """Why this machine cannot run what was locked for it. Environments are often made where there is no GPU."""
    glibc, macos = local_glibc(), local_macos()
    table = "[target]" if name == DEFAULT_TARGET else f"[targets.{name}]"
    if local_platform() != target.platform:
        message = f"the lock is for {target.platform}, and this machine is {local_platform() or 'not supported'}"
        return Problem.plain(Code.PLATFORM, message, fix="run this on the target, or in a container")
    if glibc and target.glibc and glibc < target.glibc:
        message = f"the lock is for glibc {target.glibc} or later, and this machine has {glibc}"
        return Problem.plain(Code.GLIBC, message, fix=f'set glibc = "{glibc}" under {table} and lock again')
    if macos and target.macos and macos < target.macos:
        message = f"the lock is for macOS {target.macos} or later, and this machine has {macos}"
        return Problem.plain(Code.PLATFORM, message, fix=f'set macos = "{macos}" under {table} and lock again')
    return None


def _no_platform(lock: Lock) -> Problem:
    here = local_platform()
    detail = tuple(f"{name}: {resolution.target}" for name, resolution in lock.resolutions.items())
    fix = f'add a [targets.NAME] with platform = "{here}" to the spec, and lock again' if here else None
    message = f"no target of the lock is for this machine, which is {here or 'not supported'}"
    return Problem.plain(Code.PLATFORM, message, fix=fix, detail=detail)


def _by_image(session: Session, lock: Lock, names: list[str]) -> list[str]:
    """Inside an image, its layers; elsewhere, the targets that need none."""
    from lockgen.install.layer import find_image

    def is_here(name: str) -> bool:
        try:
            return bool(find_image(session, lock.pick(name)))
        except Refusal:
            return False

    layers = [name for name in names if lock.pick(name).target.base]
    if len(names) == 1:
        return names
    return list(filter(is_here, layers)) or [name for name in names if name not in layers] or names


def _for_no_gpu(lock: Lock, names: list[str]) -> list[str]:
    """A machine that can submit jobs is a login node, whose environments are for other machines."""
    plain = [name for name in names if not lock.pick(name).target.gpus]
    if not plain or (len(plain) < len(names) and any(map(shutil.which, _SCHEDULERS))):
        return names
    return _closest(lock, plain, lambda target: (target.cpu_only,))


def _for_gpus(session: Session, lock: Lock, names: list[str], here: TargetHints) -> list[str]:
    """Those locked for these GPUs and this driver or an older one; failing that, those that would work all the same."""
    from lockgen.rules.audit import audit

    archs = {gpu.arch for gpu in here.gpus or ()}

    def is_stated(target: Target) -> bool:
        has_driver = not (here.driver and target.driver) or meets_floor(here.driver, target.driver)
        return has_driver and archs <= {gpu.arch for gpu in target.gpus or ()}

    def works(name: str) -> bool:
        resolution = lock.pick(name)
        target = with_compat(replace(resolution.target, gpus=here.gpus, driver=here.driver), resolution.conda)
        problems = audit(resolution.stack, target, session.catalogue)
        return not resolution.target.cpu_only and not errors_in(as_allowed(each, resolution.allow) for each in problems)

    fitting = [name for name in names if is_stated(lock.pick(name).target)] or list(filter(works, names))
    return _closest(lock, fitting, lambda target: (target.driver or Version("0"), -len(target.gpus or ())))


def _closest(lock: Lock, names: list[str], merit: Callable[[Target], tuple[object, ...]]) -> list[str]:
    """Then the one that asks most of the system; then the default."""
    targets = {name: lock.pick(name).target for name in names}
    ranks = {
        name: (merit(each), each.glibc or each.oldest_macos, name == DEFAULT_TARGET) for name, each in targets.items()
    }
    return [name for name in names if ranks[name] == max(ranks.values())]


def _made(folder: Path, lock: Lock) -> list[str]:
    return [name for name in lock.resolutions if is_ours(choose_prefix(folder, None, layer=False, target=name))]


def _made_for(folder: Path, given: Path) -> str:
    """Empty where nothing has been made there."""
    state = read_state(choose_prefix(folder, given, layer=False))
    return state.target if state.prefix else ""
