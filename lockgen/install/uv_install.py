"""Has uv put exactly the given wheels into a prefix."""

import os
import shutil
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from lockgen.backends.uv.errors import BadWheel, DiskFull
from lockgen.formats import toml_text
from lockgen.install.wheel_provider import Wheel, WheelProvider
from lockgen.model.errors import Undecided
from lockgen.model.problem import Code, Problem
from lockgen.session import Session

_SECOND_CHANCES = 3


def install_wheels(provider: WheelProvider, python: Path, wheels: Sequence[Wheel], *, replace: bool = False) -> None:
    """Without `replace`, none of them may be installed yet: uv would keep the same version from another build.

    With it, uv has all the files before it removes anything.
    """
    session = provider.session
    options = ["--python", str(python), *(["--reinstall"] if replace else [])]
    options += _lend_wheels(session, [wheel.name for wheel in wheels])
    for chances in reversed(range(_SECOND_CHANCES + 1)):
        try:
            _install(session, options, wheels)
            return
        except DiskFull as error:
            fix = "free some space, or move the cache with LOCKGEN_CACHE_DIR or the environment with --prefix"
            raise Undecided(Problem.plain(Code.SYSTEM, "the disk is full", fix=fix, detail=error.detail)) from None
        except BadWheel as error:
            failed = next((wheel for wheel in wheels if wheel.name == error.name), None)
            if failed and isinstance(failed.where, Path):
                message = f"{failed.where} is damaged, or is not the locked file; it was not used"
                problem = Problem.plain(Code.HASH_MISMATCH, message, package=failed.name, detail=error.detail)
                raise Undecided(problem) from None
            if not failed or not chances:
                raise
            # uv does not retry a corrupt file, and keeps one with a wrong hash in its cache.
            provider.fetch(failed.name)
            wheels = provider.wheels([wheel.name for wheel in wheels], afresh=True)


def forget(session: Session, names: Collection[str]) -> None:
    """Drops their unpacked copies, which share their files with every environment."""
    session.progress.say(f"Fetching {', '.join(sorted(names))} again: the cache's copy is damaged")
    # Without --force it waits for every other uv that uses the cache.
    session.uv.run(["cache", "clean", "--force", "--", *sorted(names)])


def _install(session: Session, options: Sequence[str], wheels: Sequence[Wheel]) -> None:
    file = session.scratch / "pylock.toml"
    entries = "".join(_entry(session, wheel) for wheel in wheels)
    file.write_text(f'lock-version = "1.0"\ncreated-by = "lockgen"\n{entries}', encoding="utf-8")
    sizes = {wheel.name: wheel.size for wheel in wheels}
    label = f"Installing {wheels[0].name if len(wheels) == 1 else f'{len(wheels)} Python packages'}"
    with session.progress.task(label, sum(sizes.values()) or None, in_bytes=True) as advance:
        command = ["pip", "install", *options, "--require-hashes", "--no-deps", "-r", str(file)]
        session.uv.run(command, downloaded=lambda name: advance(sizes.pop(name, 0)))


def _entry(session: Session, wheel: Wheel) -> str:
    """With no version: flash-attn's wheels have a label in their names that their metadata lacks."""
    key = "path" if isinstance(wheel.where, Path) else "url"
    file = {"name": wheel.filename, key: str(wheel.where), "hashes": {"sha256": wheel.sha256}}
    # Unless the index is named, uv downloads again what it has, from any server that sends no cache headers.
    index = {"index": session.public_index_url} if key == "url" else {}
    return "[[packages]]\n" + toml_text.section((), {"name": wheel.name, **index, "wheels": [file]})


def _lend_wheels(session: Session, names: Iterable[str]) -> list[str]:
    """Shows uv the shared cache's unpacked wheels of these packages, and returns the options to install them with.

    uv locks and writes even to read, so where the cache is read-only, as a cluster's often is, it has a private one.
    """
    shared, private = session.settings.cache_dir / "uv", session.writable_cache("uv")
    if shared == private:
        return []
    notice = f"The cache in {shared.parent} is read-only: what it lacks is fetched for this run alone"
    session.once("read-only cache", partial(session.progress.say, notice))
    for name in names:
        # Only once: a wheel that turns out to be damaged is dropped from the private cache, and must not come back.
        session.once(f"lent {name}", partial(_lend, name, shared, private))
    # A hard link to a symbolic link would leave the environment pointing into the cache.
    return ["--link-mode", "copy"]


def _lend(name: str, shared: Path, private: Path) -> None:
    for folder in (*shared.glob(f"wheels-v*/pypi/{name}"), *shared.glob(f"wheels-v*/index/*/{name}")):
        for record in folder.glob("*.http"):
            # What cannot be read is downloaded.
            with suppress(OSError):
                archive = record.with_suffix("").resolve(strict=True)
                copy = private / archive.parent.name / archive.name
                if not copy.exists():
                    _link_tree(archive, copy)
                (private / folder.relative_to(shared)).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(record, private / record.relative_to(shared))


def _link_tree(source: Path, copy: Path) -> None:
    """File by file, since uv does not follow a link to a folder."""
    copy.mkdir(parents=True)
    for entry in os.scandir(source):
        if entry.is_dir():
            _link_tree(Path(entry.path), copy / entry.name)
        elif source.suffix == ".dist-info":
            # uv's copy would keep a read-only mode, and it rewrites these.
            shutil.copyfile(entry.path, copy / entry.name)
        else:
            os.symlink(entry.path, copy / entry.name)
