"""`verify`: whether an environment is what its lock says."""

import os
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from lockgen.formats.consistency import inconsistencies
from lockgen.formats.drift import staleness
from lockgen.formats.spec_file import read_spec
from lockgen.install.comparison import compare
from lockgen.install.integrity import HashPolicy, content_hash
from lockgen.install.layer import find_image, image_problems
from lockgen.install.probes import gpu_tests, has_gpu
from lockgen.install.run import Created, find_created, inside
from lockgen.install.selection import Selection, select
from lockgen.install.state import read_suspects, suspects_file
from lockgen.model.causes.gpu import NewPtx, NoCodeForGpus
from lockgen.model.errors import LockgenError, Refusal
from lockgen.model.fixes import RunCommand
from lockgen.model.lock import with_compat
from lockgen.model.machine import Machine
from lockgen.model.origin import Local
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.report import Report
from lockgen.model.stack import Stack
from lockgen.rules.allow import as_allowed
from lockgen.rules.audit import audit
from lockgen.runtime.files import write_atomically
from lockgen.scan.gpu import installed_kernels
from lockgen.scan.installed import read_environment
from lockgen.session import Session


def verify(
    session: Session,
    folder: Path,
    prefix: Path | None = None,
    *,
    deep: bool = False,
    gpu_test: bool = False,
    target: str | None = None,
) -> Report:
    created = find_created(session, folder, prefix, target)
    resolution, prefix, state = created.resolution, created.prefix, created.state
    if edits := inconsistencies(created.lock, folder):
        raise Refusal(*edits)
    image = find_image(session, resolution, state.base_python) if resolution.target.base else None
    problems = image_problems(image, resolution) if image else []
    selection = _as_created(session, created, folder)
    hash_policy = HashPolicy(deep, state.checked_ns, read_suspects(prefix), state.accepted)
    with session.progress.task("Hashing every file") if deep else nullcontext():
        drift = compare(prefix, selection, state, hash_policy)
    if deep and drift.damaged:
        with suppress(OSError):
            write_atomically(suspects_file(prefix), os.fsencode("\n".join(chain(*drift.damaged.values()))))
    differences = [*drift.problems, *_settings_problems(created)]
    if differences:
        # One command fixes them all.
        differences[-1] = replace(differences[-1], fixes=(RunCommand(created.repair),))
    problems += [*differences, *selection.departures(), *_spec_problems(session, created, folder)]
    if resolution.target.gpus and not errors_in(problems):
        problems += _kernel_problems(session, created, selection.stack)
    undecided = False
    if gpu_test and not errors_in(problems):
        python = inside(prefix, [str(prefix / "bin" / "python")])
        undecided = selection.stack.torch is None or not has_gpu(python)
        if undecided:
            reason = "torch finds no GPU on this machine" if selection.stack.torch else "there is no torch"
            problems.append(Problem.plain(Code.NO_GPU, f"the GPU tests were not run: {reason}"))
        else:
            problems += gpu_tests(session, python, selection.stack)
    return Report(
        tuple(problems),
        selection.stack,
        undecided=undecided,
        data={"prefix": str(prefix), "target": created.lock.focus},
    )


def _kernel_problems(session: Session, created: Created, stack: Stack) -> list[Problem]:
    """For the lock's GPUs and driver, which need not be this machine's."""
    target = with_compat(created.resolution.target, created.resolution.conda)
    machine = Machine(kernels=installed_kernels(read_environment(created.prefix, outside=False)))
    problems = audit(stack, target, session.catalogue, machine)
    allow = created.resolution.allow
    return [as_allowed(problem, allow) for problem in problems if isinstance(problem.cause, NoCodeForGpus | NewPtx)]


def _as_created(session: Session, created: Created, folder: Path) -> Selection:
    resolution, state = created.resolution, created.state
    local = {name for name, recipe in resolution.recipes.items() if isinstance(recipe.source.origin, Local)}
    # A bundle holds the wheels of local projects, and not their folders.
    known = {name: state.sources.get(name, "unknown") for name in local} if state.bundle else None
    without, build = resolution.to_install.keys() & state.without, resolution.recipes.keys() & state.build
    return select(session, resolution, folder, without, build, known)


def _spec_problems(session: Session, created: Created, folder: Path) -> list[Problem]:
    """Matching its lock is not all that was meant, if the spec has moved on."""
    with suppress(LockgenError):
        stale = staleness(read_spec(folder, session.catalogue, created.lock), created.lock, created.state.without)
        return [replace(problem, severity="warning") for problem in stale[:1]]
    return []


def _settings_problems(created: Created) -> list[Problem]:
    prefix, state = created.prefix, created.state
    problems = [
        Problem.plain(Code.GUARD, f"{path} has been changed or removed", "warning")
        for path, sha256 in state.settings.items()
        if content_hash(prefix / path) != sha256
    ]
    problems += [Problem.plain(Code.DRIFT, f"{path} is missing") for path in state.lost_parts(prefix)]
    if state.base != created.resolution.target.base:
        made, locked = (base or "conda's Python" for base in (state.base, created.resolution.target.base))
        problems.append(Problem.plain(Code.DRIFT, f"the environment was made on {made}, but the lock is for {locked}"))
    return problems
