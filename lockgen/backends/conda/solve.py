"""Solves conda packages for a target, with rattler. The entry point of the conda side."""

import hashlib
import math
import platform as this_machine
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, replace
from datetime import datetime
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packaging.version import Version

from lockgen import __version__
from lockgen.backends.conda.channel import CHANNEL, channel_url, public_url, reach
from lockgen.backends.conda.prefix import cached_prefix
from lockgen.backends.conda.rattler_calls import run_rattler
from lockgen.model.errors import BadInput, Refusal, Undecided, Unreachable, did_you_mean
from lockgen.model.lock import CondaPackage
from lockgen.model.platform import Platform
from lockgen.model.problem import Code, Problem
from lockgen.model.target import DEFAULT_GLIBC, Target
from lockgen.model.urls import redact
from lockgen.runtime.files import replacing
from lockgen.runtime.pip_settings import proxy_variables
from lockgen.runtime.runtime import FRESH_SECONDS, Runtime

if TYPE_CHECKING:
    from rattler import GenericVirtualPackage, MatchSpec, RepoDataRecord

_KERNEL = "4.18"
_CONFLICT_LINES = 12


class CondaConflict(Refusal):
    """No set of the channel's packages meets the specs."""


def python_spec(target: Target) -> str:
    return f"python {'.'.join(map(str, target.python.release))}.*"


def solve_conda(
    runtime: Runtime,
    specs: Sequence[str],
    target: Target,
    *,
    as_of: datetime | None = None,
    prefer: Sequence[CondaPackage] = (),
    cuda: Version | None = None,
    channels: Sequence[str] = (),
) -> tuple[CondaPackage, ...]:
    """The packages that meet `specs` on the target, in name order. Those of `prefer` stay wherever they can.

    `cuda` is the newest that the target's driver runs. A package comes from the first of `channels` that has its
    name; by default there is only conda-forge.
    """
    channels = tuple(channels) or (CHANNEL,)
    question = (specs, target, as_of, prefer, cuda, channels)
    rows = _remembered(runtime, channels, question, lambda: [astuple(each) for each in _solve(runtime, *question)])
    return tuple(replace(each, depends=tuple(each.depends)) for each in starmap(CondaPackage, rows))


def _remembered(
    runtime: Runtime, channels: Sequence[str], question: object, answer: Callable[[], list[Any]]
) -> list[Any]:
    """For as long as the channel's index is believed. It spares loading that index."""
    urls = [runtime.settings.rewrite(channel_url(channel)) for channel in channels]
    store, key = runtime.store("conda/answers"), f"{__version__} {urls} {question}"
    if (kept := store.get(key, max_age=FRESH_SECONDS if runtime.upgrading == frozenset() else 0)) is None:
        store.put(key, kept := answer())
    return list(kept)


def _solve(
    runtime: Runtime,
    specs: Sequence[str],
    target: Target,
    as_of: datetime | None,
    prefer: Sequence[CondaPackage],
    cuda: Version | None,
    channels: tuple[str, ...],
) -> tuple[CondaPackage, ...]:
    from rattler import solve
    from rattler.exceptions import SolverError

    channel = _channel(runtime, target.platform, channels)
    parsed = [channel.bound(spec) for spec in specs]
    subject = f"{CHANNEL} has" if channels == (CHANNEL,) else f"the channels ({', '.join(channels)}) have"
    lacking = None if CHANNEL in channels else f'add "{CHANNEL}" to the channels'

    async def solution() -> list["RepoDataRecord"]:
        names = [spec.name.normalized for spec in parsed]
        offered = await channel.records([*names, *(package.name for package in prefer)])
        known = {record.name.normalized for record in offered}
        if name := next((name for name in names if name not in known and not name.startswith("__")), None):
            message = f"{subject} no package named {name} for {target.platform}"
            raise BadInput(message, fix=lacking or did_you_mean(name, await channel.names()), package=name)
        # A preference must not outrank the order of the channels.
        first = {
            record.name.normalized: channel.name_of(record)
            for record in sorted(offered, key=channel.rank, reverse=True)
        }
        first |= {name: text.rpartition("::")[0] for name, text in zip(names, specs, strict=True) if "::" in text}
        kept = {(one.channel, one.filename) for one in prefer if first.get(one.name) == one.channel}
        in_time = [record for record in offered if not (as_of and record.timestamp and record.timestamp > as_of)]
        return await solve(
            [*channel.urls.values()],
            parsed,
            gateway=channel.gateway,
            platforms=channel.subdirs,
            locked_packages=[record for record in in_time if (channel.name_of(record), record.file_name) in kept],
            virtual_packages=_virtual_packages(target, cuda),
            exclude_newer=as_of,
            timestamp_policy="allow-missing",
            channel_relations="disabled",
        )

    try:
        with channel.reading():
            records = run_rattler(solution())
    except SolverError as error:
        when = f" as of {as_of:%Y-%m-%d}" if as_of else ""
        lines = tuple(line[:160] for line in redact(str(error)).splitlines() if line.strip())
        message = f"{subject} no set of packages for {', '.join(specs)} on this target{when}"
        fix = lacking or f"change the target's Python{', as-of' if as_of else ''} or the conda requirements"
        raise CondaConflict(Problem.plain(Code.NO_SOLUTION, message, fix=fix, detail=lines[:_CONFLICT_LINES])) from None
    packages = (_package_of(record, channel.name_of(record)) for record in records)
    return tuple(sorted(packages, key=lambda package: package.name))


def conda_versions(runtime: Runtime, name: str, platform: Platform) -> list[str]:
    """Every version of a package that the channel has, oldest first."""

    def versions() -> list[str]:
        channel = _channel(runtime, platform)
        with channel.reading():
            records = run_rattler(channel.records([name]))
        return list(dict.fromkeys(str(version) for version in sorted(record.version for record in records)))

    return _remembered(runtime, [CHANNEL], (name, platform), versions)


def conda_python(runtime: Runtime, target: Target) -> Path:
    """An interpreter of the target's Python version that runs on this machine."""
    platform = Platform.of(this_machine.system(), this_machine.machine())
    if platform is None:
        raise Undecided(Problem.plain(Code.UNSUPPORTED, f"lockgen runs on {', '.join(Platform)}"))
    link = runtime.settings.cache_dir / "conda" / "pythons" / f"{platform}-{target.python}"
    if not link.exists():
        here = replace(target, platform=platform, glibc=Version(this_machine.libc_ver()[1] or "2.17"), gpus=())
        packages = solve_conda(runtime, [python_spec(target)], here)
        link = runtime.writable_cache("conda/pythons") / link.name
        with replacing(link) as draft:
            draft.symlink_to(cached_prefix(runtime, packages, platform, f"Python {target.python}"))
    return link.resolve() / "bin" / "python"


class _Channel:
    """The index of some channels for one platform. Rattler keeps what it has parsed, so a run shares one."""

    def __init__(self, runtime: Runtime, platform: Platform, channels: Sequence[str]) -> None:
        from rattler import Channel, Client, Config, Gateway, SourceConfig

        self._runtime, settings = runtime, runtime.settings
        self._asked = {channel: reach(runtime, channel) for channel in channels}
        self.urls = {channel: settings.rewrite(url) for channel, url in self._asked.items()}
        self._places = [public_url(Channel(url).base_url).rstrip("/") for url in self.urls.values()]
        self.subdirs: Any = [platform, "noarch"]
        key = hashlib.sha256(" ".join(map(public_url, self.urls.values())).encode()).hexdigest()[:16]
        folder = runtime.writable_cache(f"conda/repodata/{key}-{platform}")
        self._stamp = folder / "checked"
        # A sharded index comes name by name, so it cannot be trusted to be complete; its cache headers keep it quick.
        is_whole = len(list(folder.glob("*.info.json"))) == len(self.subdirs) * len(channels)
        is_whole &= runtime.upgrading == frozenset()
        self._is_fresh = is_whole and self._stamp.exists() and time.time() - self._stamp.stat().st_mtime < FRESH_SECONDS
        config = Config()
        for variable, proxy in proxy_variables().items():
            config.set(f"proxy-config.{variable.removesuffix('_PROXY').lower()}", proxy)
        self.gateway = Gateway(
            folder,
            SourceConfig(cache_action="force-cache-only" if self._is_fresh else "cache-or-fetch"),
            client=Client.from_config(config, max_retries=settings.retries, timeout=math.ceil(settings.timeout * 4)),
        )

    def bound(self, text: str) -> "MatchSpec":
        """With the URL of the channel that it names."""
        from rattler import MatchSpec

        channel, _, plain = text.strip().rpartition("::")
        if channel and channel not in self.urls:
            message = f"the conda requirement {redact(text)!r} names a channel that is not listed"
            raise BadInput(message, fix="add it to channels under [conda]")
        spec = match_spec(plain)
        return MatchSpec(f"{self.urls[channel].rstrip('/')}::{plain}") if channel and len(self.urls) > 1 else spec

    def rank(self, record: "RepoDataRecord") -> int:
        return self._places.index(public_url(record.channel or "").rstrip("/")) if len(self.urls) > 1 else 0

    def name_of(self, record: "RepoDataRecord") -> str:
        return list(self.urls)[self.rank(record)]

    async def records(self, names: Sequence[str]) -> list["RepoDataRecord"]:
        import asyncio

        query = asyncio.ensure_future(
            self.gateway.query(
                [*self.urls.values()], self.subdirs, sorted(set(names)), recursive=False, channel_relations="disabled"
            )
        )
        # Rattler would spend a dozen whole timeouts on a silent server, so ask whether it is slow or gone.
        while not (await asyncio.wait([query], timeout=self._runtime.settings.timeout / 3))[0]:
            for url in self._asked.values():
                await asyncio.to_thread(self._runtime.http.probe, f"{url}noarch/repodata.json")
        return [record for subdir in query.result() for record in subdir]

    async def names(self) -> list[str]:
        found = await self.gateway.names([*self.urls.values()], self.subdirs, channel_relations="disabled")
        return sorted(name.normalized for name in found)

    @contextmanager
    def reading(self) -> Iterator[None]:
        from rattler.exceptions import GatewayError

        try:
            yield
        except (GatewayError, Unreachable) as error:
            # Or a damaged copy would be confirmed by its date, and kept.
            for record in (self._stamp, *self._stamp.parent.glob("*.info.json")):
                record.unlink(missing_ok=True)
            cause = redact(str(error)).strip().splitlines()[-1].strip().removeprefix("Caused by: ")
            raise Unreachable(
                f"could not read the conda channel at {' or '.join(map(public_url, self.urls.values()))}: {cause}",
                fix="check the network, or name a mirror with channel_alias in ~/.condarc or with --mirror",
            ) from None
        if not self._is_fresh:
            self._stamp.touch()


def _channel(runtime: Runtime, platform: Platform, channels: Sequence[str] = (CHANNEL,)) -> _Channel:
    return runtime.once(f"conda channels {platform} {channels}", lambda: _Channel(runtime, platform, channels))


def match_spec(text: str) -> "MatchSpec":
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    plain = text.strip().rpartition("::")[2]
    if "://" in plain or "channel" in plain.partition("[")[2]:
        shown = redact(text)
        raise BadInput(f"the conda requirement {shown!r} names a channel", fix="write it as CHANNEL::NAME")
    try:
        return MatchSpec(plain)
    except InvalidMatchSpecError as error:
        raise BadInput(f"{text!r} is not a conda requirement: {error}", fix='write it like "ffmpeg >=6"') from None


def _virtual_packages(target: Target, cuda: Version | None) -> list["GenericVirtualPackage"]:
    """What the target offers. Nothing here comes from this machine."""
    import rattler

    rows = [("__unix", "0", "0"), ("__archspec", "1", target.platform.arch)]
    if target.platform.is_linux:
        rows += [("__linux", _KERNEL, "0"), ("__glibc", str(target.glibc or DEFAULT_GLIBC), "0")]
    else:
        rows.append(("__osx", f"{target.oldest_macos}.0", "0"))
    if cuda:
        rows.append(("__cuda", str(cuda), "0"))
    return [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build))
        for name, version, build in rows
    ]


def _package_of(record: "RepoDataRecord", channel: str) -> CondaPackage:
    if record.sha256 is None or record.md5 is None:
        message = f"the conda channel gives no hash for {record.file_name}, so it cannot be locked"
        raise Undecided(Problem.plain(Code.NO_HASH, message, package=record.name.normalized))
    return CondaPackage(
        name=record.name.normalized,
        version=str(record.version),
        build=str(record.build),
        build_number=record.build_number,
        subdir=record.subdir,
        filename=record.file_name,
        sha256=record.sha256.hex(),
        md5=record.md5.hex(),
        size=record.size or 0,
        depends=tuple(record.depends),
        channel=channel,
    )
