"""Runs a little Python in an environment: importing a built extension, compiling bytecode, and the GPU tests."""

import os
import re
import signal
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lockgen.install.build.jobs import available_resources
from lockgen.model.build import TORCH, Build
from lockgen.model.errors import Refusal
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.scan.installed import pip_packages, site_folders
from lockgen.session import Session

_SECONDS = 600
_LINES_SHOWN = 8
_DRIVER_LIBRARY = re.compile(r"(libcuda|libnvidia-ml)\.so\S*: cannot open")
_NO_GPU = 77

# A library that is there for torch.ops.load_library has no init function, and has loaded if that is all it lacks.
_IMPORT = """
import importlib, sys
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
    except ImportError as error:
        if "module export function" not in str(error):
            raise
"""
_FIND_GPU = f"import sys, torch; sys.exit(0 if torch.cuda.is_available() else {_NO_GPU})"


def require_imports(session: Session, prefix: Path, builds: Iterable[Build]) -> list[Problem]:
    """Returns a note for each that needs the NVIDIA driver to load, which a build machine lacks."""
    notes = []
    for build in builds:
        row = session.catalogue.package(build.name)
        modules = (row.imports if row else ()) or _modules(prefix, build.name)
        with session.progress.task(f"Importing {build.name}"):
            status, lines = _python([prefix / "bin" / "python"], _IMPORT, TORCH, *modules)
        if status and _DRIVER_LIBRARY.search("".join(lines[-1:])):
            message = f"{build} was not imported: it needs the NVIDIA driver, which this machine lacks"
            notes.append(Problem.plain(Code.NOT_IMPORTED, message, "note", build.name))
        elif status:
            message = f"{build} was built, but does not import"
            raise Refusal(Problem.plain(Code.IMPORT_FAILED, message, package=build.name, detail=lines))
    return notes


def compile_bytecode(session: Session, prefix: Path) -> None:
    """Packages hold templates and Python 2 files, so a failure is no fault."""
    command = [str(prefix / "bin" / "python"), "-I", "-m", "compileall", "-qq", f"-j{available_resources().cores}"]
    with session.progress.task("Compiling bytecode"):
        subprocess.run([*command, *map(str, site_folders(prefix))], stdin=subprocess.DEVNULL, capture_output=True)


def has_gpu(python: Sequence[str | Path]) -> bool:
    """A torch that fails otherwise is left to fail its test."""
    return _python(python, _FIND_GPU)[0] != _NO_GPU


def gpu_tests(session: Session, python: Sequence[str | Path], stack: Stack) -> Iterator[Problem]:
    """Each in a process of its own: a failed kernel spoils the CUDA context."""
    for build in sorted(stack.values(), key=lambda build: build.name != TORCH):
        row = session.catalogue.package(build.name)
        if row and row.gpu_test:
            with session.progress.task(f"Testing {build.name} on the GPU"):
                status, lines = _python(python, row.gpu_test)
            if status:
                yield Problem.plain(Code.GPU_TEST, f"{build} failed its GPU test", package=build.name, detail=lines)
            else:
                yield Problem.plain(Code.GPU_TEST, f"{build} passed its GPU test", "note", build.name)
        elif build.built_for or build.name == TORCH:
            message = f"{build} was not run: the catalogue has no test for it"
            yield Problem.plain(Code.GPU_TEST, message, "warning", build.name)


def _modules(prefix: Path, name: str) -> list[str]:
    """Its compiled modules or, if it has none, its top-level packages."""
    files = (file for package in pip_packages(prefix) if package.name == name for file in package.files())
    paths = [file.path.partition("/site-packages/")[2] for file in files]
    for pattern in (r"([\w/]+)(?:\.cpython-[\w-]+|\.abi3)?\.so", r"(\w+)(?:/__init__)?\.py"):
        if found := sorted(match[1].replace("/", ".") for path in paths if (match := re.fullmatch(pattern, path))):
            return found
    return []


def _python(python: Sequence[str | Path], code: str, *arguments: str) -> tuple[int, tuple[str, ...]]:
    try:
        done = subprocess.run(
            [*python, "-I", "-c", code, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            cwd=os.sep,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return 1, (f"it had not finished after {_SECONDS} seconds",)
    ending = [f"it ended with: {signal.strsignal(-done.returncode)}"] if done.returncode < 0 else []
    return done.returncode, (*done.stderr.splitlines()[-_LINES_SHOWN:], *ending)
