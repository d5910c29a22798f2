"""Where the dynamic loader would find each library, worked out without loading any."""

import os
import re
import shutil
import subprocess
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from lockgen.model.build import TORCH
from lockgen.scan.binary.elf import Elf, MalformedElf, read_elf_file
from lockgen.scan.installed import Environment
from lockgen.scan.stack import shared_objects

_ENTRY_POINTS = ("libtorch_global_deps.so", "libtorch_python.so", "libtorch_cuda.so", "libtorch_cpu.so", "libc10.so")


class Loader:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._elves: dict[Path, Elf | None] = {}
        entries = re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", ""))
        self.library_path = [Path(entry) for entry in entries if entry]

    @cached_property
    def shipped(self) -> dict[str, dict[str, Path]]:
        """For each distribution, its libraries by file name."""
        distributions = self._environment.distributions
        return {
            name: {path.name: path for path in shared_objects(each).values()} for name, each in distributions.items()
        }

    def elf(self, path: Path) -> Elf | None:
        """Without symbols. None if it cannot be read."""
        if path not in self._elves:
            self._elves[path] = None
            with suppress(MalformedElf):
                self._elves[path] = read_elf_file(path, names=None)
        return self._elves[path]

    def on_library_path(self, name: str) -> Path | None:
        return _first(self.library_path, name)

    def outside(self, name: str) -> Path | None:
        """The copy that Python finds with no help from a package."""
        interpreter = [self._environment.python.resolve().parent.parent / "lib", self._environment.prefix / "lib"]
        # conda's python has an RPATH to its lib folder, which goes before LD_LIBRARY_PATH.
        is_conda = (interpreter[0].parent / "conda-meta").is_dir()
        return _first([*interpreter * is_conda, *self.library_path], name) or self._system.get(name)

    def absent(self, loaded: dict[str, Path | None]) -> tuple[str, ...]:
        """What was not found, and is nowhere else either: torch loads its wheels' libraries by their paths."""
        return tuple(
            name
            for name, path in loaded.items()
            if not (path or any(name in each and os.path.isfile(each[name]) for each in self.shipped.values()))
            and not self.outside(name)
        )

    def has(self, name: str) -> bool | None:
        """Outside any package. None where only a toolkit has it, which some packages look for by themselves."""
        homes = filter(None, (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"))
        if self.outside(name):
            return True
        return None if _first((Path(home, "lib64") for home in homes), name) else False

    def load_torch(self) -> dict[str, Path | None]:
        own = self.shipped.get(TORCH, {})
        return self.load(own[name] for name in _ENTRY_POINTS if name in own)

    def load(self, roots: Iterable[Path]) -> dict[str, Path | None]:
        """What opening these files in turn loads, by name. As in glibc: RPATH, then LD_LIBRARY_PATH, then RUNPATH."""
        loaded: dict[str, Path | None] = {}
        for root in roots:
            loaded.setdefault(root.name, root)
            queue: deque[tuple[Path, list[Path]]] = deque([(root, [])])
            while queue:
                path, inherited = queue.popleft()
                if (elf := self.elf(path)) is None:
                    continue
                rpath = [] if elf.runpath else [*_folders(elf.rpath, path), *inherited]
                for name in elf.needed:
                    if name not in loaded:
                        folders = [*rpath, *self.library_path, *_folders(elf.runpath, path)]
                        loaded[name] = found = _first(folders, name)
                        queue.extend([(found, rpath or inherited)] if found else [])
        return loaded

    @cached_property
    def _system(self) -> dict[str, Path]:
        tool = shutil.which("ldconfig", path=f"/sbin:/usr/sbin:{os.environ.get('PATH', '')}")
        with suppress(OSError, subprocess.SubprocessError):
            listing = subprocess.run([tool or "ldconfig", "-p"], capture_output=True, text=True, timeout=10).stdout
            rows = re.findall(r"^\s+(\S+) \([^)]*64[^)]*\) => (.+)$", listing, re.MULTILINE)
            return {name: Path(path) for name, path in reversed(rows)}
        return {}


def _folders(entries: Iterable[str], library: Path) -> list[Path]:
    origin = str(library.parent)
    return [Path(entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)) for entry in entries if entry]


def _first(folders: Iterable[Path], name: str) -> Path | None:
    return next((folder / name for folder in folders if os.path.isfile(folder / name)), None)
