"""Where a channel is for this user: at rattler's default host, unless conda's own settings name another."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lockgen.model.errors import BadInput, Unreachable
from lockgen.model.lock import CondaPackage
from lockgen.model.urls import redact, without_credentials
from lockgen.runtime.files import read_text
from lockgen.runtime.runtime import Runtime

CHANNEL = "conda-forge"
_PLAIN_NAME = re.compile(r"\w[\w.+!-]*", re.ASCII)


def channel_url(channel: str = CHANNEL) -> str:
    """As the user's settings give it, credentials included. It ends in a slash."""
    from rattler import Channel

    if "://" in channel:
        return f"{channel}/"
    url = os.path.expandvars(
        _configured_url(channel) or Channel(CHANNEL).base_url.removesuffix(f"{CHANNEL}/") + channel
    )
    if urlsplit(url).scheme not in ("http", "https", "file"):
        raise BadInput(
            f"conda's settings give {channel} a URL that is not http, https or file",
            fix="correct channel_alias, custom_channels or mirrored_channels in your .condarc",
        )
    return url.rstrip("/") + "/"


def _configured_url(channel: str) -> str | None:
    settings = conda_settings()
    if mirrors := _of_channel(settings, "mirrored_channels", channel):
        return str(mirrors[0] if isinstance(mirrors, list) else mirrors)
    host = _of_channel(settings, "custom_channels", channel.partition("/")[0]) or settings.get("channel_alias")
    return f"{str(host).rstrip('/')}/{channel}" if host else None


def is_permitted(runtime: Runtime, channel: str) -> bool:
    """Behind `registries-only`, conda-forge does not vouch for its neighbours on the same host."""
    url, settings = channel_url(channel), runtime.settings
    if channel == CHANNEL or not settings.registries_only or settings.rewrite(url) != url:
        return True
    if urlsplit(url).hostname in (None, "localhost", "127.0.0.1", "::1"):
        return True
    own = conda_settings()
    return any(_of_channel(own, key, channel.partition("/")[0]) for key in ("custom_channels", "mirrored_channels"))


def reach(runtime: Runtime, channel: str) -> str:
    """Its URL, before mirrors, which lockgen may now contact."""
    url = channel_url(channel)
    if not is_permitted(runtime, channel):
        raise Unreachable(
            f"the conda channel {channel} is not a registry, and lockgen is set to contact registries only",
            fix=f"--mirror {public_channel_url(channel)}=URL",
        )
    runtime.http.trust(url)
    return url


def public_channel_url(channel: str = CHANNEL) -> str:
    """To name in a file: no login, no /t/TOKEN, and none of lockgen's own mirrors."""
    return public_url(channel_url(channel)).rstrip("/")


def package_path(package: CondaPackage) -> str:
    """Its place in the channel. A lock may be a stranger's, so no part can lead out of a folder."""
    parts = (package.name, package.version, package.build, package.subdir, package.filename)
    if not all(map(_PLAIN_NAME.fullmatch, parts)) or not re.fullmatch("[0-9a-f]{64}", package.sha256):
        raise BadInput(f"the locked conda package {package.name!r} has a malformed name or hash")
    return f"{package.subdir}/{package.filename}"


def public_url(url: str) -> str:
    """With neither a login nor conda's /t/TOKEN."""
    return without_credentials(redact(url)).replace("/t/****", "")


def conda_settings() -> dict[str, Any]:
    """The .condarc files merged as conda merges them, then the environment."""
    merged: dict[str, Any] = {}
    for file in _settings_files():
        for key, value in _read_settings(file).items():
            both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = {**merged[key], **value} if both_tables else value
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS") or os.environ.get("MAMBA_CHANNEL_ALIAS"):
        merged["channel_alias"] = alias
    return merged


def _of_channel(settings: dict[str, Any], key: str, channel: str) -> Any:
    table = settings.get(key) or {}
    if not isinstance(table, dict):
        raise BadInput(f"{key} in your .condarc must be a table by channel name")
    return table.get(channel)


def _settings_files() -> Iterator[Path]:
    """Weakest first."""
    home, env = Path.home(), os.environ
    conda_root = Path(env["CONDA_EXE"]).parent.parent if env.get("CONDA_EXE") else None
    folders = (
        "/etc/conda",
        "/var/lib/conda",
        env.get("CONDA_ROOT") or conda_root,
        env.get("MAMBA_ROOT_PREFIX"),
        Path(env.get("XDG_CONFIG_HOME") or home / ".config") / "conda",
        home / ".conda",
        home,
        env.get("CONDA_PREFIX"),
    )
    files: list[Path] = []
    for folder in map(Path, filter(None, folders)):
        files += [folder / ".condarc", folder / "condarc", *sorted(folder.glob("condarc.d/*.y*ml"))]
        files.append(folder / ".mambarc")
    files += [Path(env[name]) for name in ("CONDARC", "MAMBARC") if env.get(name)]
    return filter(os.path.isfile, files)


def _read_settings(file: Path) -> dict[str, Any]:
    import yaml

    try:
        settings = yaml.safe_load(read_text(file)) or {}
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        raise BadInput("conda's settings are not valid YAML", file=file, line=mark and mark.line + 1) from None
    if not isinstance(settings, dict):
        raise BadInput("conda's settings must be a table of keys and values", file=file)
    return settings
