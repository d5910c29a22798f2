"""Every test runs in a folder, a home and a cache of its own, and may contact only registries and loopback."""

import os
import subprocess
import sys
from pathlib import Path

import platformdirs
import pytest
from hypothesis import settings
from uv import find_uv_bin

from lockgen.runtime.runtime import OWN_MARK
from lockgen.session import Session
from tests.support.cli import run_lockgen
from tests.support.index import LoopbackIndex
from tests.support.universe import Universe

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

REAL_CACHE = Path(os.environ.get("LOCKGEN_CACHE_DIR") or platformdirs.user_cache_path("lockgen"))
_MACHINES_OWN = ("LOCKGEN_", "PIP_FIND_LINKS", "PIP_CONSTRAINT", "UV_CONSTRAINT", "VIRTUAL_ENV", "CONDA_PREFIX")


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """Parts of the cache for the whole run and all its workers: conda's Pythons, and what uv knows of interpreters."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "shared-cache"
    subprocess.run([find_uv_bin(), "python", "find", "-q", "--cache-dir", folder / "uv", sys.executable], check=True)
    for name in ("conda", "no-backends", "ports"):
        (folder / name).mkdir(exist_ok=True)
    LoopbackIndex.used_ports = folder / "ports"
    return folder


@pytest.fixture(autouse=True)
def cache_dir(request, tmp_path, tmp_path_factory, monkeypatch, shared_cache):
    """Tests marked `real` use the user's cache, to spare gigabytes."""
    home = tmp_path_factory.mktemp("home")
    cache = REAL_CACHE if request.node.get_closest_marker("real") else home / "cache"
    if cache != REAL_CACHE:
        cache.mkdir()
        (cache / "conda").symlink_to(shared_cache / "conda")
    if cache != REAL_CACHE and not request.node.get_closest_marker("clears_cache"):
        (cache / "uv").mkdir()
        (cache / "uv" / OWN_MARK).touch()
        for part in (shared_cache / "no-backends", *shared_cache.glob("uv/interpreter-*")):
            (cache / part.relative_to(shared_cache)).symlink_to(part)
    for name in [name for name in os.environ if name.startswith((*_MACHINES_OWN, "XDG_"))]:
        monkeypatch.delenv(name)
    variables = {
        "HOME": home,
        "LOCKGEN_CACHE_DIR": cache,
        "LOCKGEN_REGISTRIES_ONLY": 1,
        "LOCKGEN_SITE_DIR": home / "site",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": 1,
        "UV_PYTHON_DOWNLOADS": "never",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    return cache


@pytest.fixture
def server():
    """A second host: a mirror, or a stand-in for GitHub."""
    loopback = LoopbackIndex()
    yield loopback
    loopback.close()


@pytest.fixture
def index(monkeypatch):
    """An empty index, which is now the default one of lockgen, uv and pip."""
    loopback = LoopbackIndex()
    monkeypatch.setenv("UV_DEFAULT_INDEX", loopback.url)
    monkeypatch.setenv("PIP_INDEX_URL", loopback.url)
    yield loopback
    loopback.close()


@pytest.fixture
def catalogue_rows(tmp_path_factory, monkeypatch):
    """Call it with TOML text to add rows to the catalogue, before `session` is first used."""

    def add(text):
        path = tmp_path_factory.mktemp("catalogue") / "rows.toml"
        path.write_text(text)
        monkeypatch.setenv("LOCKGEN_CATALOGUE", str(path), prepend=os.pathsep)

    return add


@pytest.fixture
def universe(index, server, catalogue_rows):
    return Universe(index, server, catalogue_rows)


@pytest.fixture
def session():
    """Opened on first use, so that it sees the variables that the test has set by then."""

    class LateSession(Session):
        def __init__(self):
            pass

        def __getattr__(self, name):
            if "settings" in vars(self):
                raise AttributeError(name)
            vars(self).update(vars(Session.open()))
            return getattr(self, name)

    return LateSession()


@pytest.fixture
def lockgen():
    return run_lockgen
