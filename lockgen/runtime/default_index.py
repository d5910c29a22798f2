"""Which index the user's uv or pip would take packages from."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from uv import find_uv_bin

from lockgen.model.errors import Undecided
from lockgen.model.problem import Code, Problem
from lockgen.model.urls import redact
from lockgen.runtime.pip_settings import pip_setting


def default_index_url(uv_cache: Path) -> str:
    if named := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        name, separator, url = named.partition("=")
        return _as_url(url if separator and "/" not in name else named)
    configured = _ask_uv(os.environ, uv_cache)
    if (pips := pip_setting("index-url")) and configured == _ask_uv({"UV_NO_CONFIG": "1"}, uv_cache):
        return _as_url(pips)
    return configured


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
