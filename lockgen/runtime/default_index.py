"""Which index the user's uv or pip would take packages from."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import platformdirs
import tomli
from uv import find_uv_bin

from lockgen.model.errors import Undecided
from lockgen.model.problem import Code, Problem
from lockgen.model.urls import redact
from lockgen.runtime.logins import login_from_variables, login_in
from lockgen.runtime.pip_settings import pip_setting


def default_index_url(uv_cache: Path) -> str:
    if named := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        name, separator, url = named.partition("=")
        return _signed_in(_as_url(url), name) if separator and "/" not in name else _as_url(named)
    configured = _ask_uv(os.environ, uv_cache)
    if (pips := pip_setting("index-url")) and configured == stock_index_url(uv_cache):
        return _as_url(pips)
    return _signed_in(configured, _name_in_settings(configured))


def stock_index_url(uv_cache: Path) -> str:
    """The one that uv takes with no settings."""
    return _ask_uv({"UV_NO_CONFIG": "1"}, uv_cache)


def _signed_in(url: str, name: str | None) -> str:
    """With the login from uv's variables for the index of that name, unless it has one."""
    login = login_from_variables(name) if name else None
    if not login or login_in(url) or url.startswith("file:"):
        return url
    return url.replace("://", f"://{quote(login[0], safe='')}:{quote(login[1], safe='')}@", 1)


def _name_in_settings(url: str) -> str | None:
    """uv prints the URL of the index in force, but not its name."""
    if not any(re.fullmatch(r"UV_INDEX_.+_(USERNAME|PASSWORD)", variable) for variable in os.environ):
        return None
    folders = (platformdirs.user_config_path("uv"), Path.home() / ".config/uv", platformdirs.site_config_path("uv"))
    named = os.environ.get("UV_CONFIG_FILE")
    for file in [Path(named)] if named else [folder / "uv.toml" for folder in (*folders, Path("/etc/uv"))]:
        with suppress(OSError, ValueError, KeyError):
            for index in tomli.loads(file.read_text(encoding="utf-8-sig"))["index"]:
                if _as_url(index["url"]) == url and "name" in index:
                    return str(index["name"])
    return None


def _ask_uv(variables: Mapping[str, str], uv_cache: Path) -> str:
    ignored = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_BUILD_CONSTRAINT")
    done = subprocess.run(
        [find_uv_bin(), "pip", "compile", "-", "--offline", "--emit-index-url", "--no-header"],
        input="",
        # Away from the working folder: the pyproject.toml of a stranger's project must not choose the index.
        cwd="/",
        env={name: value for name, value in variables.items() if name not in ignored}
        | {"UV_CACHE_DIR": str(uv_cache), "UV_PYTHON": sys.executable, "NO_COLOR": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    for line in done.stdout.splitlines():
        if line.startswith("--index-url "):
            return _as_url(line.removeprefix("--index-url "))
    detail = tuple(redact(done.stderr).splitlines())
    raise Undecided(Problem.plain(Code.UV_FAILED, "uv could not read its settings", detail=detail))


def _as_url(text: str) -> str:
    text = text.strip()
    return text.rstrip("/") if "://" in text else Path(text).absolute().as_uri()
