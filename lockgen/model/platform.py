"""The operating systems and processors that a stack can be for."""

from enum import Enum


class Platform(str, Enum):
    """Named as conda names them. The oldest glibc, like the oldest driver, belongs to the `Target`."""

    LINUX_64 = "linux-64"
    LINUX_AARCH64 = "linux-aarch64"

    def __str__(self) -> str:
        return self.value

    @property
    def arch(self) -> str:
        """As `uname -m` and wheel tags spell it."""
        return "x86_64" if self is Platform.LINUX_64 else "aarch64"

    @property
    def markers(self) -> dict[str, str]:
        """Its values of the environment markers."""
        return {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "platform_machine": self.arch}

    @property
    def marker(self) -> str:
        """A marker that is true on this platform alone."""
        return " and ".join(f"{name} == '{self.markers[name]}'" for name in ("sys_platform", "platform_machine"))
