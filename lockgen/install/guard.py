"""Settings that make pip, uv and conda themselves refuse to move torch or what is bound to it."""

import configparser
import io
import re
from pathlib import Path

from packaging.utils import canonicalize_name

from lockgen.catalogue.catalogue import Catalogue
from lockgen.install.state import CONSTRAINTS
from lockgen.model.build import TORCH
from lockgen.model.errors import BadInput
from lockgen.model.lock import Resolution
from lockgen.model.stack import Stack
from lockgen.projects.project import UNKNOWN_VERSION
from lockgen.runtime.files import read_text
from lockgen.scan.installed import pip_packages

_CONDA_TORCH = ("pytorch", "libtorch")
_EXACT_PIN = re.compile(r"^Requires-Dist: *([\w.-]+)[^;\n]*==", re.MULTILINE)
_BEGIN, _END = "# begin lockgen", "# end lockgen"


def guard_files(prefix: Path, resolution: Resolution, stack: Stack, catalogue: Catalogue) -> dict[str, str]:
    """By path from the prefix. `stack` is the part of the lock that is installed."""
    lines = ["# Written by `lockgen create`. Change these with `lockgen add` or `lockgen lock --upgrade`."]
    files = {CONSTRAINTS: "\n".join([*lines, *_constraints(prefix, resolution, stack, catalogue), ""])}
    files["pip.conf"] = _pip_settings(prefix)
    if resolution.target.base is None:
        files["conda-meta/pinned"] = _conda_pins(prefix / "conda-meta/pinned", resolution, stack)
    return files


def _constraints(prefix: Path, resolution: Resolution, stack: Stack, catalogue: Catalogue) -> list[str]:
    bound = {build.name for build in stack.values() if build.built_for or build.name == TORCH}
    bound |= _pinned_by_torch(prefix, resolution) & stack.keys()
    # An image's own version labels are not known exactly, and == takes any label; === takes none, such as +cpu.
    pins = {
        f"{name}=={build.version.public}"
        if build.artifact and build.artifact.is_provided
        else f"{name}==={build.version}"
        for name, build in stack.items()
        if name in bound and build.version != UNKNOWN_VERSION
    }
    for build in stack.values():
        for known in catalogue.bounds_of(build.name, build.version):
            locked = stack.get(known.dependency)
            if known.severity == "error" and locked and known.allows(locked.version) and locked.name not in bound:
                pins.add(f"{known.dependency}{known.requires}")
    return sorted(pins)


def _pinned_by_torch(prefix: Path, resolution: Resolution) -> set[str]:
    """Its CUDA libraries and triton, however indirectly. pip would move them with only a warning."""
    metadata = {package.name: package.info / "METADATA" for package in pip_packages(prefix)}
    pinned, waiting = set(), [TORCH]
    while waiting:
        pinned.add(name := waiting.pop())
        if name in metadata and metadata[name].exists():
            exact = map(canonicalize_name, _EXACT_PIN.findall(metadata[name].read_text("utf-8", "replace")))
            waiting += set(resolution.dependencies.get(name, ())).intersection(exact) - pinned
    return pinned


def _pip_settings(prefix: Path) -> str:
    """Keeps what `pip config --site set` has put there."""
    file, settings, text = prefix / "pip.conf", configparser.RawConfigParser(), io.StringIO()
    try:
        settings.read_string(read_text(file) if file.exists() else "")
    except configparser.Error:
        raise BadInput("pip's settings in the environment cannot be read", fix="fix or delete it", file=file) from None
    theirs = settings.get("install", "constraint", fallback="").split()
    ours = (prefix / CONSTRAINTS).as_uri()
    constraints = [ours, *(entry for entry in theirs if not entry.endswith(CONSTRAINTS))]
    settings.read_dict({"install": {"constraint": " ".join(constraints)}})
    settings.write(text)
    return text.getvalue()


def _conda_pins(file: Path, resolution: Resolution, stack: Stack) -> str:
    conda = {package.name: package for package in resolution.conda}
    pins = [f"python {resolution.target.python_minor}.*"]
    for name in _CONDA_TORCH if TORCH in stack else ():
        # No version is below 0a0: conda's torch would overwrite pip's.
        pins.append(f"{name} =={conda[name].version} {conda[name].build}" if name in conda else f"{name} <0a0")
    theirs = re.sub(f"{_BEGIN}\n.*{_END}\n?", "", read_text(file), flags=re.DOTALL) if file.exists() else ""
    return "\n".join([*theirs.splitlines(), _BEGIN, *pins, _END, ""])
