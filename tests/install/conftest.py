import pytest

from tests.support.catalogue import shipped_catalogue_once  # noqa: F401
from tests.support.world import World


@pytest.fixture
def world(tmp_path, index, server, cache_dir, monkeypatch):
    # Tests damage the conda cache on purpose, and toy packages cost nothing to fetch.
    (cache_dir / "conda").unlink()
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    for name in ("CONDA_EXE", "MAMBA_EXE", "MAMBA_ROOT_PREFIX", "CONDA_ENVS_PATH", "CONDA_ENVS_DIRS"):
        monkeypatch.delenv(name, raising=False)
    return World(tmp_path, index, server)
