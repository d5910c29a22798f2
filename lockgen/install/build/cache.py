"""Built wheels, kept under a key made of everything that went into them."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lockgen.install.build.local_source import digest_of, in_place_binaries, source_digest
from lockgen.model.build import Artifact
from lockgen.model.errors import BadInput
from lockgen.model.lock import Recipe, Resolution
from lockgen.model.origin import Git, Local, is_editable, subdirectory_of
from lockgen.runtime.files import sha256_of, write_atomically
from lockgen.session import Session

BUILDS = "builds"
UNFINISHED = "unfinished"
_RECORD = "build.json"


@dataclass(frozen=True)
class CachedBuild:
    folder: Path
    name: str
    version: str
    torch: str | None
    python: str
    gpus: tuple[int, ...]
    toolchain: str | None
    disabled: tuple[str, ...]
    filename: str
    sha256: str
    in_place: str | None
    """Of an editable project: the digest of the binaries that this build left in it."""

    @property
    def wheel(self) -> Path:
        return self.folder / self.filename


def build_key(resolution: Resolution, name: str, folder: Path) -> str:
    """Changes whenever the wheel might. It holds no path of this machine, but for an editable project's."""
    recipe, target = resolution.recipes[name], resolution.target
    torch = resolution.stack.torch if recipe.uses_torch else None
    parts = {
        "source": _source_identity(recipe.source, folder),
        "version": str(resolution.stack[name].version.public),
        "python": [target.python_minor, target.platform, target.base],
        "torch": torch and [str(torch.version), repr(torch.artifact and torch.artifact.sha256), torch.filename],
        "toolchain": sorted(package.sha256 for package in resolution.toolchains.get(recipe.toolchain or "", ())),
        "requires": sorted(f"{build} {build.artifact and build.artifact.sha256}" for build in recipe.requires),
        "env": dict(recipe.env),
    }
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def find_build(folder: Path, project: Path | None) -> Path | None:
    """The wheel in an entry, if it is whole. `project` is an editable one, whose binaries must be this build's."""
    build = _read_record(folder)
    if build is None or not build.wheel.is_file() or sha256_of(build.wheel) != build.sha256:
        return None
    return build.wheel if build.in_place == _in_place_digest(project) else None


def store_build(folder: Path, wheel: Path, log: Path, resolution: Resolution, name: str, project: Path | None) -> Path:
    """The record is written last: without it the folder is no entry."""
    recipe = resolution.recipes[name]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    kept = Path(shutil.move(wheel, folder))
    shutil.move(log, folder)
    torch = resolution.stack.torch if recipe.uses_torch else None
    record = {
        "name": name,
        "version": resolution.stack[name].version.public,
        "torch": torch and str(torch.version),
        "python": resolution.target.python_minor,
        "gpus": locked_archs(recipe),
        "toolchain": recipe.toolchain,
        "disabled": recipe.settings.disable,
        "filename": kept.name,
        "sha256": sha256_of(kept),
        "in_place": _in_place_digest(project),
    }
    write_atomically(folder / _RECORD, json.dumps(record, indent=2))
    return kept


def cached_builds(session: Session) -> Iterator[CachedBuild]:
    return filter(None, map(_read_record, sorted(session.settings.cache_dir.glob(f"{BUILDS}/*"))))


def locked_archs(recipe: Recipe) -> tuple[int, ...]:
    """The GPUs that a recipe compiles for, read from torch's own variable so that a user's value counts."""
    words = recipe.env.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    numbers = ("".join(filter(str.isdecimal, word)) for word in words)
    return tuple(sorted({int(number) for number in numbers if number}))


def project_folder(source: Artifact, folder: Path) -> Path | None:
    """Where a local project is; None for every other source, a local sdist included."""
    if not isinstance(source.origin, Local) or source.filename is not None:
        return None
    project = (folder / source.origin.path).resolve()
    if not project.is_dir():
        raise BadInput(f"the local project {source.origin.path} is not at {project}")
    return project


def _source_identity(source: Artifact, folder: Path) -> list[str | None]:
    origin, editable = source.origin, is_editable(source.origin)
    if project := project_folder(source, folder):
        return [source_digest(project, editable=editable), str(project) if editable else None]
    if isinstance(origin, Local) and (file := folder / origin.path).is_file():
        return [sha256_of(file)]
    return [origin.commit if isinstance(origin, Git) else source.sha256, subdirectory_of(origin)]


def _in_place_digest(project: Path | None) -> str | None:
    return None if project is None else digest_of(project, in_place_binaries(project))


def _read_record(folder: Path) -> CachedBuild | None:
    with suppress(OSError, ValueError, TypeError, KeyError):
        record: dict[str, Any] = json.loads((folder / _RECORD).read_bytes())
        record.update(gpus=tuple(record["gpus"]), disabled=tuple(record["disabled"]))
        return CachedBuild(folder, **record)
    return None
