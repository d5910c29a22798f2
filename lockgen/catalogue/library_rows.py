"""The kinds of row about CUDA libraries."""

from dataclasses import field
from typing import Literal

from packaging.specifiers import SpecifierSet

from lockgen.catalogue.rows import Sourced
from lockgen.catalogue.schema import Name, RequirementText
from lockgen.model.libraries import GpuUse


class LibraryRow(Sourced):
    """A wheel that holds CUDA libraries."""

    wheel: RequirementText
    cuda: int
    sonames: tuple[str, ...]
    in_toolkit: bool = True
    """Every CUDA toolkit of that major has them."""


class LoadsRow(Sourced):
    """What a package's wheels on the default index open at run time, which no ELF header shows."""

    package: Name
    versions: SpecifierSet = field(default_factory=SpecifierSet)
    libraries: tuple[str, ...] = ()
    use: GpuUse | None = None
    finds: Literal["wheels", "torch"] | None = None
    """It looks into NVIDIA's wheels itself, or imports torch and so has what that loads."""
    extras: tuple[str, ...] = ()
    """Those that bring the libraries."""
    plugin: Name | None = None
    """The package without which it has no GPU support. Its name and `extras` stand for those of any CUDA."""


KINDS: dict[str, tuple[type, tuple[str, ...]]] = {
    "library": (LibraryRow, ("wheel",)),
    "loads": (LoadsRow, ("package", "versions")),
}
