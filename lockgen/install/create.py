"""`create`: makes an environment from its lock, or brings it back to it."""

import hashlib
import shlex
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.backends.conda.prefix import fetch_conda
from lockgen.formats.lock_format import lock_digest
from lockgen.formats.names import LOCK_FILE, SPEC_FILE, name_of
from lockgen.formats.spec_file import read_spec
from lockgen.formats.transaction import snapshot
from lockgen.install.activation import activation_files, compat_files
from lockgen.install.build.toolkit import lay_out_runtime_toolkit
from lockgen.install.bundle_format import Bundle
from lockgen.install.comparison import Drift, compare
from lockgen.install.guard import guard_files
from lockgen.install.integrity import HashPolicy, content_hash
from lockgen.install.layer import add_shims, find_image, image_problems, layer_files, make_layer, remove_layer
from lockgen.install.libraries import library_layout, may_use_cuda
from lockgen.install.location import (
    activation_command,
    choose_prefix,
    command_line,
    remember_prefix,
    require_plain_path,
    require_same_spec,
)
from lockgen.install.preconditions import installable_lock
from lockgen.install.probes import compile_bytecode, require_imports
from lockgen.install.selection import LAYER_CONDA, Selection, select
from lockgen.install.staging import prefetch_and_build
from lockgen.install.state import (
    CONSTRAINTS,
    OTHER_PREFIX,
    OWN_FOLDER,
    State,
    clock_of,
    is_ours,
    read_state,
    read_suspects,
    require_claimable,
    suspects_file,
    write_state,
)
from lockgen.install.sync import EnvironmentSync
from lockgen.install.wheel_provider import WheelProvider
from lockgen.model.build import TORCH
from lockgen.model.errors import Refusal
from lockgen.model.groups import chosen_groups, with_groups
from lockgen.model.lock import Lock, Resolution, with_compat
from lockgen.model.origin import is_editable
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.report import Report
from lockgen.rules.allow import as_allowed
from lockgen.runtime.concurrency import exclusively
from lockgen.runtime.files import write_atomically
from lockgen.scan.installed import Environment, pip_packages
from lockgen.session import Session

if TYPE_CHECKING:
    from lockgen.install.imports.verdict import Verdict


def create(
    session: Session,
    folder: Path,
    given_prefix: Path | None,
    without: tuple[str, ...],
    build: tuple[str, ...],
    bundle: Bundle | None,
    bytecode: bool,
    import_test: bool = True,
    groups: tuple[str, ...] = (),
    target: str | None = None,
) -> Report:
    may_relock = not (bundle or (folder / LOCK_FILE).exists())
    lock, problems = installable_lock(session, folder, without, bundle, target, given_prefix)
    groups = chosen_groups(groups, lock.inputs.groups)
    resolution = with_groups(lock.pick(), groups)
    layer = resolution.target.base is not None
    prefix = choose_prefix(folder, given_prefix, layer=layer, target=lock.focus)
    require_claimable(prefix)
    if resolution.conda:
        require_plain_path(prefix)
    if given_prefix is None:
        require_same_spec(folder, prefix)
    image, about_image = usable_image(session, resolution, prefix)
    identities = {name: wheel.identity for name, wheel in bundle.built.items()} if bundle else None
    if bundle:
        # A bundle holds every group.
        without, build = (
            (*without, *resolution.stack.keys() & bundle.without),
            (*resolution.stack.keys() & bundle.build,),
        )
    selection = select(session, resolution, folder, without, build, identities)
    retry = partial(
        command_line,
        "create",
        folder,
        given_prefix,
        *lock.target_flags,
        *(f"--group={name}" for name in groups),
        *selection.flags(),
    )
    provider = WheelProvider(session, selection, retry, bundle)
    if not is_ours(prefix):
        provider.require_reach(selection.items)

    # Again, since the checks above can take a while.
    require_claimable(prefix)
    (prefix / OWN_FOLDER).mkdir(parents=True, exist_ok=True)
    with exclusively(prefix / OWN_FOLDER / "lock", session.progress):
        job = Job(session, selection, provider, prefix, image, read_state(prefix))
        job.state.groups, job.state.target = list(groups), lock.focus
        drift = job.update()
        found = job.finish(lock_digest(lock.alone()), import_test=import_test)
        if may_relock and job.verdict and job.verdict.broken:
            lock, problems, notes = _relock(job, lock, problems, job.verdict)
            drift.install |= job.bring_to(lock).items.keys() - selection.items.keys()
            selection, job.state.imported = job.selection, job.selection.requested
            drift.install &= selection.items.keys()
            found = [*notes, *job.finish(lock_digest(lock.alone()), import_test=import_test)]
        told = {(each.code, each.package, each.severity) for each in problems}
        problems += [*about_image, *(each for each in found if (each.code, each.package, each.severity) not in told)]
        if bytecode:
            compile_bytecode(session, prefix)
    if given_prefix is None:
        remember_prefix(folder, lock.focus, prefix)
    removed = sorted({package.name for package in drift.remove} - drift.install)
    if removed:
        # conda puts its own back.
        removed = sorted({*removed} - {package.name for package in pip_packages(prefix)})
    data = {
        "prefix": str(prefix),
        "activate": activation_command(prefix, layer=layer),
        "installed": sorted(drift.install),
        "removed": removed,
        "changed": bool(drift),
        "target": lock.focus,
    }
    return Report((*problems, *selection.departures()), selection.stack, data=data)


def usable_image(session: Session, resolution: Resolution, prefix: Path) -> tuple[Environment | None, list[Problem]]:
    """The base image, if the lock has one, and the warnings about it."""
    image = find_image(session, resolution, read_state(prefix).base_python) if resolution.target.base else None
    problems = image_problems(image, resolution) if image else []
    if errors_in(problems):
        raise Refusal(*problems)
    return image, problems


def _relock(
    job: "Job", lock: Lock, problems: list[Problem], verdict: "Verdict"
) -> tuple[Lock, list[Problem], list[Problem]]:
    """Repairs a lock that this run made. Returns it with the problems of solving, and those of importing."""
    from lockgen.formats.writing import write_locks
    from lockgen.install.imports.repair import Repair
    from lockgen.solver.locking.lock import Draft
    from lockgen.solver.options import Options

    session, folder = job.session, job.selection.folder
    read = snapshot(folder, SPEC_FILE, LOCK_FILE)
    draft = Draft(session, read_spec(folder, session.catalogue), Options(), None, lock, Report(tuple(problems)))
    try:
        draft, notes = Repair(session, job.prefix, job.bring_to).run(draft, verdict)
    except Refusal:
        job.state.import_failed = verdict.packages
        write_state(job.prefix, job.state)
        raise
    return draft.lock, [*draft.report.problems, *write_locks(session, folder, draft.lock, None, read)], notes


@dataclass
class Job:
    """The work on one prefix, while its lock is held."""

    session: Session
    selection: Selection
    provider: WheelProvider
    prefix: Path
    image: Environment | None
    state: State
    verdict: "Verdict | None" = field(default=None, init=False)
    """Of the last import test."""

    def bring_to(self, lock: Lock) -> Selection:
        """Changes what differs, and leaves the environment unfinished but ready to be tried."""
        old, resolution = self.selection, with_groups(lock.pick(), self.state.groups)
        without, build = (resolution.stack.keys() & names for names in (old.without, old.build))
        self.selection = select(self.session, resolution, old.folder, without, build)
        self.provider = WheelProvider(self.session, self.selection, self.provider.retry)
        self.update()
        self._write_settings()
        return self.selection

    def update(self) -> Drift:
        """Returns how it differed."""
        prefix, selection, state = self.prefix, self.selection, self.state
        if state.prefix and (state.base is None) != (self.image is None):
            kind = f"a layer on {state.base}" if state.base else "a conda environment"
            message = f"{prefix} is {kind}, and cannot be turned into what the lock now asks for"
            raise Refusal(Problem.plain(Code.PREFIX_TAKEN, message, fix=OTHER_PREFIX))
        suspects = set(read_suspects(prefix))
        moved = state.prefix not in ("", str(prefix))
        if moved or (self.image and state.base_python not in (None, str(self.image.python))):
            state.forget(set(state.sources))
        if moved:
            # Without their records, conda's packages are linked again, with the new path patched in.
            state.finished = False
            write_state(prefix, state)
            for record in [file for place in selection.conda for file in (prefix / place).glob("conda-meta/*.json")]:
                record.unlink()
        # An editable extension's binaries lie in its project, where `git clean` or another build may have been.
        editable = {name for name, item in selection.items.items() if is_editable(item.artifact.origin)}
        state.forget(self._to_compile(editable))
        now = clock_of(prefix)
        drift = compare(prefix, selection, state, HashPolicy(False, state.checked_ns, suspects, state.accepted))
        base = selection.resolution.target.base
        if not drift and state.finished and state.base == base and not state.lost_parts(prefix):
            state.checked_ns = now
            suspects_file(prefix).unlink(missing_ok=True)
            return drift
        self.provider.require_reach(drift.install)
        suspects.update(*drift.damaged.values())
        refetched = self._prefetch_and_build(drift, suspects)

        state.finished = state.linked = False
        state.imported, state.import_failed = [], []
        state.prefix, state.base = str(prefix), base
        state.without, state.build = list(selection.without), list(selection.build)
        write_state(prefix, state)
        if self.image:
            self._lay_layer(self.image)
        sync = EnvironmentSync(self.provider, prefix, state, suspects, refetched)
        sync.fill(selection)
        layout = library_layout(selection.resolution, prefix, self.session.catalogue)
        if last := layout.last & selection.items.keys():
            sync.install(selection, self.provider.wheels(last))
            layout = library_layout(selection.resolution, prefix, self.session.catalogue)
        suspects_file(prefix).unlink(missing_ok=True)
        if self.image:
            add_shims(self.image, prefix)
        state.variables = lay_out_runtime_toolkit(selection.resolution, prefix) | layout.variables
        return drift

    def finish(self, digest: str, *, import_test: bool) -> list[Problem]:
        prefix, selection, state = self.prefix, self.selection, self.state
        problems = []
        if not state.finished:
            compiled = [item.build for item in selection.items.values() if item.is_compiled_extension]
            problems += require_imports(self.session, prefix, compiled)
        self._write_settings()
        is_native = (name == TORCH or may_use_cuda(self.session.catalogue, name) for name in selection.stack)
        if not state.linked and selection.resolution.target.platform.is_linux and any(is_native):
            from lockgen.install.link_check import link_check

            with self.session.progress.task("Checking that the binaries link"):
                found = link_check(self.session, prefix, selection.resolution.target)
            problems += (as_allowed(each, selection.resolution.allow) for each in found)
        state.finished, state.linked = True, not errors_in(problems)
        if import_test and state.linked and state.imported != selection.requested:
            problems += (each for each in self._import_test() if each not in problems)
        state.spec, state.lock = str(selection.folder.resolve()), digest
        state.without, state.build = list(selection.without), list(selection.build)
        state.bundle = str(self.provider.bundle.root) if self.provider.bundle else None
        if state != read_state(prefix):
            write_state(prefix, state)
        return problems

    def _import_test(self) -> list[Problem]:
        from lockgen.install.imports.verdict import import_requested

        selection, state = self.selection, self.state
        fix = shlex.join(["lockgen", "lock", name_of(selection.folder), "--test-imports"])
        self.verdict = import_requested(self.session, selection, self.prefix, fix)
        state.import_failed = self.verdict.packages
        state.finished = not state.import_failed
        state.imported = selection.requested if state.finished else []
        return self.verdict.problems

    def _prefetch_and_build(self, drift: Drift, suspects: set[str]) -> set[str]:
        """For a working environment, and for a long compile, which resumes only at an unchanging path."""
        for place in drift.conda if self.state.finished else ():
            fetch_conda(self.session, self.selection.conda[place], local=self.provider.local)
        if not (self._to_compile(drift.install) or (self.state.finished and drift.install)):
            return set()
        python = None if "" in drift.conda else self.prefix / "bin" / "python"
        return prefetch_and_build(self.provider, drift.install, self.image, python, suspects)

    def _to_compile(self, names: set[str]) -> set[str]:
        items = self.selection.items
        return {name for name in names if items[name].is_compiled_extension and not self.provider.built(name)}

    def _lay_layer(self, image: Environment) -> None:
        state, files = self.state, layer_files(image)
        if state.layer and (state.base_python != str(image.python) or files.keys() - set(state.layer)):
            remove_layer(self.session, self.prefix, state.layer)
        make_layer(self.session, image, self.prefix)
        state.base_python, state.layer = str(image.python), ["bin/python", "pyvenv.cfg", *files]

    def _write_settings(self) -> None:
        prefix, resolution = self.prefix, self.selection.resolution
        layer_conda = prefix / LAYER_CONDA if self.image and resolution.conda else None
        files = guard_files(prefix, resolution, self.selection.stack, self.session.catalogue)
        files |= activation_files(
            prefix, self.state.variables, prefix / CONSTRAINTS, layer_conda=layer_conda, layer=self.image is not None
        )
        compat = self.session.catalogue.compat(with_compat(resolution.target, resolution.conda))
        if compat and not self.image:
            files |= compat_files(prefix, compat.compat_drivers)
        earlier = self.state.settings
        self.state.settings = {path: hashlib.sha256(text.encode()).hexdigest() for path, text in files.items()}
        for path, text in files.items():
            if (found := content_hash(prefix / path)) != self.state.settings[path]:
                if found != earlier.get(path, found) and (prefix / path).is_file():
                    kept = (prefix / path).replace(prefix / f"{path}.edited-{str(found)[:8]}")
                    self.session.progress.say(f"{path} was edited and is written afresh; your version is now {kept}")
                write_atomically(prefix / path, text)
