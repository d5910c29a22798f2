"""A rehearsal in the cache: every download and build happens there before a working environment is touched."""

import hashlib
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lockgen.backends.conda.solve import fetch_conda
from lockgen.install.layer import make_layer
from lockgen.install.probes import require_imports
from lockgen.install.selection import TOOLCHAIN, Selection
from lockgen.install.state import OWN_FOLDER, State, exclusively, read_state
from lockgen.install.sync import EnvironmentSync
from lockgen.install.wheel_provider import WheelProvider
from lockgen.scan.installed import Environment
from lockgen.session import Session


def prefetch_and_build(
    session: Session,
    selection: Selection,
    supply: WheelProvider,
    names: Collection[str],
    *,
    image: Environment | None,
    python: Path | None = None,
    suspects: set[str] | None = None,
) -> set[str]:
    """Leaves the wheels of `names` sound in the cache. `python` is the locked one, if that is installed already.

    Returns the packages that had to be fetched again.
    """
    items, recipes = selection.items, selection.resolution.recipes
    built = [name for name in names if items[name].from_source]
    to_import = [items[name].build for name in built if items[name].is_compiled_extension]
    whole = bool(to_import) or any(recipes[name].uses_torch and not supply.built(name) for name in built)
    wanted = {*names, *(name for name in items if whole and supply.is_at_hand(name))}
    supply.require_reach(wanted)
    bare = python is not None and not whole and image is None
    conda = {place: packages for place, packages in selection.conda.items() if place != TOOLCHAIN and not bare}
    refetched: set[str] = set()
    with _stage(session, selection, keep=whole) as stage:
        if image:
            make_layer(session, image, stage)
        elif python and bare:
            session.uv.run(["venv", "--allow-existing", "--no-project", "--python", python, stage])
        staged = replace(selection.only(wanted), conda=conda)
        state = read_state(stage) if whole else State()
        EnvironmentSync(session, supply, stage, state, set() if suspects is None else suspects, refetched).fill(staged)
        require_imports(session, stage, to_import)
    return refetched


def fetch_conda_side(session: Session, selection: Selection, supply: WheelProvider, places: Collection[str]) -> None:
    for place in places:
        fetch_conda(session, selection.conda[place], local=supply.local)


@contextmanager
def _stage(session: Session, selection: Selection, *, keep: bool) -> Iterator[Path]:
    """With `keep` it outlives a failure, at a path that is the same next time, so that a build can resume."""
    torch, target = selection.resolution.stack.torch, selection.resolution.target
    key = (selection.folder.resolve(), torch and torch.artifact, target.python_minor, target.base, keep)
    stage = session.writable_cache("stages") / hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    with exclusively(stage.with_suffix(".lock"), session.progress):
        if not keep or not (stage / OWN_FOLDER).is_dir():
            _remove(stage)
        (stage / OWN_FOLDER).mkdir(parents=True, exist_ok=True)
        try:
            yield stage
            keep = False
        finally:
            if not keep:
                _remove(stage)


def _remove(stage: Path) -> None:
    # The record goes first: what a kill leaves must not pass for a stage.
    shutil.rmtree(stage / OWN_FOLDER, ignore_errors=True)
    shutil.rmtree(stage, ignore_errors=True)
