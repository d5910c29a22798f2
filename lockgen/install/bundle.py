"""`bundle`: gathers everything that `create --from` needs on a machine with no network."""

import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from lockgen.artifacts import fetch_artifact
from lockgen.backends.conda.prefix import fetch_conda
from lockgen.formats.lock_format import lock_digest, read_lock
from lockgen.formats.names import LOCK_FILE, SPEC_FILE
from lockgen.install.bundle_format import MANIFEST, BuiltWheel, Bundle, read_bundle, write_manifest
from lockgen.install.bundle_tool import LAUNCHER, add_tool
from lockgen.install.layer import find_image
from lockgen.install.location import command_line
from lockgen.install.preconditions import installable_lock
from lockgen.install.selection import Selection, select
from lockgen.install.staging import prefetch_and_build
from lockgen.install.wheel_provider import WheelProvider
from lockgen.model.errors import BadInput, Refusal
from lockgen.model.origin import Local
from lockgen.model.problem import Code, Problem
from lockgen.model.report import Report
from lockgen.runtime.concurrency import in_parallel
from lockgen.runtime.files import read_text, replacing, sha256_of
from lockgen.session import Session


def make_bundle(
    session: Session,
    folder: Path,
    root: Path,
    without: Collection[str] = (),
    build: Collection[str] = (),
    target: str | None = None,
) -> Report:
    record = _earlier_record(root, folder)
    lock, problems = installable_lock(session, folder, without, target=target)
    resolution = lock.pick()
    selection = select(session, resolution, folder, without, build)
    retry = partial(command_line, "bundle", folder, None, str(root), *lock.target_flags, *selection.flags())
    provider = WheelProvider(session, selection, retry)
    provider.require_reach(selection.items)

    items = selection.items
    files = in_parallel(provider.fetch, [name for name, item in items.items() if not item.from_source])
    files += fetch_conda(session, [package for packages in selection.conda.values() for package in packages])
    later = _build_here(session, selection, provider)
    for name in later:
        files += _sources(session.at(folder), selection, name)
        message = f"{name} is bundled as source: it can be built only inside {resolution.target.base}"
        problems.append(Problem.plain(Code.BUILT_LATER, message, "note", name))
    wheels = {name: wheel for name, item in items.items() if item.from_source and (wheel := provider.built(name))}
    for name in wheels:
        if isinstance(origin := items[name].artifact.origin, Local) and origin.editable:
            where = (folder / origin.path).resolve()
            message = f"{name} is editable: its source is not bundled, and has to be at {where} on the other machine"
            problems.append(Problem.plain(Code.EDITABLE, message, "warning", name))

    bundle = Bundle(root.absolute(), folder.resolve().name, "", selection.without, selection.build, target=lock.focus)
    write_manifest(bundle)
    placed = _place([*files, *wheels.values()], bundle.files)
    for file in set(bundle.files.iterdir()) - placed:
        if file.is_file() and sha256_of(file) in record:
            file.unlink()
    _place([folder / SPEC_FILE, folder / LOCK_FILE], bundle.spec_folder, link=False)
    add_tool(session, root, resolution.target)
    built = {name: BuiltWheel(wheel.name, sha256_of(wheel), items[name].identity) for name, wheel in wheels.items()}
    write_manifest(replace(bundle, lock=lock_digest(lock), built=built, spec=sha256_of(folder / SPEC_FILE)))
    size = sum(file.stat().st_size for file in root.rglob("*") if file.is_file())
    data = {"bundle": str(root), "launcher": str(root / LAUNCHER), "bytes": size, "target": lock.focus}
    return Report((*problems, *selection.departures()), selection.stack, data=data)


def _earlier_record(root: Path, folder: Path) -> str:
    """The manifest and the lock of the bundle in `root`, which between them hold the hash of each of its files."""
    if not os.path.lexists(root) or (root.is_dir() and not os.listdir(root)):
        return ""
    message = f"{root} exists and is not a bundle, so it is left alone"
    with suppress(BadInput):
        earlier = read_bundle(root, unfinished=True)
        copy = replace(earlier, name=folder.resolve().name).spec_folder
        message = f"{copy} is not as it was bundled, so it is left alone"
        lock = read_lock(copy)
        as_bundled = lock is not None and (lock_digest(lock) == earlier.lock or lock == read_lock(folder))
        if earlier.spec and (copy / SPEC_FILE).exists():
            as_bundled &= sha256_of(copy / SPEC_FILE) in (earlier.spec, sha256_of(folder / SPEC_FILE))
        if as_bundled or not earlier.lock or not (copy / SPEC_FILE).exists():
            records = (root / MANIFEST, earlier.spec_folder / LOCK_FILE)
            return "".join(read_text(file) for file in records if file.exists())
    raise Refusal(Problem.plain(Code.PREFIX_TAKEN, message, fix="name another folder, or remove that one"))


def _build_here(session: Session, selection: Selection, provider: WheelProvider) -> list[str]:
    """Returns those that must wait for the base image."""
    resolution = selection.resolution
    unbuilt = sorted(provider.unbuilt(selection.items))
    if not unbuilt:
        return []
    try:
        image = find_image(session, resolution) if resolution.target.base else None
    except Refusal:
        if not all(selection.items[name].artifact.is_download for name in unbuilt):
            raise
        return unbuilt
    prefetch_and_build(provider, unbuilt, image)
    return []


def _sources(session: Session, selection: Selection, name: str) -> list[Path]:
    resolution = selection.resolution
    recipe = resolution.recipes[name]
    artifacts = [*((tool.name, tool.artifact) for tool in recipe.requires), (name, recipe.source)]
    files = [fetch_artifact(session, package, artifact) for package, artifact in artifacts if artifact]
    return files + fetch_conda(session, resolution.toolchains.get(recipe.toolchain or "", ()))


def _place(files: Iterable[Path], folder: Path, *, link: bool = True) -> set[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    by_name = {file.name: file for file in files}
    for name, file in by_name.items():
        with replacing(folder / name) as draft:
            if link and file.stat().st_dev == folder.stat().st_dev and file.stat().st_uid == os.getuid():
                os.link(file, draft)
            else:
                shutil.copyfile(file, draft)
    return {folder / name for name in by_name}
