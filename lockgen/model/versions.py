"""Versions in text that may hold none."""

from packaging.version import InvalidVersion, Version


def version_or_none(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None
