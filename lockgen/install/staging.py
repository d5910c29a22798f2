"""Every download and build happens in the cache, before a working environment is touched."""

import hashlib
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lockgen.install.build.toolkit import TOOLCHAIN
from lockgen.install.layer import make_layer
from lockgen.install.probes import require_imports
from lockgen.install.state import OWN_FOLDER, State, read_state
from lockgen.install.sync import EnvironmentSync
from lockgen.install.wheel_provider import WheelProvider
from lockgen.model.lock import Resolution
from lockgen.runtime.concurrency import exclusively
from lockgen.scan.installed import Environment
from lockgen.session import Session


def prefetch_and_build(
    provider: WheelProvider,
    names: Collection[str],
    image: Environment | None,
    python: Path | None = None,
    suspects: set[str] | None = None,
) -> set[str]:
    """Leaves the wheels of `names` intact in the cache. `python` is the locked one, if that is installed already.

    Returns the packages that had to be fetched again.
    """
    session, selection = provider.session, provider.selection
    items, recipes = selection.items, selection.resolution.recipes
    built = [name for name in names if items[name].from_source]
    to_import = [items[name].build for name in built if items[name].is_compiled_extension]
    whole = bool(to_import) or any(recipes[name].uses_torch for name in provider.unbuilt(built))
    wanted = {*names, *(name for name in items if whole and provider.is_at_hand(name))}
    provider.require_reach(wanted)
    bare = python is not None and not whole and image is None
    conda = {place: packages for place, packages in selection.conda.items() if place != TOOLCHAIN and not bare}
    with scratch_prefix(session, selection.folder, selection.resolution, keep=whole) as stage:
        if image:
            make_layer(session, image, stage)
        elif python and bare:
            session.uv.run(["venv", "--allow-existing", "--no-project", "--python", python, stage])
        staged = replace(selection.only(wanted), conda=conda)
        state = read_state(stage) if whole else State()
        sync = EnvironmentSync(provider, stage, state, set() if suspects is None else suspects)
        sync.fill(staged)
        require_imports(session, stage, to_import)
    return sync.refetched


@contextmanager
def scratch_prefix(
    session: Session, folder: Path, resolution: Resolution, *, keep: bool, purpose: str = ""
) -> Iterator[Path]:
    """With `keep` it outlives a failure, at a path that is the same next time, so that a build can resume."""
    torch, target = resolution.stack.torch, resolution.target
    key = (folder.resolve(), torch and torch.artifact, target.python_minor, target.base, keep)
    stage = session.writable_cache("stages") / (purpose + hashlib.sha256(repr(key).encode()).hexdigest()[:16])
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
