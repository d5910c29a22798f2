"""uv as the project's other users run it: with the project's settings and the user's own."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.utils import parse_wheel_filename

from lockgen.adoption.project import FILES, Adopted
from lockgen.formats.foreign.packages import filename_in
from lockgen.model.errors import Unreachable
from lockgen.model.urls import host_of
from lockgen.session import Session

_CHOSEN_BY_LOCKGEN = (
    "UV_FROZEN",
    "UV_LOCKED",
    "UV_NO_SYNC",
    "UV_PROJECT",
    "UV_PYTHON",
    "UV_PYTHON_DOWNLOADS",
    "UV_WORKING_DIR",
)


def run_uv(
    project: Adopted,
    words: Sequence[str | Path],
    cwd: Path,
    env: Mapping[str, str] | None = None,
    *,
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    session = project.session
    for url in project.as_written.urls:
        if words[0] == "sync" or not _is_described(project, url):
            require_permitted(session, url)
    users = {
        name: value for name, value in os.environ.items() if name.startswith("UV_") and name not in _CHOSEN_BY_LOCKGEN
    }
    variables = {"UV_CONFIG_FILE": "", "UV_CACHE_DIR": "", **users, "UV_NO_GITHUB_FAST_PATH": "1", **(env or {})}
    return session.uv.run(words, cwd=cwd, env=variables, check=check)


def _is_described(project: Adopted, url: str) -> bool:
    """uv locks a wheel without fetching it, once it has been told its hash and its metadata."""
    if "#sha256=" not in url or not filename_in(url).endswith(".whl"):
        return False
    name, version, _, _ = parse_wheel_filename(filename_in(url))
    told = project.as_written.config.get("dependency-metadata", ())
    return any((each.get("name"), each.get("version")) == (name, str(version)) for each in told)


def require_permitted(session: Session, url: str) -> None:
    """uv knows nothing of lockgen's mirrors."""
    is_mirrored = host_of(session.settings.rewrite(url)) != host_of(url)
    if session.settings.registries_only and (is_mirrored or not session.http.permits(url)):
        message = f"uv would contact {host_of(url)}, and lockgen is set to contact registries only"
        raise Unreachable(message, fix="run this where that host can be reached, without --registries-only")


def staged(project: Adopted, *paths: str) -> Path:
    """A twin of the project in which uv may write. Links stand for all else, the folders above it included."""
    real = project.folder.resolve()
    root = Path(tempfile.mkdtemp(dir=project.session.scratch))
    above = real.parents[: _depth(project, paths)]
    twin = root / "stage"
    for folder, inner in reversed(list(zip(above, (real, *above), strict=False))):
        _link_all(folder, twin, {inner.name})
        twin /= inner.name
    _link_all(real, twin, {*FILES, ".venv"})
    for name, text in project.texts.items():
        (twin / name).write_bytes(text.encode())
    return twin


def _depth(project: Adopted, paths: Sequence[str]) -> int:
    """How far up a relative path, in any of the project's files, may lead."""
    texts = (
        *(f"{path}/" for path in paths),
        *project.texts.values(),
        *(each.text for each in project.uv.members.values()),
    )
    return max(
        (len(run) // 3 + 1 for text in texts for run in re.findall(r"(?:\.\./)*\.\.(?=[/\"'])", text)), default=0
    )


def _link_all(folder: Path, twin: Path, but: set[str]) -> None:
    twin.mkdir(parents=True)
    for name in set(os.listdir(folder) if os.access(folder, os.R_OK) else ()) - but:
        (twin / name).symlink_to(folder / name)
