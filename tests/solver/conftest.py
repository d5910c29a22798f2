import pytest

from tests.support.universe import Universe


@pytest.fixture
def universe(index, server, catalogue_rows):
    return Universe(index, server, catalogue_rows)
