"""The [build-system] table of a project."""

from pathlib import Path
from typing import Any

import tomli

from lockgen.model.errors import BadInput
from lockgen.runtime.files import read_text


def read_build_system(project: Path) -> dict[str, Any]:
    """With what installers presume where it, or its backend, is missing."""
    file = project / "pyproject.toml"
    try:
        declared = tomli.loads(read_text(file)).get("build-system", {}) if file.is_file() else {}
    except tomli.TOMLDecodeError as error:
        raise BadInput(f"not valid TOML: {error.msg}", file=file, line=error.lineno) from None
    return {"requires": ["setuptools>=40.8.0"], "build-backend": "setuptools.build_meta:__legacy__", **declared}
