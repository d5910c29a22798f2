"""What an installer leaves undone for CUDA libraries: whose copy of a shared file stays, and where the loader looks."""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import TORCH
from lockgen.model.causes.libraries import SharedFiles
from lockgen.model.libraries import cuda_in_name
from lockgen.model.lock import Resolution
from lockgen.model.stack import Stack
from lockgen.rules.libraries import unreached
from lockgen.rules.overlaps import shared_files
from lockgen.scan.installed import read_environment
from lockgen.scan.libraries.installed import installed_libraries


@dataclass(frozen=True)
class LibraryLayout:
    last: frozenset[str] = frozenset()
    """Packages to install after those that own the same files: onnxruntime-gpu after onnxruntime."""
    folders: tuple[str, ...] = ()
    """Of NVIDIA's wheels, for the packages that open a library by its name alone."""

    @property
    def variables(self) -> dict[str, str]:
        return {"LD_LIBRARY_PATH": os.pathsep.join(self.folders)} if self.folders else {}


def library_layout(resolution: Resolution, prefix: Path, catalogue: Catalogue) -> LibraryLayout:
    if resolution.target.cpu_only or not any(map(partial(_is_for_gpu, catalogue), resolution.stack)):
        return LibraryLayout()
    environment = read_environment(prefix, outside=False)
    found = environment.distributions
    stack = Stack(
        replace(build, requires=found[name].requires) for name, build in resolution.stack.items() if name in found
    )
    stack = installed_libraries(environment, stack, resolution.target.platform, catalogue)
    folders = {folder for build in stack.values() for folder in unreached(build, stack, catalogue, alone=True).values()}
    return LibraryLayout(
        frozenset(filter(None, (_keeper(each, catalogue) for each in shared_files(stack, catalogue)))),
        tuple(sorted(folders)),
    )


def _keeper(shared: SharedFiles, catalogue: Catalogue) -> str | None:
    """By name where the binaries do not tell: a GPU build that its twin has overwritten reads as the twin."""
    if shared.needed_by:
        return shared.owner.name
    for_gpu = [build.name for build in (shared.owner, shared.other) if _is_for_gpu(catalogue, build.name)]
    return for_gpu[0] if len(for_gpu) == 1 else None


def _is_for_gpu(catalogue: Catalogue, name: str) -> bool:
    """ROCm's triton has the files of the default index's, which other packages require by name."""
    row = catalogue.package(name)
    return may_use_cuda(catalogue, name) or bool(row and row.from_torchs_index)


def may_use_cuda(catalogue: Catalogue, name: str) -> bool:
    """By its name alone, so that an environment with only torch and its own libraries is not read for this."""
    known = catalogue.libraries
    if name == TORCH or known.cuda_of_wheel(name):
        return False
    return bool(known.loads_rows(name) or cuda_in_name(name) or "gpu" in name)
