"""The uv process, with lockgen's cache and index and none of the user's settings that change a result."""

import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from uv import find_uv_bin

from lockgen.backends.uv.errors import RateLimited, error_from
from lockgen.indexes.metadata import wheel_metadata
from lockgen.model.metadata import Metadata
from lockgen.model.urls import redact
from lockgen.runtime.files import sibling_temporary
from lockgen.runtime.once import Once
from lockgen.runtime.pip_settings import certificate_file, proxy_variables
from lockgen.runtime.runtime import FRESH_SECONDS, Runtime

INDEX_NAME = "lockgen-default"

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


class Uv:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.executable = find_uv_bin()
        self._is_throttled = self._is_stopped = False
        self._running: set[subprocess.Popen[str]] = set()
        self.learnt = Once()
        """What its runs have shown, for the later ones."""

    def stop(self) -> None:
        """End its runs, in whichever thread, and any later ones. Each of them fails."""
        self._is_stopped = True
        for process in [*self._running]:
            process.kill()

    def index_config(self, table: str = "index", *, refreshing: bool = False) -> str:
        """The index as TOML. Without `cache-control`, uv refetches everything from an index that sends none.

        With it for listings, uv ignores --refresh.
        """
        url, api = self._runtime.public_index_url, "" if refreshing else f'api = "max-age={FRESH_SECONDS}", '
        return (
            f"[[{table}]]\nname = {json.dumps(INDEX_NAME)}\nurl = {json.dumps(url)}\ndefault = true\n"
            f'cache-control = {{ {api}files = "max-age=365000000, immutable" }}\n'
        )

    @property
    def config_file(self) -> Path:
        def write() -> Path:
            path = self._runtime.scratch / "uv.toml"
            path.write_text(self.index_config())
            return path

        return self._runtime.once("uv-config", write)

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """For a uv process. It names `config_file`, so no other settings file is read; "" in `extra` unsets."""
        settings = self._runtime.settings
        variables = {
            name: value
            for name, value in os.environ.items()
            if name not in _DROPPED_VARIABLES and (not name.startswith("UV_") or name.startswith(_KEPT_VARIABLES))
        }
        variables |= proxy_variables() | {
            "UV_CACHE_DIR": str(self._runtime.writable_cache("uv")),
            "UV_CONFIG_FILE": str(self.config_file),
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_HTTP_TIMEOUT": str(max(1, round(settings.timeout))),
            "UV_HTTP_RETRIES": str(settings.retries),
            "SSL_CERT_FILE": certificate_file() or "",
            "NO_COLOR": "1",
            "FORCE_COLOR": "",
            "UV_NO_WRAP": "1",
        }
        if self._is_throttled:
            variables["UV_CONCURRENT_DOWNLOADS"] = "2"
        login = urlsplit(settings.rewrite(self._runtime.index_url + "/"))
        prefix = "UV_INDEX_" + INDEX_NAME.upper().replace("-", "_")
        variables[f"{prefix}_USERNAME"] = unquote(login.username or "")
        variables[f"{prefix}_PASSWORD"] = unquote(login.password or "")
        return {name: value for name, value in (variables | dict(extra or {})).items() if value}

    def run(
        self,
        args: Sequence[str | Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        check: bool = True,
        downloaded: Callable[[str], None] | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """By default in the scratch folder. `check` raises a failure; `downloaded` is told each package at once."""
        for _ in range(self._runtime.settings.retries + 1):
            done = self._run(args, cwd, env, downloaded)
            if not (done.returncode and isinstance(error := error_from(done.stderr), RateLimited)):
                break
            # uv ignores Retry-After. lockgen waits, or says how long to; uv then goes on from its cache.
            self._is_throttled = True
            self._runtime.http.trust(error.url)
            self._runtime.http.probe(self._runtime.with_login(error.url))
        if done.returncode and check:
            raise error_from(done.stderr)
        return done

    def _run(
        self,
        args: Sequence[str | Path],
        cwd: Path | None,
        env: Mapping[str, str] | None,
        downloaded: Callable[[str], None] | None,
    ) -> subprocess.CompletedProcess[str]:
        self._runtime.progress.debug(redact(shlex.join(["uv", *map(str, args)])))
        stderr = ""
        with (
            tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as stdout,
            subprocess.Popen(
                [self.executable, *args],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=subprocess.PIPE,
                cwd=cwd or self._runtime.scratch,
                env=self.environment(env),
                encoding="utf-8",
                errors="replace",
            ) as process,
        ):
            self._running.add(process)
            try:
                if self._is_stopped:
                    process.kill()
                for line in process.stderr or ():
                    stderr += line
                    if downloaded and (done := re.match(r"\s*Downloaded ([\w.-]+)", line)):
                        downloaded(done[1])
            except BaseException:
                process.kill()
                raise
            finally:
                self._running.discard(process)
            process.wait()
            stdout.seek(0)
            return subprocess.CompletedProcess(args, process.returncode, stdout.read(), stderr)

    def metadata_from_backend(self, source: Path) -> Metadata:
        """The last resort, for `lock` alone: this runs the code of a project or an sdist."""
        self._runtime.progress.say(f"Running the build backend of {source.name} to learn its requirements")
        output = sibling_temporary(self._runtime.scratch / "wheel")
        self.run(["build", "--wheel", "--out-dir", output, "--", source.absolute()])
        wheel = next(output.glob("*.whl"))
        return wheel_metadata(wheel, wheel.name)
