"""Puts locked conda packages into a prefix."""

import hashlib
import json
import shutil
import time
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from lockgen.backends.conda.channel import package_path, public_channel_url, reach
from lockgen.backends.conda.rattler_calls import run_rattler
from lockgen.model.errors import BadInput, Undecided
from lockgen.model.lock import CondaPackage
from lockgen.model.platform import Platform
from lockgen.model.problem import Code, Problem
from lockgen.model.progress import Advance
from lockgen.runtime.files import COPY_AGAIN, checked_file, sha256_of, write_atomically
from lockgen.runtime.runtime import Runtime

_ARCHIVES = "conda/archives"
_PREFIXES = "conda/prefixes"
_COMPLETE = "conda-meta/lockgen-complete"


def fetch_conda(runtime: Runtime, packages: Sequence[CondaPackage], *, local: Path | None = None) -> list[Path]:
    """The packages' files, each checked against its hash. With `local`, nothing is downloaded."""
    if local is not None:
        return [
            checked_file(local / Path(package_path(one)).name, one.sha256, one.name, COPY_AGAIN) for one in packages
        ]
    files = {package: runtime.settings.cache_dir / _ARCHIVES / package_path(package) for package in packages}
    for package in [package for package, file in files.items() if not file.exists()]:
        files[package] = runtime.writable_cache(_ARCHIVES) / package_path(package)
    missing = [package for package, file in files.items() if not file.is_file() or sha256_of(file) != package.sha256]
    if missing:
        channels = {channel: reach(runtime, channel) for channel in {package.channel for package in missing}}

        def download(package: CondaPackage, advance: Advance) -> None:
            files[package] = runtime.writable_cache(_ARCHIVES) / package_path(package)
            url = channels[package.channel] + package_path(package)
            runtime.http.download(url, files[package], sha256=package.sha256, advance=advance)

        task = runtime.progress.task("Downloading conda packages", sum(one.size for one in missing), in_bytes=True)
        with task as advance, ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda package: download(package, advance), missing))
    return [files[package] for package in packages]


def install_conda(
    runtime: Runtime,
    packages: Sequence[CondaPackage],
    prefix: Path,
    platform: Platform,
    *,
    local: Path | None = None,
    reinstall: Collection[str] = (),
    label: str = "conda packages",
) -> None:
    """Leave exactly `packages` in the prefix, changing only what differs.

    Those named in `reinstall` are unpacked afresh, since damage in a prefix reaches the cache through hard links.
    """
    prefix = prefix.absolute()
    installed = _installed(prefix)
    wanted = {package.name: package.sha256 for package in packages}
    history = prefix / "conda-meta" / "history"
    if installed == wanted and not wanted.keys() & set(reinstall) and history.exists():
        return
    files = fetch_conda(runtime, packages, local=local)
    unpacked = runtime.writable_cache("conda/unpacked")
    for package in packages:
        if package.name in reinstall:
            shutil.rmtree(unpacked / _stem(package), ignore_errors=True)
    channels = {channel: public_channel_url(channel) for channel in {package.channel for package in packages}}
    changed = [package for package in packages if installed.get(package.name) != package.sha256]
    with runtime.progress.task(f"Installing {label}"):
        run_rattler(_link(dict(zip(packages, files, strict=True)), prefix, platform, unpacked, channels, reinstall))
    for package in packages:
        _name_origin(prefix, package, channels[package.channel])
    history.parent.mkdir(parents=True, exist_ok=True)
    with history.open("a", encoding="utf-8") as log:
        log.write(time.strftime("==> %Y-%m-%d %H:%M:%S <==\n# cmd: lockgen create\n"))
        log.writelines(f"+{package.channel}/{package.subdir}::{_stem(package)}\n" for package in changed)


def cached_prefix(
    runtime: Runtime, packages: Sequence[CondaPackage], platform: Platform, label: str, *, local: Path | None = None
) -> Path:
    """A prefix in the cache that holds these packages, made once however many processes ask."""
    from filelock import FileLock

    digest = hashlib.sha256("".join(sorted(package.sha256 for package in packages)).encode()).hexdigest()[:16]
    prefix = runtime.settings.cache_dir / _PREFIXES / digest
    if not (prefix / _COMPLETE).exists():
        prefix = runtime.writable_cache(_PREFIXES) / digest
        if found := next((text for text in ("'", "`", "$(") if text in str(prefix)), None):
            message = f"{label} cannot be installed in {prefix}: its scripts would misread the {found}"
            raise BadInput(message, fix="set LOCKGEN_CACHE_DIR to another folder")
        with FileLock(prefix.with_suffix(".lock")):
            if not (prefix / _COMPLETE).exists():
                shutil.rmtree(prefix, ignore_errors=True)
                install_conda(runtime, packages, prefix, platform, local=local, label=label)
                (prefix / _COMPLETE).touch()
    return prefix


async def _link(
    files: dict[CondaPackage, Path],
    prefix: Path,
    platform: Platform,
    unpacked: Path,
    channels: dict[str, str],
    reinstall: Collection[str],
) -> None:
    from rattler import RepoDataRecord, Subdir, exceptions, install

    try:
        records = []
        for package, file in files.items():
            record = await RepoDataRecord.from_package_archive(file.absolute())
            # The channel patches dependencies after upload; the archive has the old ones.
            record.depends = list(package.depends)
            record.channel = channels[package.channel] + "/"
            records.append(record)
        await install(
            records,
            prefix,
            cache_dir=unpacked,
            platform=Subdir(platform),
            reinstall_packages=set(reinstall),
            execute_link_scripts=True,
            show_progress=False,
        )
    except (exceptions.InstallerError, exceptions.IoError, exceptions.ExtractError, exceptions.LinkError) as error:
        message = f"could not install the conda packages in {prefix}: {' '.join(str(error).split())}"
        raise Undecided(Problem.plain(Code.INSTALL_FAILED, message)) from error


def _installed(prefix: Path) -> dict[str, str | None]:
    """Hashes by name. A record that was cut short is dropped, so that its package is installed again."""
    hashes = {}
    for file in prefix.glob("conda-meta/*.json"):
        try:
            record = json.loads(file.read_bytes())
            hashes[record["name"]] = record.get("sha256")
        except (ValueError, KeyError, TypeError):
            file.unlink()
    return hashes


def _name_origin(prefix: Path, package: CondaPackage, channel: str) -> None:
    """`conda list --explicit` should name the channel, not the file in lockgen's cache."""
    file = prefix / "conda-meta" / f"{_stem(package)}.json"
    record: dict[str, Any] = json.loads(file.read_bytes())
    url = f"{channel}/{package_path(package)}"
    if record.get("url") != url:
        write_atomically(file, json.dumps({**record, "url": url}, indent=2), durable=False)


def _stem(package: CondaPackage) -> str:
    return f"{package.name}-{package.version}-{package.build}"
