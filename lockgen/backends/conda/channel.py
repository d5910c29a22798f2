"""Where conda-forge is for this user: rattler's default URL, unless conda's own settings name a mirror."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lockgen.model.errors import BadInput
from lockgen.model.lock import CondaPackage
from lockgen.model.urls import redact, without_credentials
from lockgen.runtime.files import read_text

CHANNEL = "conda-forge"
_PLAIN_NAME = re.compile(r"\w[\w.+!-]*", re.ASCII)


def channel_url() -> str:
    """The channel as the user's settings give it, credentials included. It ends in a slash."""
    from rattler import Channel

    settings = conda_settings()
    mirrors = _of_channel(settings, "mirrored_channels")
    if mirrors:
        url = str(mirrors[0] if isinstance(mirrors, list) else mirrors)
    elif host := _of_channel(settings, "custom_channels") or settings.get("channel_alias"):
        url = f"{str(host).rstrip('/')}/{CHANNEL}"
    else:
        url = Channel(CHANNEL).base_url
    url = os.path.expandvars(url)
    if urlsplit(url).scheme not in ("http", "https", "file"):
        raise BadInput(
            f"conda's settings give {CHANNEL} a URL that is not http, https or file",
            fix="correct channel_alias, custom_channels or mirrored_channels in your .condarc",
        )
    return url.rstrip("/") + "/"


def public_channel_url() -> str:
    """To name in a file: no login, no /t/TOKEN, and none of lockgen's own mirrors."""
    return public_url(channel_url()).rstrip("/")


def package_path(package: CondaPackage) -> str:
    """Its place in the channel. A lock may be a stranger's, so no part can lead out of a folder."""
    parts = (package.name, package.version, package.build, package.subdir, package.filename)
    if not all(map(_PLAIN_NAME.fullmatch, parts)) or not re.fullmatch("[0-9a-f]{64}", package.sha256):
        raise BadInput(f"the locked conda package {package.name!r} has a malformed name or hash")
    if package.channel != CHANNEL:
        raise BadInput(f"{package.name} is locked from the channel {package.channel!r}; lockgen uses only {CHANNEL}")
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


def _of_channel(settings: dict[str, Any], key: str) -> Any:
    table = settings.get(key) or {}
    if not isinstance(table, dict):
        raise BadInput(f"{key} in your .condarc must be a table by channel name")
    return table.get(CHANNEL)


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
