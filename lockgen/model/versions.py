"""Reading and comparing versions."""

from packaging.version import InvalidVersion, Version


def version_or_none(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def is_snapshot(version: Version) -> bool:
    """A nightly (2.2.0.dev20231106), or a build from a commit (2.2.0a0+81ea7a4)."""
    return version.dev is not None or (version.pre is not None and version.pre[0] == "a")


def same_snapshot(one: Version, other: Version) -> bool:
    """Vendors cut the commit at any length and add their own suffix; a nightly's label is only its variant."""
    if one.public != other.public:
        return False
    if one.dev is not None:
        return True
    first, second = ((version.local or "").partition(".")[0] for version in (one, other))
    return first == second or (bool(first and second) and (first.startswith(second) or second.startswith(first)))
