"""Reading the shipped catalogue costs more than most commands on toy packages, so tests read it once."""

import pytest

from lockgen.catalogue import catalogue

_load = catalogue.load_catalogue
_SHIPPED = _load()


@pytest.fixture(autouse=True)
def shipped_catalogue_once(monkeypatch):
    """Import it into a conftest.py."""
    monkeypatch.setattr(catalogue, "load_catalogue", lambda extra=(): _load(extra) if extra else _SHIPPED)
