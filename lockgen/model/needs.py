"""What binaries ask of the loader."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from packaging.version import Version


class Exports(Protocol):
    """The symbols of one torch build."""

    def missing(self, symbols: frozenset[str]) -> list[str] | None:
        """Those that it lacks, sorted. None if its libraries could not be read."""

    def releases_with(self, symbols: frozenset[str]) -> list[Version]:
        """The torch releases that are known to export every one of them."""


@dataclass(frozen=True)
class Binary:
    """What one ELF file needs from outside its own distribution."""

    path: str
    symbols: frozenset[str] = frozenset()
    """Strong undefined symbols in torch's namespaces."""
    libraries: tuple[str, ...] = ()
    cxx11_abi: bool | None = None
    """None where no call into torch depends on it."""
    cuda: int | None = None
    """The major of the CUDA runtime that it loads."""
    glibc: Version | None = None
    libstdcxx: Version | None = None
    """The highest GLIBCXX symbol version."""


@dataclass(frozen=True)
class Needs:
    """What the ELF files of one distribution need."""

    choices: tuple[tuple[Binary, ...], ...] = ()
    """Of each group one must fit. A group has several members where a wheel ships one per torch, CUDA or FFmpeg."""
    unreadable: tuple[tuple[str, str], ...] = ()
    """Each truncated or malformed file, with what is wrong with it."""
    plug_in: bool = False
    """What links torch is an optional part of a package that works without it."""
    bundled_cuda: int | None = None
    """The major of a CUDA runtime that it ships itself."""

    @property
    def binaries(self) -> Iterator[Binary]:
        return (binary for choice in self.choices for binary in choice)

    @property
    def torch_choices(self) -> list[tuple[Binary, ...]]:
        """The groups that cannot do without torch."""
        return [choice for choice in self.choices if all(binary.symbols for binary in choice)]

    @property
    def links_torch(self) -> bool:
        return not self.plug_in and bool(self.torch_choices)

    @property
    def stable_abi(self) -> bool:
        """It calls torch through the C shim alone."""
        mangled = (symbol.startswith("_Z") for binary in self.binaries for symbol in binary.symbols)
        return self.links_torch and not any(mangled)
