import pytest

from tests.install.conftest import world  # noqa: F401
from tests.support.catalogue import shipped_catalogue_once  # noqa: F401
from tests.support.index import LoopbackIndex


@pytest.fixture
def corp():
    """A further index."""
    loopback = LoopbackIndex()
    yield loopback
    loopback.close()
