"""The target as packaging sees it: marker values and wheel tags."""

from collections.abc import Collection, Iterable
from functools import lru_cache

from packaging import tags
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.model.metadata import Metadata
from lockgen.model.target import Target

_UV_GLIBC_MINORS = (17, 28, *range(31, 41))
_LEGACY_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_LATE_PATCH = 99


def full_python(target: Target) -> Version:
    """A target of "3.11" gets its newest patch, so it meets ">=3.11.4"."""
    return target.python if len(target.python.release) > 2 else Version(f"{target.python_minor}.{_LATE_PATCH}")


def marker_environment(target: Target) -> dict[str, str]:
    python = str(full_python(target))
    return target.platform.markers | {
        "implementation_name": "cpython",
        "implementation_version": python,
        "platform_python_implementation": "CPython",
        "platform_release": "",
        "platform_version": "",
        "python_full_version": python,
        "python_version": target.python_minor,
    }


def applies(requirement: Requirement, target: Target, extras: Collection[str] = ()) -> bool:
    if requirement.marker is None:
        return True
    environment = marker_environment(target)
    try:
        return any(requirement.marker.evaluate(environment | {"extra": extra}) for extra in ("", *extras))
    except ValueError:
        return False


@lru_cache(maxsize=20_000)
def parse_requirement(text: str) -> Requirement | None:
    """With its name normalised; None if it is malformed. Shared between callers, so never change the result."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return None
    requirement.name = canonicalize_name(requirement.name)
    return requirement


def active_requirements(requires: Iterable[str], target: Target, extras: Collection[str] = ()) -> list[Requirement]:
    """Those lines of a Requires-Dist that hold on the target."""
    return [found for text in requires if (found := parse_requirement(text)) and applies(found, target, extras)]


def requirements_with(metadata: Metadata | None, target: Target, extras: Collection[str]) -> list[Requirement]:
    """What a package needs of others. An extra may ask for further extras of its own package."""
    wanted = set(extras)
    while metadata:
        needs = active_requirements(metadata.requires, target, wanted)
        more = {extra for each in needs if each.name == metadata.name for extra in each.extras}
        if more <= wanted:
            return [each for each in needs if each.name != metadata.name]
        wanted |= more
    return []


def without_marker(requirement: Requirement) -> str:
    """Name, extras and versions."""
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{canonicalize_name(requirement.name)}{extras}{requirement.specifier}"


@lru_cache(maxsize=1000)
def python_allows(requires_python: str | None, target: Target) -> bool:
    try:
        specifier = SpecifierSet(requires_python or "")
    except InvalidSpecifier:
        return True
    return full_python(target) in specifier or target.python in specifier


def _glibc_minor(target: Target) -> int:
    return target.glibc.minor if target.glibc else _UV_GLIBC_MINORS[-1]


def uv_platform(target: Target) -> str:
    """The newest platform that uv knows and the target meets."""
    if not target.platform.is_linux:
        return "aarch64-apple-darwin"
    minor = max((minor for minor in _UV_GLIBC_MINORS if minor <= _glibc_minor(target)), default=_UV_GLIBC_MINORS[0])
    return f"{target.platform.arch}-manylinux_2_{minor}"


def uv_variables(target: Target) -> dict[str, str]:
    """What `uv_platform` cannot say."""
    return {} if target.platform.is_linux else {"MACOSX_DEPLOYMENT_TARGET": f"{target.oldest_macos.major}.0"}


def _platform_tags(target: Target) -> list[str]:
    if not target.platform.is_linux:
        return list(tags.mac_platforms((target.oldest_macos.major, 0), target.platform.arch))
    platforms = []
    for minor in range(_glibc_minor(target), 4, -1):
        platforms.append(f"manylinux_2_{minor}_{target.platform.arch}")
        if minor in _LEGACY_MANYLINUX:
            platforms.append(f"{_LEGACY_MANYLINUX[minor]}_{target.platform.arch}")
    return [*platforms, f"linux_{target.platform.arch}"]


@lru_cache(maxsize=32)
def tag_ranks(target: Target) -> dict[tags.Tag, int]:
    """The wheel tags that the target can install; a lower rank is a closer fit."""
    platforms = _platform_tags(target)
    python = (target.python.major, target.python.minor)
    interpreter = f"cp{python[0]}{python[1]}"
    abi = interpreter + ("m" if python < (3, 8) else "")
    ordered = [*tags.cpython_tags(python, [abi], platforms), *tags.compatible_tags(python, interpreter, platforms)]
    return {tag: rank for rank, tag in reversed(list(enumerate(ordered)))}


def wheel_rank(wheel_tags: Iterable[tags.Tag], target: Target) -> int | None:
    """None if the target cannot install a wheel with these tags."""
    ranks = tag_ranks(target)
    return min((ranks[tag] for tag in wheel_tags if tag in ranks), default=None)
