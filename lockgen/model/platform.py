"""The operating systems and processors that a stack can be for."""

from enum import Enum


class Platform(str, Enum):
    """Named as conda names them. The oldest glibc, like the oldest driver, belongs to the `Target`."""

    LINUX_64 = "linux-64"
    LINUX_AARCH64 = "linux-aarch64"
    OSX_ARM64 = "osx-arm64"

    def __str__(self) -> str:
        return self.value

    @classmethod
    def of(cls, system: str, machine: str) -> "Platform | None":
        """From `uname -s` and `uname -m`."""
        return next((each for each in cls if (each.markers["platform_system"], each.arch) == (system, machine)), None)

    @property
    def is_linux(self) -> bool:
        """Only there do binaries come as ELF files, and glibc, GPU drivers and container images exist."""
        return self is not Platform.OSX_ARM64

    @property
    def arch(self) -> str:
        """As `uname -m` and wheel tags spell it."""
        return "x86_64" if self is Platform.LINUX_64 else self.value.partition("-")[2]

    @property
    def markers(self) -> dict[str, str]:
        """Its values of the environment markers."""
        system = "Linux" if self.is_linux else "Darwin"
        names = {"sys_platform": system.lower(), "platform_system": system, "platform_machine": self.arch}
        return {"os_name": "posix", **names}

    @property
    def marker(self) -> str:
        """A marker that is true on this platform alone."""
        return " and ".join(f"{name} == '{self.markers[name]}'" for name in ("sys_platform", "platform_machine"))
