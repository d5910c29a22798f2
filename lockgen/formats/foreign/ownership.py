"""Which files of an environment's folder lockgen may write and check. Other people's are left alone."""

from pathlib import Path

from lockgen.formats.foreign.conda_lock import MARK
from lockgen.formats.foreign.uv_project import PROJECT_NAME
from lockgen.formats.names import CONDA_LOCK_FILE, PYPROJECT_FILE, UV_LOCK_FILE


def uv_obstacle(folder: Path) -> str | None:
    """Why pyproject.toml and uv.lock are not lockgen's here."""
    if (folder / PYPROJECT_FILE).exists():
        return _stranger(folder / PYPROJECT_FILE, f'"{PROJECT_NAME}"', "Written by `lockgen lock`")
    if (folder / "setup.py").exists() or (folder / "setup.cfg").exists():
        return f"a {PYPROJECT_FILE} would change how the project in this folder is built"
    return _stranger(folder / UV_LOCK_FILE, f'"{PROJECT_NAME}"')


def conda_lock_obstacle(folder: Path) -> str | None:
    return _stranger(folder / CONDA_LOCK_FILE, MARK, "Written by `lockgen lock`")


def _stranger(file: Path, *marks: str) -> str | None:
    if not file.exists():
        return None
    if file.is_file() and (not (content := file.read_bytes()) or any(mark.encode() in content for mark in marks)):
        return None
    return f"lockgen did not write the {file.name} that is there"
