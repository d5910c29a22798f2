"""The part of a distribution's metadata that resolving needs."""

from dataclasses import dataclass

from packaging.version import Version


@dataclass(frozen=True)
class Metadata:
    name: str
    """Normalised."""
    version: Version
    requires: tuple[str, ...] = ()
    """Requires-Dist, with markers and extras."""
    requires_python: str | None = None
    extras: tuple[str, ...] = ()
