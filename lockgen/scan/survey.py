"""Gathers what the rules need to know of an environment's files and of the machine around it."""

import filecmp
from collections.abc import Iterator
from pathlib import Path

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import TORCH, Build
from lockgen.model.machine import LibraryCopy, Machine, PackageCopy
from lockgen.model.stack import Stack
from lockgen.model.symbols import CUDA_LIBRARY, ESSENTIAL_LIBRARY, most_telling
from lockgen.scan.binary.elf import ALL_NAMES, MalformedElf, read_elf_file
from lockgen.scan.binary.needs import highest
from lockgen.scan.gpu import chosen_ptxas, compat_libraries, installed_kernels
from lockgen.scan.installed import Environment
from lockgen.scan.loader import Loader
from lockgen.scan.machine import TargetHints, find_nvcc

_COMPARED_BY_CONTENT = 8 << 20


def survey(environment: Environment, stack: Stack, here: TargetHints, catalogue: Catalogue) -> Machine:
    loader, found = Loader(environment), environment.all_distributions
    loaded = loader.load_torch()
    absent = {TORCH: loader.absent(loaded)}
    for extension in stack.extensions:
        for binary in extension.needs.binaries if extension.needs else ():
            if path := loader.shipped[extension.name].get(Path(binary.path).name):
                absent[binary.path] = loader.absent(loader.load([path]))
    libstdcxx = loader.outside("libstdc++.so.6") if stack.extensions else None
    offered = highest(elf.defined_versions, "GLIBCXX") if libstdcxx and (elf := loader.elf(libstdcxx)) else None
    return Machine(
        nvcc=find_nvcc(environment.prefix) if stack.torch else None,
        gpus=here.gpus or (),
        unreadable_metadata=tuple(each.info for each in found if not each.is_readable),
        packages=tuple(PackageCopy(Build(e.name, e.version), e.root, e.site) for e in found if e.is_readable),
        library_path=tuple(loader.library_path),
        library_copies=tuple(_library_copies(loader, loaded)),
        absent=absent,
        lists_system_libraries=bool(stack.extensions and loader.outside("libc.so.6")),
        libstdcxx=(libstdcxx, offered) if libstdcxx and offered else None,
        kernels=installed_kernels(environment) if here.gpus and not here.gpus[0].is_amd else {},
        compat=tuple(compat_libraries(environment.prefix, loader, here.driver)) if here.driver else (),
        ptxas=chosen_ptxas(stack, catalogue),
    )


def _library_copies(loader: Loader, loaded: dict[str, Path | None]) -> Iterator[LibraryCopy]:
    ours = {
        name: path
        for distribution, libraries in loader.shipped.items()
        for name, path in libraries.items()
        if CUDA_LIBRARY.match(name) or (distribution == TORCH and ESSENTIAL_LIBRARY.match(name))
    }
    for name, path in sorted(ours.items()):
        if (other := loader.on_library_path(name)) and not _same(path, other):
            yield _loaded_copy(loader, loaded, path, other) if loaded.get(name) == other else LibraryCopy(other, False)


def _same(ours: Path, other: Path) -> bool:
    try:
        size = ours.stat().st_size
        return size == other.stat().st_size and (size > _COMPARED_BY_CONTENT or filecmp.cmp(ours, other, shallow=False))
    except OSError:
        return True


def _loaded_copy(loader: Loader, loaded: dict[str, Path | None], ours: Path, other: Path) -> LibraryCopy:
    """It lacks what those who load this library take from our copy, and the other one does not have."""
    try:
        theirs = read_elf_file(other, ALL_NAMES)
    except MalformedElf as error:
        return LibraryCopy(other, True, damage=str(error))
    users = [path for path in loaded.values() if path and (elf := loader.elf(path)) and ours.name in elf.needed]
    try:
        own, importers = read_elf_file(ours, ALL_NAMES), [read_elf_file(path, ALL_NAMES) for path in users]
    except MalformedElf:
        return LibraryCopy(other, True)
    absent = own.exports - theirs.exports if own and theirs else frozenset()
    missing = {name for importer in importers if importer for name in importer.imports & absent}
    return LibraryCopy(other, True, *most_telling(missing, 1))
