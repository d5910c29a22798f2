"""lockgen's own settings: flags over variables over the user's file over the site's."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from lockgen.model.errors import BadInput
from lockgen.model.urls import host_of, redact
from lockgen.runtime.files import read_text
from lockgen.tables.document import Document
from lockgen.tables.schema import Table, structure_fields

SITE_FOLDER = Path("/etc/lockgen")
_TWINS = {"https://download-r2.pytorch.org/": "https://download.pytorch.org/"}
"""Hosts that an index links to, each with the index's own, which serves the same bytes."""


class _Config(Table):
    """The keys of a config.toml, each of them optional."""

    cache_dir: str
    registries_only: bool
    mirrors: Mapping[str, str]
    timeout: float
    retries: int


@dataclass(frozen=True)
class Settings:
    cache_dir: Path
    registries_only: bool = False
    mirrors: tuple[tuple[str, str], ...] = ()
    """Pairs of a prefix and its replacement, strongest first."""
    catalogues: tuple[Path, ...] = ()
    """Files and folders of further rows, weakest first."""
    timeout: float = 30
    """Seconds that a server may stay silent."""
    retries: int = 3

    @property
    def user_catalogue(self) -> Path:
        return user_folder() / "catalogue.toml"

    @property
    def refreshed_catalogue(self) -> Path:
        return platformdirs.user_data_path("lockgen") / "catalogue"

    def rewrite(self, url: str) -> str:
        """The URL to contact in place of `url`. The longest matching prefix wins."""
        matches = [mirror for mirror in self.mirrors if _covers(mirror[0], url)]
        if not matches:
            twin = twin_of(url)
            return self.rewrite(twin) if twin and self.rewrite(twin) != twin else url
        prefix, replacement = max(matches, key=lambda mirror: len(mirror[0]))
        rest = url[len(prefix) :]
        if prefix.endswith("/") or rest.startswith("/"):
            return f"{replacement.rstrip('/')}/{rest.lstrip('/')}"
        return replacement + rest


def twin_of(url: str) -> str | None:
    """The same file on its index's own host: a fallback, and covered by that host's mirror."""
    return next((own + url.removeprefix(other) for other, own in _TWINS.items() if url.startswith(other)), None)


def _covers(prefix: str, url: str) -> bool:
    """A prefix that is a bare host stands for that host, and not for a longer name or port."""
    return url.startswith(prefix) and (prefix.count("/") > 2 or host_of(url) == host_of(prefix))


def user_folder() -> Path:
    return platformdirs.user_config_path("lockgen")


def load_settings(*, registries_only: bool = False, mirrors: Sequence[str] = ()) -> Settings:
    folders = [Path(os.environ.get("LOCKGEN_SITE_DIR") or SITE_FOLDER), user_folder()]
    site, user = (_read_config(folder / "config.toml") for folder in folders)
    config = site | user
    cache_dir = os.environ.get("LOCKGEN_CACHE_DIR") or config.get("cache-dir")
    switch = os.environ.get("LOCKGEN_REGISTRIES_ONLY", "").strip().lower()
    configured = switch not in ("0", "false", "no", "off") if switch else config.get("registries-only", False)
    pairs = [
        *map(_split_mirror, [*mirrors, *os.environ.get("LOCKGEN_MIRROR", "").split()]),
        *user.get("mirrors", {}).items(),
        *site.get("mirrors", {}).items(),
    ]
    return Settings(
        cache_dir=Path(cache_dir).expanduser().absolute() if cache_dir else platformdirs.user_cache_path("lockgen"),
        registries_only=registries_only or configured,
        mirrors=tuple((prefix, _as_url(replacement)) for prefix, replacement in pairs),
        catalogues=tuple(_catalogues(folders)),
        timeout=_number("LOCKGEN_TIMEOUT", config.get("timeout", Settings.timeout), least=0.1),
        retries=int(_number("LOCKGEN_RETRIES", config.get("retries", Settings.retries), least=0)),
    )


def _catalogues(folders: Sequence[Path]) -> Iterable[Path]:
    usual = [Settings(Path()).refreshed_catalogue, *(folder / "catalogue.toml" for folder in folders)]
    yield from (path for path in usual if path.exists())
    for path in map(Path, filter(None, os.environ.get("LOCKGEN_CATALOGUE", "").split(os.pathsep))):
        if not path.exists():
            raise BadInput(f"LOCKGEN_CATALOGUE names {path}, which does not exist")
        yield path


def _read_config(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    document = Document(read_text(path), path)
    with document.at():
        return structure_fields(_Config, document.data)


def _split_mirror(text: str) -> tuple[str, str]:
    prefix, _, replacement = text.partition("=")
    if "://" not in prefix or not replacement:
        raise BadInput(
            f"a mirror is PREFIX=REPLACEMENT, not {redact(text)!r}",
            fix="--mirror https://github.com=https://mirror.example/github",
        )
    return prefix, replacement


def _as_url(replacement: str) -> str:
    return replacement if "://" in replacement else Path(replacement).expanduser().absolute().as_uri()


def _number(variable: str, default: float, *, least: float) -> float:
    text = os.environ.get(variable)
    try:
        return max(float(text) if text else default, least)
    except ValueError:
        raise BadInput(f"{variable} must be a number, not {text!r}") from None
