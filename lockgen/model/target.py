"""The oldest machine that a stack must run on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from packaging.version import Version

from lockgen.model.accelerator import Arch, arch_name
from lockgen.model.errors import BadInput
from lockgen.model.platform import Platform

DEFAULT_TARGET = "default"
"""The name of a spec's [target]."""
# Stored specs rely on these: changing one would make their locks stale.
DEFAULT_GLIBC = Version("2.28")
DEFAULT_MACOS = Version("14")
"""Each is what torch's own wheels need."""


@dataclass(frozen=True)
class Gpu:
    name: str
    arch: Arch

    @property
    def is_amd(self) -> bool:
        return isinstance(self.arch, str)

    def is_older_than(self, capability: int | None) -> bool:
        """Never so of an AMD GPU, which has no compute capability."""
        return isinstance(self.arch, int) and self.arch < (capability or 0)

    def __str__(self) -> str:
        return self.name if self.name == arch_name(self.arch) else f"{self.name} ({arch_name(self.arch)})"


def require_one_maker(gpus: Sequence[Gpu], driver: Version | None) -> None:
    amd = [gpu for gpu in gpus if gpu.is_amd]
    if amd and (nvidia := [gpu for gpu in gpus if not gpu.is_amd]):
        message = f"no torch serves both AMD's {amd[0].name} and NVIDIA's {nvidia[0].name}"
        raise BadInput(message, fix="give each a target of its own, as with [targets.NAME] in a spec")
    if amd and driver:
        raise BadInput(f"the driver is NVIDIA's, and does not apply to the {amd[0].name}", fix="leave the driver out")


@dataclass(frozen=True)
class Target:
    """A field that is None is not checked."""

    python: Version
    platform: Platform = Platform.LINUX_64
    glibc: Version | None = None
    driver: Version | None = None
    """As precise as the user gave it: "550" stands for the whole 550 branch."""
    gpus: tuple[Gpu, ...] | None = None
    """Empty for a machine with no GPU. All are of one maker, since no torch serves two."""
    base: str | None = None
    """The container image that provides Python and torch."""
    cuda_compat: Version | None = field(default=None, compare=False)
    """The CUDA of the forward-compatibility package that the environment has. No file states it."""
    macos: Version | None = None
    """A major version. It is to a Mac what `glibc` is to Linux."""

    def __str__(self) -> str:
        gpus = "no GPU" if self.cpu_only and self.platform.is_linux else ", ".join(gpu.name for gpu in self.gpus or ())
        facts = {
            "Python": self.python,
            "glibc": self.glibc,
            "macOS": self.macos,
            "driver": self.driver,
            "on": self.base,
        }
        return ", ".join(
            filter(None, (self.platform.value, gpus, *(f"{key} {item}" for key, item in facts.items() if item)))
        )

    @property
    def oldest_macos(self) -> Version:
        return self.macos or DEFAULT_MACOS

    @property
    def python_minor(self) -> str:
        return f"{self.python.major}.{self.python.minor}"

    @property
    def cpu_only(self) -> bool:
        return self.gpus == ()

    @property
    def is_amd(self) -> bool:
        return any(gpu.is_amd for gpu in self.gpus or ())
