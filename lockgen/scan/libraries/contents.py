"""What is kept of one distribution's files."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from lockgen.scan.binary.elf import Elf, is_shared_object
from lockgen.scan.binary.needs import role_of

_NOT_IMPORTED = re.compile(
    r"(?:tests?|testing|docs?|examples?|samples?|benchmarks?|scripts|tools|build|\.\.)/"
    r"|(?:setup|conftest|__init__)\.py$|.*/tests?/|[^/]+\.(?:dist-info|data)/"
)
_NAMESPACE_BYTES = 1024
"""An __init__.py up to this size is taken for the boilerplate of a namespace."""
_FILES_READ = 3
_CUDA_FOLDER = re.compile(r"/(cuda|cublas|gpu)[\d._]*/")


class File(NamedTuple):
    path: str
    """From site-packages."""
    digest: str
    size: int


@dataclass(frozen=True)
class Contents:
    code: Mapping[str, str] = field(default_factory=dict)
    """The digest of each module and library, by path."""
    linked: tuple[str, ...] = ()
    """DT_NEEDED of its main GPU binary."""

    @cached_property
    def shared_objects(self) -> list[str]:
        return list(filter(is_shared_object, self.code))

    @property
    def has_cpu_twins(self) -> bool:
        """Each binary in a CUDA folder has a namesake outside, as lib/cuda/x.so has lib/avx2/x.so."""
        inside = {path.rpartition("/")[2] for path in self.shared_objects if _CUDA_FOLDER.search(path)}
        outside = {path.rpartition("/")[2] for path in self.shared_objects if not _CUDA_FOLDER.search(path)}
        return bool(inside) and inside <= outside


def code_files(files: Iterable[File]) -> dict[str, str]:
    """Those that an import can load. Headers, licences and stray tests may be overwritten to no effect."""
    return {
        path: digest
        for path, digest, size in files
        if (path.endswith(".py") or is_shared_object(path))
        and not (path.endswith("/__init__.py") and size <= _NAMESPACE_BYTES)
        and not _NOT_IMPORTED.match(path)
    }


def linked_libraries(
    files: Iterable[File], read: Callable[[str], Elf | None], is_cuda: Callable[[str], bool]
) -> tuple[str, ...]:
    """Kernels make a file large, so the largest that links CUDA is the main one; smaller ones are often optional."""
    binaries = sorted((file for file in files if is_shared_object(file.path)), key=lambda file: -file.size)
    own, roles = {file.path.rpartition("/")[2] for file in binaries}, Counter(role_of(file.path) for file in binaries)
    for path, _, _ in [file for file in binaries if not is_cuda(file.path.rpartition("/")[2])][:_FILES_READ]:
        # With one file for each CUDA, the package chooses at run time.
        if roles[role_of(path)] > 1 or (elf := read(path)) is None:
            continue
        if any(name.startswith(("libtorch", "libc10")) for name in elf.needed):
            break
        if linked := tuple(name for name in elf.needed if is_cuda(name) and name not in own):
            return linked
    return ()
