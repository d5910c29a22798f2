from tests.install.conftest import shipped_catalogue_once, world  # noqa: F401
