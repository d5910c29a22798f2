"""Reading and comparing versions."""

import re
from collections.abc import Iterable, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

_BEYOND = {"<": ">=", "<=": ">"}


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


def image_tag_in(version: Version) -> str | None:
    """NVIDIA ends a label with its image's tag: 25.02 from 2.7.0a0+ecf3bae40a.nv25.2."""
    match = re.search(r"(?:^|\.)nv(\d\d)\.(\d\d?)(?:\.|$)", version.local or "")
    return f"{match[1]}.{match[2]:0>2}" if match else None


def tightest(ranges: Iterable[SpecifierSet]) -> SpecifierSet:
    """One range, with only the highest floor and the lowest ceiling."""
    clauses = [clause for each in ranges for clause in each]
    floors = [clause for clause in clauses if clause.operator in (">", ">=")]
    ceilings = [clause for clause in clauses if clause.operator in ("<", "<=")]
    kept = sorted({str(clause) for clause in clauses if clause not in floors + ceilings})
    limits = [
        pick(group, key=lambda clause: Version(clause.version))
        for pick, group in ((max, floors), (min, ceilings))
        if group
    ]
    return SpecifierSet(",".join([*map(str, limits), *kept]))


def outside_of(ranges: Sequence[SpecifierSet], *, later: bool = True) -> SpecifierSet | None:
    """Versions that none of these ranges covers: later ones if there are any, else earlier."""
    ceilings = [[clause for clause in each if clause.operator in _BEYOND] for each in ranges]
    if later and all(ceilings):
        last = max((group[0] for group in ceilings), key=lambda clause: Version(clause.version))
        return SpecifierSet(f"{_BEYOND[last.operator]}{last.version}")
    floors = [[clause.version for clause in each if clause.operator == ">="] for each in ranges]
    return SpecifierSet(f"<{min((group[0] for group in floors), key=Version)}") if all(floors) else None
