"""The [build-system] table of a project."""

from pathlib import Path
from typing import Any

from lockgen.runtime.files import read_text
from lockgen.tables.document import Document

LEGACY = {"requires": ["setuptools>=40.8.0"], "build-backend": "setuptools.build_meta:__legacy__"}
"""What installers presume where the table, or its backend, is missing."""


def read_pyproject(project: Path) -> dict[str, Any]:
    file = project / "pyproject.toml"
    return Document(read_text(file), file, decimal=float).data if file.is_file() else {}


def read_build_system(project: Path) -> dict[str, Any]:
    return {**LEGACY, **read_pyproject(project).get("build-system", {})}
