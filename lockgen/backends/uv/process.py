"""The uv process, with lockgen's cache and index and none of the user's settings that change a result."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from uv import find_uv_bin

from lockgen.model.errors import Undecided
from lockgen.model.problem import Code, Problem
from lockgen.model.urls import redact, without_credentials
from lockgen.runtime.pip_settings import certificate_file, pip_setting, proxy_variables

if TYPE_CHECKING:
    from lockgen.session import Session

INDEX_NAME = "lockgen-default"
FRESH_SECONDS = 600
"""How long a listing of the index is believed."""

_KEPT_VARIABLES = (
    "UV_CONCURRENT_",
    "UV_INSECURE_HOST",
    "UV_KEYRING_PROVIDER",
    "UV_LINK_MODE",
    "UV_NATIVE_TLS",
    "UV_OFFLINE",
    "UV_SYSTEM_CERTS",
)
_DROPPED_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYTHONHOME", "RUST_LOG")


class UvFailed(Undecided):
    def __init__(self, stderr: str) -> None:
        self.stderr = redact(stderr)
        lines = [line.rstrip() for line in self.stderr[max(self.stderr.find("error:"), 0) :].splitlines()]
        first, *rest = [line for line in lines if line] or ["it printed nothing"]
        super().__init__(Problem.plain(Code.UV_FAILED, f"uv: {first.removeprefix('error: ')}", detail=tuple(rest[:20])))


class Uv:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.executable = find_uv_bin()

    @property
    def index_url(self) -> str:
        """The default index, before mirrors. It may hold credentials."""
        return self._session.once("index-url", self._find_index)

    @property
    def index_address(self) -> str:
        """What uv is told to contact. Credentials travel in `environment`."""
        return without_credentials(self._session.settings.rewrite(self.index_url + "/")).rstrip("/")

    def index_config(self, table: str = "index") -> str:
        """The index as TOML. Without `cache-control`, uv refetches everything from an index that sends none."""
        return (
            f"[[{table}]]\nname = {json.dumps(INDEX_NAME)}\nurl = {json.dumps(self.index_address)}\ndefault = true\n"
            f'cache-control = {{ api = "max-age={FRESH_SECONDS}", files = "max-age=365000000, immutable" }}\n'
        )

    @property
    def config_file(self) -> Path:
        def write() -> Path:
            path = self._session.scratch / "uv.toml"
            path.write_text(self.index_config())
            return path

        return self._session.once("uv-config", write)

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """For a uv process. It names `config_file`, so no other settings file is read; "" in `extra` unsets."""
        settings = self._session.settings
        variables = {
            name: value
            for name, value in os.environ.items()
            if name not in _DROPPED_VARIABLES and (not name.startswith("UV_") or name.startswith(_KEPT_VARIABLES))
        }
        variables |= proxy_variables() | {
            "UV_CACHE_DIR": str(self._session.writable_cache("uv")),
            "UV_CONFIG_FILE": str(self.config_file),
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_HTTP_TIMEOUT": str(max(1, round(settings.timeout))),
            "UV_HTTP_RETRIES": str(settings.retries),
            "SSL_CERT_FILE": certificate_file() or "",
            "NO_COLOR": "1",
            "FORCE_COLOR": "",
            "UV_NO_WRAP": "1",
        }
        login = urlsplit(settings.rewrite(self.index_url + "/"))
        prefix = "UV_INDEX_" + INDEX_NAME.upper().replace("-", "_")
        variables[f"{prefix}_USERNAME"] = unquote(login.username or "")
        variables[f"{prefix}_PASSWORD"] = unquote(login.password or "")
        return {name: value for name, value in (variables | dict(extra or {})).items() if value}

    def run(
        self,
        args: Sequence[str | Path],
        *,
        stdin: str = "",
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        check: bool = True,
    ) -> subprocess.CompletedProcess[str]:
        """Run uv to its end, by default in the scratch folder. With `check`, a failure raises UvFailed."""
        self._session.progress.debug(redact(shlex.join(["uv", *map(str, args)])))
        done = subprocess.run(
            [self.executable, *args],
            input=stdin,
            cwd=cwd or self._session.scratch,
            env=self.environment(env),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if check and done.returncode:
            raise UvFailed(done.stderr)
        return done

    def follow(self, args: Sequence[str | Path], on_line: Callable[[str], None]) -> None:
        """Like `run`, passing on each line of uv's stderr as it comes."""
        self._session.progress.debug(redact(shlex.join(["uv", *map(str, args)])))
        lines = []
        with subprocess.Popen(
            [self.executable, *args],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd=self._session.scratch,
            env=self.environment(),
            encoding="utf-8",
            errors="replace",
        ) as process:
            try:
                for line in process.stderr or ():
                    lines.append(line)
                    on_line(line)
            except BaseException:
                process.kill()
                raise
        if process.returncode:
            raise UvFailed("".join(lines))

    def _find_index(self) -> str:
        if named := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
            name, separator, address = named.partition("=")
            return _as_url(address if separator and "/" not in name else named)
        configured = self._ask_for_index(os.environ)
        if pips := pip_setting("index-url"):
            built_in = self._ask_for_index({"UV_NO_CONFIG": "1"})
            return _as_url(pips) if configured == built_in else configured
        return configured

    def _ask_for_index(self, variables: Mapping[str, str]) -> str:
        ignored = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_BUILD_CONSTRAINT")
        done = subprocess.run(
            [self.executable, "pip", "compile", "-", "--offline", "--emit-index-url", "--no-header"],
            input="",
            # Away from the working folder: the pyproject.toml of a stranger's project must not choose the index.
            cwd="/",
            env={name: value for name, value in variables.items() if name not in ignored}
            | {"UV_CACHE_DIR": str(self._session.writable_cache("uv")), "UV_PYTHON": sys.executable, "NO_COLOR": "1"},
            capture_output=True,
            encoding="utf-8",
        )
        for line in done.stdout.splitlines():
            if line.startswith("--index-url "):
                return _as_url(line.removeprefix("--index-url "))
        raise UvFailed(done.stderr)


def _as_url(text: str) -> str:
    text = text.strip()
    return text.rstrip("/") if "://" in text else Path(text).absolute().as_uri()
