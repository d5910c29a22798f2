"""The part of a distribution's metadata that resolving needs."""

from packaging.version import Version

from lockgen.model.value import Value


class Metadata(Value):
    name: str
    """Normalised."""
    version: Version
    requires: tuple[str, ...] = ()
    """Requires-Dist, with markers and extras."""
    requires_python: str | None = None
    extras: tuple[str, ...] = ()
