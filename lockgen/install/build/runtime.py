"""The compilers inside an environment, for packages that compile when they are first used."""

import shutil
from pathlib import Path

from lockgen.install.build.toolkit import lay_out_toolkit
from lockgen.model.lock import Resolution
from lockgen.session import Session


def toolchain_prefix(prefix: Path) -> Path:
    """A conda prefix of its own, so that its libraries never shadow those that torch ships."""
    return prefix / "opt" / "toolchain"


def toolkit_home(prefix: Path) -> Path:
    return prefix / "opt" / "cuda"


def install_runtime_toolchain(
    session: Session, resolution: Resolution, prefix: Path, *, local: Path | None = None
) -> dict[str, str]:
    """Install or remove it, as the lock says, once the Python packages are in place.

    Returns the variables for activation and `run`; the value of "PATH" is to be prepended.
    """
    from lockgen.backends.conda.solve import install_conda

    prefix = prefix.absolute()
    toolchain, home = toolchain_prefix(prefix), toolkit_home(prefix)
    if resolution.runtime_toolchain is None:
        if toolchain.exists():
            shutil.rmtree(home, ignore_errors=True)
            shutil.rmtree(toolchain)
        return {}
    packages = resolution.toolchains[resolution.runtime_toolchain]
    install_conda(session, packages, toolchain, resolution.target.platform, local=local, label="the run-time compilers")
    sites = [prefix / "lib" / f"python{resolution.target.python_minor}" / "site-packages"]
    return lay_out_toolkit(home, toolchain, sites, copy_headers=False) | {"PATH": str(home / "bin")}
