"""What is installed in a venv, a conda environment or a system Python. None of its packages is imported."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from packaging.version import Version

from lockgen.model.errors import BadInput
from lockgen.model.machine import Site
from lockgen.scan.distribution import METADATA_FOLDER, Distribution, text_or_empty

# Run with -I -S, so that no .pth file or sitecustomize of the environment is executed.
_PROBE = "import site,sys,json;print(json.dumps([sys.version_info[:3],sys.prefix,site.getsitepackages()]))"
_PYTHON_FOLDER = re.compile(r"python(3\.\d+)t?")


@dataclass(frozen=True)
class Environment:
    prefix: Path
    python: Path
    python_version: Version
    kind: Literal["venv", "conda", "system"]
    sites: tuple[tuple[Path, Site], ...]
    """In the order of sys.path."""

    @property
    def site_dirs(self) -> list[Path]:
        return [folder for folder, _ in self.sites]

    @cached_property
    def all_distributions(self) -> list[Distribution]:
        """In the same order, with those that are unreadable or that an earlier one of the same name hides."""
        return [Distribution(info, site) for folder, site in self.sites for info in _metadata_in(folder)]

    @property
    def location(self) -> Path:
        """What names it on a command line. /usr may hold several Pythons."""
        return self.python if self.kind == "system" else self.prefix

    @cached_property
    def distributions(self) -> Mapping[str, Distribution]:
        """What `import` finds, by name."""
        return {found.name: found for found in reversed(self.all_distributions) if found.is_readable}


def active_prefix() -> Path:
    """The environment that `python` means in this shell."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if value := os.environ.get(variable):
            return Path(value)
    if python := shutil.which("python") or shutil.which("python3"):
        return Path(python)
    raise BadInput("No environment is active, and there is no python on PATH.", fix="name the environment's folder")


def read_environment(prefix: Path, *, outside: bool = True) -> Environment:
    """`prefix` is an environment's folder or its interpreter. `outside` adds PYTHONPATH and the user's site."""
    prefix, python = _locate(prefix.expanduser().absolute())
    config = dict(re.findall(r"^\s*([\w-]+)\s*=\s*(.*?)\s*$", text_or_empty(prefix / "pyvenv.cfg"), re.MULTILINE))
    kind: Literal["venv", "conda", "system"]
    kind = "venv" if config else "conda" if (prefix / "conda-meta").is_dir() else "system"
    inherits = config.get("include-system-site-packages", "").lower() == "true"
    version, own = _from_layout(prefix, python, config) if kind != "system" else (None, [])
    inherited: list[Path] = []
    if version is None or inherits:
        version, base_sites = _ask(python)
        if kind == "venv":
            own = own or [prefix / f"lib/python{version.major}.{version.minor}/site-packages"]
            inherited = [site for site in base_sites if inherits and site not in own]
        else:
            own = base_sites

    path = [Path(entry).absolute() for entry in os.environ.get("PYTHONPATH", "").split(":") if entry and outside]
    user = _user_site(version) if outside and (kind != "venv" or inherits) else []
    order: list[tuple[Site, list[Path]]] = [("own", own), ("user", user), ("inherited", inherited)]
    if kind != "venv":
        order = [("user", user), ("own", own)]
    order.insert(0, ("pythonpath", [entry for entry in path if entry not in own]))
    sites: dict[Path, tuple[Path, Site]] = {}
    for role, folders in order:
        for site in folders:
            for folder in [site] if role == "pythonpath" else [site, *_linked_folders(site)]:
                if os.path.isdir(folder):
                    sites.setdefault(folder.resolve(), (folder, role))
    return Environment(prefix, python, version, kind, tuple(sites.values()))


def site_folders(prefix: Path) -> list[Path]:
    """More than one only while Python is being changed."""
    return sorted(site for site in prefix.glob("lib/python3*/site-packages") if not site.parent.is_symlink())


def pip_packages(prefix: Path) -> list[Distribution]:
    """All that is in the prefix itself, readable or not. It needs no working Python."""
    entries = ((site, entry) for site in site_folders(prefix) for entry in sorted(os.listdir(site)))
    return [Distribution(site / entry) for site, entry in entries if METADATA_FOLDER.fullmatch(entry)]


def _locate(given: Path) -> tuple[Path, Path]:
    if given.is_file() and given.name.startswith("python"):
        return given.parent.parent, given
    for prefix in (given, given / ".venv"):
        for name in ("python", "python3"):
            if os.path.lexists(prefix / "bin" / name):
                return prefix, prefix / "bin" / name
    problem = "has no bin/python" if given.exists() else "does not exist"
    raise BadInput(f"{given} is not a Python environment: it {problem}.", fix="name a venv, a conda prefix or a python")


def _from_layout(prefix: Path, python: Path, config: Mapping[str, str]) -> tuple[Version | None, list[Path]]:
    """Saves starting the interpreter, and works where it is gone or made for another machine."""
    stated = config.get("version_info") or config.get("version") or ""
    stated = next((path.name.split("-")[1] for path in prefix.glob("conda-meta/python-3*.json")), stated)
    if not (match := re.match(r"(3\.\d+)(\.\d+)?", stated) or _PYTHON_FOLDER.fullmatch(python.resolve().name)):
        return None, []
    sites = [
        prefix / lib / f"python{match[1]}{build}" / "site-packages" for lib in ("lib", "lib64") for build in ("", "t")
    ]
    return Version("".join(filter(None, match.groups()))), [site for site in sites if site.is_dir()]


def _ask(python: Path) -> tuple[Version, list[Path]]:
    try:
        done = subprocess.run([python, "-I", "-S", "-c", _PROBE], capture_output=True, check=True, timeout=30)
        version, _, sites = json.loads(done.stdout)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise BadInput(f"{python} does not run as a Python interpreter.", fix="name another environment") from error
    return Version(".".join(map(str, version))), [Path(site) for site in sites]


def _user_site(version: Version) -> list[Path]:
    if os.environ.get("PYTHONNOUSERSITE"):
        return []
    base = Path(os.environ.get("PYTHONUSERBASE") or os.path.expanduser("~/.local"))
    return [base / f"lib/python{version.major}.{version.minor}/site-packages"]


def _linked_folders(site: Path) -> Iterator[Path]:
    """Folders that .pth files add and that hold installed packages: eggs, `setup.py develop`, another site."""
    described = {info.name.partition("-")[0].lower() for info in site.glob("*.dist-info")}
    for file in sorted(site.glob("*.pth")):
        # A modern editable install has its dist-info here; the egg-info in its source tree is a by-product.
        if any(name in file.name.lower() for name in described if "editable" in file.name):
            continue
        for line in text_or_empty(file).splitlines():
            if line.strip() and not line.startswith(("#", "import ", "import\t")) and "\0" not in line:
                yield site / line.strip()


def _metadata_in(site: Path) -> list[Path]:
    # pip renames what it is removing to "~name".
    found = [*site.glob("[!~]*.dist-info"), *site.glob("[!~]*.egg-info"), *site.glob("EGG-INFO")]
    return sorted(found, key=lambda path: (path.suffix != ".dist-info", path.name))
