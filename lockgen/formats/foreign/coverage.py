"""Which of a lock's targets another tool's file can hold. Those tools know platforms and Pythons, but no GPUs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lockgen.formats.foreign.packages import packages_of
from lockgen.model.lock import Lock, Resolution


@dataclass(frozen=True)
class Coverage:
    parts: Mapping[str, Resolution]
    """By the target's name. A target that would get just what an earlier one does needs no part of its own."""
    left_out: Mapping[str, str]
    """With the reason for each."""


def uv_coverage(lock: Lock) -> Coverage:
    return _covering(
        lock.resolutions, _uv_clash, lambda one, other: _is_uv_twin(one, other) and _pip(one) == _pip(other)
    )


def conda_lock_coverage(lock: Lock) -> Coverage:
    def is_twin(one: Resolution, other: Resolution) -> bool:
        files = [{(package.subdir, package.filename) for package in each.conda} for each in (one, other)]
        return files[0] == files[1] and _pip(one) == _pip(other)

    def clash(name: str, one: Resolution, other: Resolution) -> str | None:
        same = one.target.platform == other.target.platform
        return f"it holds one set of packages for {one.target.platform}, that of {name}" if same else None

    found = _covering({name: each for name, each in lock.resolutions.items() if each.conda}, clash, is_twin)
    layers = [name for name, each in lock.resolutions.items() if not each.conda and found.parts]
    return Coverage(found.parts, {**found.left_out, **dict.fromkeys(layers, "nothing of it comes from conda")})


def _covering(
    resolutions: Mapping[str, Resolution],
    clash: Callable[[str, Resolution, Resolution], str | None],
    is_twin: Callable[[Resolution, Resolution], bool],
) -> Coverage:
    """The default target goes first, and so is never left out."""
    parts: dict[str, Resolution] = {}
    left_out = {}
    for name, resolution in resolutions.items():
        if any(is_twin(resolution, other) for other in parts.values()):
            continue
        if reason := next(filter(None, (clash(key, resolution, other) for key, other in parts.items())), None):
            left_out[name] = reason
        else:
            parts[name] = resolution
    return Coverage(parts, left_out)


def _is_uv_twin(one: Resolution, other: Resolution) -> bool:
    return (one.target.platform, one.target.python_minor) == (other.target.platform, other.target.python_minor)


def _uv_clash(name: str, one: Resolution, other: Resolution) -> str | None:
    if _is_uv_twin(one, other):
        return f"uv cannot tell its machines from those of {name}, whose packages differ"
    for package in sorted({*one.recipes, *other.recipes} & one.stack.keys() & other.stack.keys()):
        if _build_settings(one, package) != _build_settings(other, package):
            return f"uv has one way to build {package} for all machines, that of {name}"
    return None


def _build_settings(resolution: Resolution, name: str) -> tuple[bool, Mapping[str, str]]:
    """A wheel's recipe is only a fallback, which uv is not told of."""
    build, recipe = resolution.stack[name], resolution.recipes.get(name)
    return build.compiled, recipe.env if recipe and build.artifact and not build.artifact.is_wheel else {}


def _pip(resolution: Resolution) -> list[object]:
    """What an installer is told of its Python packages."""
    packages = sorted(packages_of(resolution), key=lambda one: one.name)
    return [
        (
            one.name,
            one.version,
            one.artifact.filename,
            one.artifact.sha256,
            one.dependencies,
            _build_settings(resolution, one.name),
        )
        for one in packages
    ]
