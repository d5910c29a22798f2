"""`create`: makes an environment from its lock, or brings it back to it."""

import hashlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lockgen.formats.lock_format import lock_digest
from lockgen.install.activation import activation_files
from lockgen.install.build.runtime import install_runtime_toolchain
from lockgen.install.bundle_format import Bundle
from lockgen.install.comparison import Drift, compare
from lockgen.install.guard import guard_files
from lockgen.install.integrity import HashPolicy, content_hash
from lockgen.install.layer import add_shims, find_image, image_problems, layer_files, make_layer, remove_layer
from lockgen.install.location import (
    activation_command,
    choose_prefix,
    command_line,
    remember_prefix,
    require_plain_path,
    require_same_spec,
)
from lockgen.install.preconditions import installable_lock, require_this_machine
from lockgen.install.probes import compile_bytecode, require_imports
from lockgen.install.selection import LAYER_CONDA, Selection, select
from lockgen.install.staging import fetch_conda_side, prefetch_and_build
from lockgen.install.state import (
    CONSTRAINTS,
    claimed,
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
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.report import Report
from lockgen.runtime.files import write_atomically
from lockgen.scan.installed import Environment, pip_packages
from lockgen.session import Session


@dataclass(frozen=True)
class CreateOptions:
    prefix: Path | None = None
    without: tuple[str, ...] = ()
    build: tuple[str, ...] = ()
    bundle: Bundle | None = None
    compile_bytecode: bool = False


def create(session: Session, folder: Path, options: CreateOptions) -> Report:
    bundle = options.bundle
    lock, problems = installable_lock(session, folder, options.without, bundle)
    resolution = lock.pick()
    require_this_machine(resolution.target)
    layer = resolution.target.base is not None
    prefix = choose_prefix(folder, options.prefix, layer=layer)
    require_claimable(prefix)
    if resolution.conda:
        require_plain_path(prefix)
    if options.prefix is None:
        require_same_spec(folder, prefix)
    image = find_image(session, resolution, read_state(prefix).base_python) if layer else None
    problems += image_problems(image, resolution) if image else []
    if errors_in(problems):
        raise Refusal(*problems)
    if bundle:
        identities = {name: wheel.identity for name, wheel in bundle.built.items()}
        selection = select(session, resolution, folder, (*options.without, *bundle.without), bundle.build, identities)
    else:
        selection = select(session, resolution, folder, options.without, options.build)
    supply = WheelProvider(
        session, selection, bundle, partial(command_line, "create", folder, options.prefix, *selection.flags())
    )
    if not is_ours(prefix):
        supply.require_reach(selection.items)

    with claimed(prefix, session.progress):
        job = _Job(session, selection, supply, prefix, image)
        drift = job.update()
        problems += job.finish(lock_digest(lock))
        if options.compile_bytecode:
            compile_bytecode(session, prefix)
    if options.prefix is None:
        remember_prefix(folder, prefix)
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
    }
    return Report((*problems, *selection.departures()), selection.stack, data=data)


class _Job:
    """The work on one prefix, while its lock is held."""

    def __init__(
        self, session: Session, selection: Selection, supply: WheelProvider, prefix: Path, image: Environment | None
    ) -> None:
        self._session = session
        self._selection = selection
        self._supply = supply
        self._prefix = prefix
        self._image = image
        self._state = read_state(prefix)

    def update(self) -> Drift:
        """Returns how it differed."""
        prefix, selection, state = self._prefix, self._selection, self._state
        self._require_same_kind()
        suspects = set(read_suspects(prefix))
        moved = state.prefix not in ("", str(prefix))
        if moved or (self._image and state.base_python not in (None, str(self._image.python))):
            state.forget(set(state.sources))
        if moved:
            # Without their records, conda's packages are linked again, with the new path patched in.
            state.finished = False
            write_state(prefix, state)
            for record in [file for place in selection.conda for file in (prefix / place).glob("conda-meta/*.json")]:
                record.unlink()
        # An editable extension's binaries lie in its project, where `git clean` or another build may have been.
        in_place = (
            name for name, item in selection.items.items() if item.is_compiled_extension and item.artifact.editable
        )
        state.forget({name for name in in_place if not self._supply.built(name)})
        now = clock_of(prefix)
        drift = compare(prefix, selection, state, HashPolicy(False, state.checked_ns, suspects, state.accepted))
        if (
            not drift
            and state.finished
            and state.base == selection.resolution.target.base
            and not state.lost_parts(prefix)
        ):
            state.checked_ns = now
            suspects_file(prefix).unlink(missing_ok=True)
            return drift
        self._supply.require_reach(drift.install)
        suspects.update(*drift.damaged.values())
        refetched = self._rehearse(drift, suspects)

        state.finished = state.linked = False
        state.prefix, state.base = str(prefix), selection.resolution.target.base
        state.without, state.build = list(selection.without), list(selection.build)
        write_state(prefix, state)
        if self._image:
            self._lay_layer(self._image)
        EnvironmentSync(self._session, self._supply, prefix, state, suspects, refetched).fill(selection)
        suspects_file(prefix).unlink(missing_ok=True)
        if self._image:
            add_shims(self._image, prefix)
        state.variables = install_runtime_toolchain(
            self._session, selection.resolution, prefix, local=self._supply.local
        )
        return drift

    def finish(self, digest: str) -> list[Problem]:
        prefix, selection, state = self._prefix, self._selection, self._state
        problems = []
        if not state.finished:
            compiled = [item.build for item in selection.items.values() if item.is_compiled_extension]
            problems += require_imports(self._session, prefix, compiled)
        self._write_settings()
        if not state.linked and TORCH in selection.stack:
            from lockgen.install.link_check import link_check

            with self._session.progress.task("Checking that the binaries link"):
                problems += link_check(self._session, prefix, selection.resolution.target)
        state.finished, state.linked = True, not errors_in(problems)
        state.spec, state.lock = str(selection.folder.resolve()), digest
        state.without, state.build = list(selection.without), list(selection.build)
        state.bundle = str(self._supply.bundle.root) if self._supply.bundle else None
        if state != read_state(prefix):
            write_state(prefix, state)
        return problems

    def _rehearse(self, drift: Drift, suspects: set[str]) -> set[str]:
        """For a working environment, and for a long compile, which resumes only at an unchanging path."""
        selection, supply = self._selection, self._supply
        compiles = any(selection.items[name].is_compiled_extension and not supply.built(name) for name in drift.install)
        if self._state.finished:
            fetch_conda_side(self._session, selection, supply, drift.conda)
        if not (compiles or (self._state.finished and drift.install)):
            return set()
        python = None if "" in drift.conda else self._prefix / "bin" / "python"
        return prefetch_and_build(
            self._session, selection, supply, drift.install, image=self._image, python=python, suspects=suspects
        )

    def _require_same_kind(self) -> None:
        state = self._state
        if state.prefix and (state.base is None) != (self._image is None):
            kind = f"a layer on {state.base}" if state.base else "a conda environment"
            message = f"{self._prefix} is {kind}, and cannot be turned into what the lock now asks for"
            raise Refusal(
                Problem.plain(Code.PREFIX_TAKEN, message, fix="choose another folder with --prefix, or remove that one")
            )

    def _lay_layer(self, image: Environment) -> None:
        state, files = self._state, layer_files(image)
        if state.layer and (state.base_python != str(image.python) or files.keys() - set(state.layer)):
            remove_layer(self._session, self._prefix, state.layer)
        make_layer(self._session, image, self._prefix)
        state.base_python, state.layer = str(image.python), ["bin/python", "pyvenv.cfg", *files]

    def _write_settings(self) -> None:
        prefix, resolution = self._prefix, self._selection.resolution
        layer_conda = prefix / LAYER_CONDA if self._image and resolution.conda else None
        files = guard_files(prefix, resolution, self._selection.stack, self._session.catalogue)
        files |= activation_files(
            prefix, self._state.variables, prefix / CONSTRAINTS, layer_conda=layer_conda, layer=self._image is not None
        )
        self._state.settings = {path: hashlib.sha256(text.encode()).hexdigest() for path, text in files.items()}
        for path, text in files.items():
            if content_hash(prefix / path) != self._state.settings[path]:
                write_atomically(prefix / path, text)
