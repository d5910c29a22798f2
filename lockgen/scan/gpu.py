"""Gathers an environment's GPU code, and what on this machine helps the driver to run it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.gpu_code import COMPAT, COMPAT_HOOK, Fatbin, Kernels
from lockgen.model.machine import Libcuda
from lockgen.model.stack import Stack
from lockgen.model.symbols import CUDA_LIBRARY
from lockgen.scan.binary.elf import MalformedElf, read_elf_file
from lockgen.scan.binary.fatbin import read_fatbins_of
from lockgen.scan.binary.needs import role_of
from lockgen.scan.distribution import Distribution
from lockgen.scan.installed import Environment
from lockgen.scan.loader import Loader
from lockgen.scan.machine import toolkit_of
from lockgen.scan.stack import shared_objects

_LIBCUDA = "libcuda.so.1"
_DRIVER_IN_NAME = re.compile(r"libcuda\.so\.(\d{3}(?:\.\d+)+)")
_TOOLKITS = Path("/usr/local")


def installed_kernels(environment: Environment) -> dict[str, Kernels]:
    return {name: kernels for name, each in environment.distributions.items() if (kernels := _kernels(each))}


def _kernels(distribution: Distribution) -> Kernels:
    """Nothing for a wheel of libraries alone, such as cuSPARSELt's: only its callers know which GPUs get to use it."""
    libraries = {name: path for name, path in shared_objects(distribution).items() if not _is_nvidias(path)}
    is_bare = all(path.name.startswith("lib") for path in libraries.values())
    if not libraries or (is_bare and all(path.name == "__init__.py" for path in distribution.paths(".py").values())):
        return ()
    read = {name: read_fatbins_of(path) for name, path in sorted(libraries.items())}
    if None in read.values():
        return ()
    held = {name: fatbins for name, fatbins in read.items() if fatbins}
    # What an extension bundles, such as a library for communication, cannot stand in for its own kernels.
    own = [name for name in held if _links_torch(libraries[name])]
    groups: dict[str, dict[str, frozenset[Fatbin]]] = defaultdict(dict)
    for name in own or held:
        groups[role_of(name)][name] = held[name]
    return tuple(groups.values())


def _is_nvidias(path: Path) -> bool:
    """Also under the name that auditwheel gives a copy."""
    return CUDA_LIBRARY.match(re.sub(r"[.-][0-9a-f]{8}(?=\.so)", "", path.name)) is not None


def _links_torch(path: Path) -> bool:
    with suppress(MalformedElf):
        elf = read_elf_file(path, names=None)
        return elf is not None and any(name.startswith(("libtorch", "libc10")) for name in elf.needed)
    return False


def compat_libraries(prefix: Path, loader: Loader, driver: Version) -> Iterator[Libcuda]:
    """Each libcuda that is not of the running driver's branch. The environment is taken to be activated."""
    own, loaded = prefix / COMPAT / _LIBCUDA, loader.outside(_LIBCUDA)
    toolkits = sorted(_TOOLKITS.glob(f"cuda*/compat/{_LIBCUDA}"), reverse=True)
    for path in dict.fromkeys(filter(None, (loaded, own, *toolkits))):
        named = _DRIVER_IN_NAME.fullmatch(os.path.basename(os.path.realpath(path)))
        if named and (version := Version(named[1])).major != driver.major:
            hook = prefix / COMPAT_HOOK
            is_hooked = path == own and hook.exists() and re.search(rf"[(|]{driver.major}[|)]", hook.read_text())
            yield Libcuda(path.parent, version, path == loaded or bool(is_hooked))


def chosen_ptxas(stack: Stack, catalogue: Catalogue) -> dict[str, Version]:
    """For each package that is told to use another ptxas than its own: that one's CUDA."""
    rows = (catalogue.package(build.name, build.version) for build in stack.values())
    paths = {row.name: os.environ.get(row.ptxas_variable) for row in rows if row and row.ptxas_variable}
    return {name: cuda for name, path in paths.items() if path and (cuda := toolkit_of(Path(path)))}
