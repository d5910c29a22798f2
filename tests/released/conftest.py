import pytest

from tests.released.world import World


@pytest.fixture
def world(tmp_path, index, server, catalogue_rows, monkeypatch, cache_dir):
    # Toy conda packages must stay out of the cache that other tests share.
    (cache_dir / "conda").unlink()
    return World(tmp_path, index, server, catalogue_rows, monkeypatch)
