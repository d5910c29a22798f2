"""lockgen itself for a bundle: a Python from conda-forge with lockgen and its libraries, and a script that runs it."""

import io
import os
import sys
import sysconfig
import tarfile
from collections.abc import Iterator
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.backends.conda.solve import conda_python
from lockgen.model.target import Target
from lockgen.runtime.files import sha256_of, write_atomically
from lockgen.runtime.self_wheel import own_files
from lockgen.session import Session

LAUNCHER = "lockgen"
_ARCHIVE = "lockgen.tar"
_UNUSED = ("__pycache__", "include", "share", "man", "conda-meta", "site-packages")

_SCRIPT = """\
#!/bin/sh
# Runs the lockgen that made this bundle. It needs no Python on this machine, and no network.
set -eu
archive=$(dirname -- "$0")/{archive}
cache=${{LOCKGEN_CACHE_DIR:-${{XDG_CACHE_HOME:-$HOME/.cache}}/lockgen}}
tool=$cache/tool/{short}
if [ ! -d "$tool" ]; then
    if [ "$({sha256sum} < "$archive")" != "{sha256}  -" ]; then
        echo "error: $archive is damaged; copy the bundle again" >&2
        exit 1
    fi
    mkdir -p "$cache/tool"
    draft=$(mktemp -d "$tool.XXXXXX")
    tar -xf "$archive" -C "$draft" --no-same-owner
    chmod a+rx "$draft"
    "$draft/bin/python" -I -c 'import os, sys; os.rename(*sys.argv[1:])' "$draft" "$tool" 2>/dev/null || rm -rf "$draft"
fi
exec "$tool/bin/python" -I -m lockgen "$@"
"""


def add_tool(session: Session, root: Path, target: Target) -> None:
    """The libraries are this installation's own files, so the Python is of this one's version, not the lock's."""
    version = Version(f"{sys.version_info.major}.{sys.version_info.minor}")
    prefix = conda_python(session, Target(version, target.platform, target.glibc)).parent.parent
    site = f"lib/python{version}/site-packages"
    with session.progress.task("Packing lockgen itself"), tarfile.open(root / _ARCHIVE, "w") as archive:
        for entry in sorted(prefix.iterdir()):
            archive.add(entry, entry.name, filter=lambda member: None if Path(member.name).name in _UNUSED else member)
        archive.dereference = True
        for file, path in dict(found for library in _libraries() for found in _files(library, site)).items():
            archive.add(file, path)
        for path, content in own_files().items():
            member = tarfile.TarInfo(f"{site}/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    sha256 = sha256_of(root / _ARCHIVE)
    sha256sum = "sha256sum" if target.platform.is_linux else "shasum -a 256"
    write_atomically(
        root / LAUNCHER, _SCRIPT.format(sha256sum=sha256sum, archive=_ARCHIVE, sha256=sha256, short=sha256[:16])
    )
    (root / LAUNCHER).chmod(0o755)


def _libraries() -> list[Distribution]:
    """Everything that lockgen requires, however indirectly."""
    seen, waiting = set(), [("lockgen", "")]
    while waiting:
        if (needed := waiting.pop()) in seen:
            continue
        seen.add(needed)
        for requirement in map(Requirement, distribution(needed[0]).requires or ()):
            if requirement.marker is None or requirement.marker.evaluate({"extra": needed[1]}):
                waiting += [(canonicalize_name(requirement.name), extra) for extra in ("", *requirement.extras)]
    return [distribution(name) for name in sorted({name for name, _ in seen} - {"lockgen"})]


def _files(library: Distribution, site: str) -> Iterator[tuple[Path, str]]:
    scripts = Path(sysconfig.get_path("scripts"))
    for listed in library.files or ():
        file = Path(os.path.normpath(str(listed.locate())))
        if file.suffix != ".pyc" and file.is_file():
            if listed.parts[0] != "..":
                yield file, f"{site}/{listed}"
            elif file.parent.name == scripts.name:
                yield file, f"bin/{file.name}"
