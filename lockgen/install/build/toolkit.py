"""Lays a conda toolchain out as the CUDA_HOME that build scripts expect.

conda keeps CUDA's headers under targets/ and gives its compilers long names, and cuBLAS, cuSPARSE and the rest come
from torch's own nvidia wheels, in nvidia/NAME for CUDA 12 and nvidia/cu13 for CUDA 13.
"""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from lockgen.model.lock import Resolution
from lockgen.runtime.files import replacing

TOOLCHAIN = "opt/toolchain"
"""In an environment. A conda prefix of its own, so that its libraries never shadow those that torch ships."""
_COMPILERS = {"gcc": "gcc", "cc": "gcc", "g++": "g++", "c++": "g++"}
_BINUTILS = ("ar", "as", "ld", "nm", "objcopy", "ranlib", "strip")
_CUDA_TOOLS = ("nvcc", "ptxas", "nvlink", "fatbinary")


def lay_out_toolkit(home: Path, toolchain: Path, sites: Sequence[Path], *, copy_headers: bool) -> dict[str, str]:
    """Make `home` anew, and return the variables that use it. Its `bin` belongs on PATH.

    With `copy_headers`, a header that is there stays: one with a new date would make ninja compile everything again.
    """
    for folder in ("bin", "lib64") if copy_headers else ("bin", "lib64", "include"):
        shutil.rmtree(home / folder, ignore_errors=True)
    for folder in ("bin", "lib64", "include"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    for name, tool in (_COMPILERS | {name: name for name in _BINUTILS}).items():
        for program in toolchain.glob(f"bin/*-conda-linux-gnu-{tool}"):
            (home / "bin" / name).symlink_to(program)
    variables = {"CC": str(home / "bin" / "gcc"), "CXX": str(home / "bin" / "g++")}
    if not (toolchain / "bin" / "nvcc").exists():
        return variables
    _wrap_cuda_tools(home, toolchain)
    # The toolchain's come first: nvcc needs the runtime headers of its own release.
    roots = [*toolchain.glob("targets/*"), *(root for site in sites for root in sorted(site.glob("nvidia/*")))]
    for root in roots:
        for header in _entries(root / "include"):
            (copy_once if copy_headers else _link)(header, home / "include" / header.name)
        for library in _entries(root / "lib"):
            _link(library, home / "lib64" / library.name)
            if ".so." in library.name:
                # Wheels hold libcurand.so.10 alone; -lcurand needs libcurand.so.
                _link(library, home / "lib64" / f"{library.name.partition('.so.')[0]}.so")
    return variables | {"CUDA_HOME": str(home), "CUDA_PATH": str(home)}


def lay_out_runtime_toolkit(resolution: Resolution, prefix: Path) -> dict[str, str]:
    """For packages that compile when they are first used, once all else is installed. Removes it if none is locked.

    Returns the variables for activation and `run`; the value of "PATH" is to be prepended.
    """
    toolchain, home = prefix / TOOLCHAIN, prefix / "opt" / "cuda"
    if resolution.runtime_toolchain:
        sites = [prefix / "lib" / f"python{resolution.target.python_minor}" / "site-packages"]
        return lay_out_toolkit(home, toolchain, sites, copy_headers=False) | {"PATH": str(home / "bin")}
    if toolchain.exists():
        shutil.rmtree(home, ignore_errors=True)
        shutil.rmtree(toolchain)
    return {}


def copy_once(source: Path, copy: Path) -> None:
    """A file or a tree, whole or not at all."""
    if copy.exists():
        return
    with replacing(copy) as draft:
        if source.is_dir():
            shutil.copytree(source, draft, copy_function=shutil.copyfile, ignore_dangling_symlinks=True)
        else:
            shutil.copyfile(source, draft)


def _wrap_cuda_tools(home: Path, toolchain: Path) -> None:
    """Scripts, not links: nvcc looks for its parts beside the path that it was called by, and for gcc on PATH."""
    path = os.pathsep.join(map(str, (home / "bin", toolchain / "bin", toolchain / "nvvm" / "bin")))
    for name in _CUDA_TOOLS:
        script = home / "bin" / name
        program = shlex.quote(str(toolchain / "bin" / name))
        script.write_text(f'#!/bin/sh\nPATH={shlex.quote(path)}:"$PATH" exec {program} "$@"\n', encoding="utf-8")
        script.chmod(0o755)


def _entries(folder: Path) -> list[Path]:
    """Without __init__.py and __pycache__."""
    return sorted(entry for entry in folder.glob("*") if not entry.name.startswith("__"))


def _link(target: Path, link: Path) -> None:
    if not link.is_symlink():
        link.symlink_to(target)
