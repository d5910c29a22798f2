"""Faults in the shared libraries that torch and its extensions load."""

import filecmp
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from lockgen.model.build import TORCH, Build
from lockgen.model.needs import Binary
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.model.symbols import demangle, most_telling
from lockgen.scan.binary.elf import ALL_NAMES, MalformedElf, read_elf_file
from lockgen.scan.binary.needs import highest
from lockgen.scan.loader import Loader

# The driver's own (libcuda, libnvidia-*, libnvcuvid) are left out: a machine with no GPU need not have them.
CUDA_LIBRARY = re.compile(
    r"lib(cudart|cublas\w*|cudnn\w*|cufft|cufile|curand|cusolver|cusparse\w*|cupti|nccl|npp\w+"
    r"|nvJitLink|nvrtc|nvToolsExt|nvjpeg|nvshmem\w*)\.so"
)
_ESSENTIAL = re.compile(r"lib(cudart|c10|torch)(_\w+)?\.so")
_NEVER_SHIPPED = re.compile(r"lib(cuda|nvidia-[\w-]+|nvcuvid|python[\d.]+t?)\.so")
_ENTRY_POINTS = ("libtorch_global_deps.so", "libtorch_python.so", "libtorch_cuda.so", "libtorch_cpu.so", "libc10.so")
_COMPARED_BY_CONTENT = 8 << 20


def library_problems(loader: Loader, stack: Stack) -> Iterator[Problem]:
    own = loader.shipped.get(TORCH, {})
    loaded = loader.load(own[name] for name in _ENTRY_POINTS if name in own)
    yield from _shadowed(loader, loaded)
    if torch := stack.torch:
        yield from _missing_for_torch(loader, torch, loaded)
        for extension in stack.extensions:
            missing = list(_missing_for_extension(loader, extension, torch))
            yield from missing or _missing_from_system(loader, extension)
    yield from _old_libstdcxx(loader, stack)


def _shadowed(loader: Loader, loaded: dict[str, Path | None]) -> Iterator[Problem]:
    """An error where the other copy would be loaded and lacks something; otherwise a warning."""
    ours = {
        name: path
        for distribution, libraries in loader.shipped.items()
        for name, path in libraries.items()
        if CUDA_LIBRARY.match(name) or (distribution == TORCH and _ESSENTIAL.match(name))
    }
    by_folder: dict[Path, dict[str, str | None]] = defaultdict(dict)
    for name, path in sorted(ours.items()):
        other = loader.on_library_path(name)
        if other and not _same(path, other):
            by_folder[other.parent][name] = _lack(loader, loaded, path, other) if loaded.get(name) == other else None
    for folder, lacks in by_folder.items():
        failures = [f"its {name} {lack}" for name, lack in lacks.items() if lack]
        message = f"LD_LIBRARY_PATH holds {folder}, which has other copies of the environment's {', '.join(lacks)}"
        if failures:
            message += f". torch will load from there and fail: {'; '.join(failures)}."
        elif any(loaded.get(name) == folder / name for name in lacks):
            message += ". torch will load from there, in place of the versions that it was released with."
        else:
            message += ". `import torch` finds its own first, but what is loaded later or by others may not."
        rest = ":".join(str(entry) for entry in loader.library_path if entry not in by_folder)
        fix = f"export LD_LIBRARY_PATH={shlex.quote(rest)}" if rest else "unset LD_LIBRARY_PATH"
        yield Problem.plain(Code.LIBRARY_SHADOWED, message, "error" if failures else "warning", TORCH, fix)


def _same(ours: Path, other: Path) -> bool:
    try:
        size = ours.stat().st_size
        return size == other.stat().st_size and (size > _COMPARED_BY_CONTENT or filecmp.cmp(ours, other, shallow=False))
    except OSError:
        return True


def _lack(loader: Loader, loaded: dict[str, Path | None], ours: Path, other: Path) -> str | None:
    """What those who load this library take from our copy, and the other one does not have."""
    try:
        theirs = read_elf_file(other, ALL_NAMES)
    except MalformedElf as error:
        return f"cannot be loaded, as {error}"
    users = [path for path in loaded.values() if path and (elf := loader.elf(path)) and ours.name in elf.needed]
    try:
        own, importers = read_elf_file(ours, ALL_NAMES), [read_elf_file(path, ALL_NAMES) for path in users]
    except MalformedElf:
        return None
    if own is None or theirs is None:
        return None
    absent = own.exports - theirs.exports
    missing = {name for importer in importers if importer for name in importer.imports & absent}
    return f"lacks {demangle(most_telling(missing, 1)[0])}" if missing else None


def _missing_for_torch(loader: Loader, torch: Build, loaded: dict[str, Path | None]) -> Iterator[Problem]:
    absent = [
        name for name, path in loaded.items() if not path and CUDA_LIBRARY.match(name) and not loader.exists(name)
    ]
    if absent:
        yield Problem.plain(
            Code.CUDA_RUNTIME,
            f"{torch} will fail to load: neither the environment nor this machine has {', '.join(absent)}.",
            package=TORCH,
            fix=f"pip install --force-reinstall torch=={torch.version}",
        )


def _missing_for_extension(loader: Loader, extension: Build, torch: Build) -> Iterator[Problem]:
    def absent(binary: Binary) -> list[str]:
        wanted = [name for name in binary.libraries if CUDA_LIBRARY.match(name) or _ESSENTIAL.match(name)]
        if not (wanted := [name for name in wanted if not loader.exists(name)]):
            return []
        # One that was compiled here may name its toolkit's folder.
        path = loader.shipped[extension.name].get(Path(binary.path).name)
        found = loader.load([path]) if path else {}
        return [name for name in wanted if not found.get(name)]

    choices = extension.needs.torch_choices if extension.needs else []
    names = list(dict.fromkeys(name for choice in choices for name in min(map(absent, choice), key=len)))
    if names:
        essential = any(_ESSENTIAL.match(name) for name in names)
        yield Problem.plain(
            Code.CUDA_RUNTIME,
            f"{extension} links {', '.join(names)}, which neither the environment nor this machine has, "
            f"so {'it' if essential else 'that part of it'} will fail to load.",
            "error" if essential else "warning",
            extension.name,
            f"use a build of {extension.name} for this {torch}"
            if essential
            else "install the CUDA library that it names",
        )


def _missing_from_system(loader: Loader, extension: Build) -> Iterator[Problem]:
    """Only where nothing of it can load: many packages hold optional parts for FFmpeg, SoX and the like."""

    def absent(binary: Binary) -> list[str]:
        path = loader.shipped[extension.name].get(Path(binary.path).name)
        unfound = (name for name, found in loader.load([path] if path else []).items() if not found)
        return [name for name in unfound if not _NEVER_SHIPPED.match(name) and not loader.exists(name)]

    names: list[str] = []
    for choice in extension.needs.torch_choices if extension.needs and loader.outside("libc.so.6") else ():
        if not (fewest := min(map(absent, reversed(choice)), key=len)):
            return
        names += fewest
    if names:
        message = f"{extension} links {', '.join(dict.fromkeys(names))}, which this machine lacks, so it will not load."
        fix = "install the library with conda or the system's package manager"
        yield Problem.plain(Code.MISSING_LIBRARY, message, "warning", extension.name, fix)


def _old_libstdcxx(loader: Loader, stack: Stack) -> Iterator[Problem]:
    path = loader.outside("libstdc++.so.6") if stack.extensions else None
    elf = path and loader.elf(path)
    if not elf or not (offered := highest(elf.defined_versions, "GLIBCXX")):
        return
    for extension in stack.extensions:
        choices = extension.needs.torch_choices if extension.needs else []
        wanted = max((min(each.libstdcxx or offered for each in choice) for choice in choices), default=offered)
        if wanted > offered:
            yield Problem.plain(
                Code.GLIBC,
                f"{extension} needs GLIBCXX_{wanted}, but the C++ library {path} ends at GLIBCXX_{offered}.",
                package=extension.name,
                fix=f"conda install -c conda-forge libstdcxx-ng  # or compile {extension.name} on this machine",
            )
