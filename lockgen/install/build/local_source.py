"""Which files of a local project a build depends on, and their digest."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from lockgen.runtime.files import sha256_of

_NOT_SOURCE = re.compile(
    r"(?:^|/)(?:\.git|\.hg|\.tox|\.nox|\.eggs|\.\w+_cache|__pycache__|[^/]*\.egg-info"
    r"|env\.toml|lockgen\.lock|uv\.lock|conda-lock\.yml)$|^(?:dist|build/(?:lib|temp|bdist|scripts)[^/]*)$"
    r"|\.(?:cpython-[^/]*|abi3)\.so$"
)
_ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_BUILD_INPUT = re.compile(
    r"^(?:setup\.py|setup\.cfg|pyproject\.toml)$|(?:CMakeLists\.txt|meson\.build)$"
    r"|\.(?:c|cc|cpp|cxx|cu|h|hh|hpp|cuh|inc|inl|pyx|pxd|rs|cmake)$"
)


def source_files(project: Path) -> list[str]:
    """Every file but what git ignores, what builds leave behind, and environments kept in the project."""
    ignored = _ignored_by_git(project)
    files = []
    for folder, subfolders, names in os.walk(project):
        here = Path(folder).relative_to(project)
        paths = {name: (here / name).as_posix() for name in (*subfolders, *names)}
        kept = {name for name, path in paths.items() if path not in ignored and not _NOT_SOURCE.search(path)}
        files += [paths[name] for name in kept if os.path.islink(Path(folder, name)) or Path(folder, name).is_file()]
        subfolders[:] = [
            name
            for name in subfolders
            if name in kept and not any(os.path.exists(Path(folder, name, sign)) for sign in _ENVIRONMENT_SIGNS)
        ]
    return sorted(files)


def source_digest(project: Path, *, editable: bool) -> str:
    """An editable project's Python files are read where they lie, so only what is compiled counts."""
    return digest_of(project, [file for file in source_files(project) if not editable or _BUILD_INPUT.search(file)])


def in_place_binaries(project: Path) -> list[str]:
    """What an editable build leaves in the project itself."""
    folders = {(project / file).parent for file in source_files(project)}
    return sorted(file.relative_to(project).as_posix() for folder in folders for file in folder.glob("*.so"))


def digest_of(project: Path, files: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for file in files:
        path = project / file
        if path.is_file():
            content = sha256_of(path)
        elif path.is_dir() and not project.resolve().is_relative_to(path.resolve()):
            # Links to further folders are not followed, so a circle of them ends here.
            content = digest_of(path, [inner for inner in source_files(path) if (path / inner).is_file()])
        else:
            content = "absent"
        digest.update(os.fsencode(f"{file}\0{content}\0"))
    return digest.hexdigest()


def copy_source(project: Path, copy: Path) -> None:
    copy.mkdir(parents=True)
    for file in source_files(project):
        (copy / file).parent.mkdir(parents=True, exist_ok=True)
        if (project / file).is_symlink():
            (copy / file).symlink_to(os.path.realpath(project / file))
        else:
            shutil.copy(project / file, copy / file)
    if (project / ".git").exists():
        # Some builds take their version, or their list of files, from git.
        (copy / ".git").symlink_to(project.resolve() / ".git")


def _ignored_by_git(project: Path) -> set[str]:
    if shutil.which("git") is None:
        return set()
    # Only the project's own .gitignore files: the user's global one would make the digest differ between machines.
    command = ["git", "-c", "core.fsmonitor=", "ls-files", "-zoi", "--directory", "--exclude-per-directory=.gitignore"]
    listing = subprocess.run(command, cwd=project, capture_output=True, check=False).stdout
    ignored = {path.rstrip("/") for path in os.fsdecode(listing).split("\0")}
    # A project that an outer repository ignores as a whole is still all source.
    return set() if ignored & {".", "setup.py", "pyproject.toml"} else ignored
