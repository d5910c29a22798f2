"""The three of pip's settings that lockgen honours: index-url, cert and proxy."""

import configparser
import os
from pathlib import Path

import platformdirs

from lockgen.model.errors import BadInput
from lockgen.runtime.files import read_text


def pip_setting(key: str) -> str | None:
    if value := os.environ.get("PIP_" + key.upper().replace("-", "_")):
        return value
    parser = configparser.RawConfigParser(strict=False)
    for path in _files():
        try:
            parser.read_string(read_text(path))
        except configparser.Error as error:
            raise BadInput("pip's settings cannot be read", file=path, line=getattr(error, "lineno", None)) from error
    spellings = (key, key.replace("-", "_"))
    values = (parser.get(section, name, fallback=None) for section in ("install", "global") for name in spellings)
    return next(filter(None, values), None)


def _files() -> list[Path]:
    """Weakest first, as pip reads them."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    site = [platformdirs.site_config_path("pip") / "pip.conf", Path("/etc/pip.conf")]
    user = [Path.home() / ".pip/pip.conf", platformdirs.user_config_path("pip") / "pip.conf"]
    paths = [*site, *([Path(chosen)] if chosen else user)]
    return [path for path in paths if os.access(path, os.R_OK)]


def certificate_file() -> str | None:
    return os.environ.get("SSL_CERT_FILE") or pip_setting("cert")


def proxy_variables() -> dict[str, str]:
    """pip's proxy as the variables that other clients read, unless those are set already."""
    proxy = pip_setting("proxy")
    names = [
        name for name in ("HTTP_PROXY", "HTTPS_PROXY") if name not in os.environ and name.lower() not in os.environ
    ]
    return dict.fromkeys(names, proxy) if proxy else {}
