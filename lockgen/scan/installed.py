"""What is installed in a venv, a conda environment or a system Python. None of its packages is imported."""

import csv
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from packaging.metadata import parse_email
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from lockgen.model.errors import BadInput

Site = Literal["own", "user", "inherited", "pythonpath"]

# Run with -I -S, so that no .pth file or sitecustomize of the environment is executed.
_PROBE = "import site,sys,json;print(json.dumps([sys.version_info[:3],sys.prefix,site.getsitepackages()]))"
_PYTHON_FOLDER = re.compile(r"python(3\.\d+)t?")


@dataclass(frozen=True)
class Distribution:
    name: str
    """Normalised."""
    version: Version
    requires: tuple[str, ...]
    path: Path
    """Its dist-info or egg-info."""
    site: Site = "own"

    @property
    def root(self) -> Path:
        """Where the paths of RECORD start."""
        return self.path.parent

    @property
    def installer(self) -> str | None:
        return self.read("INSTALLER").strip() or None

    @property
    def tags(self) -> list[str]:
        """Of the wheel that it came from."""
        return re.findall(r"^Tag: *(\S+)", self.read("WHEEL"), re.MULTILINE)

    @property
    def direct_url(self) -> dict[str, Any]:
        """PEP 610's record; empty for what came from an index."""
        with suppress(ValueError):
            if isinstance(record := json.loads(self.read("direct_url.json")), dict):
                return record
        return {}

    @property
    def is_editable(self) -> bool:
        folder = self.direct_url.get("dir_info")
        return isinstance(folder, dict) and bool(folder.get("editable"))

    def read(self, name: str) -> str:
        """One of its metadata files; empty if there is none."""
        return _text(self.path / name)

    def record(self, containing: str = "") -> dict[str, tuple[str, str]]:
        """The hash and size that RECORD gives for each path. `containing` saves parsing every line."""
        lines = (line for line in self.read("RECORD").splitlines() if containing in line)
        with suppress(csv.Error):
            return {row[0]: (row[1], row[2]) for row in csv.reader(lines) if len(row) == 3}
        return {}

    def files(self, containing: str = "") -> dict[str, Path]:
        """From RECORD or, for an editable install or an installer that keeps none, from its top-level packages."""
        if self.is_editable:
            project = Path(unquote(urlsplit(str(self.direct_url.get("url"))).path))
            roots = [project, project / "src"]
        elif (self.path / "RECORD").exists():
            return {path: self.root / path for path in self.record(containing) if containing in path}
        else:
            roots = [self.root]
        tops = [
            top for top in self.read("top_level.txt").split() or [self.name.replace("-", "_")] if top.isidentifier()
        ]
        return {
            str(path.relative_to(root)): path
            for root in roots
            for top in tops
            for path in sorted([*root.glob(f"{top}.*"), *root.glob(f"{top}/**/*")])
            if containing in path.name and path.is_file()
        }

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Environment:
    prefix: Path
    python: Path
    python_version: Version
    kind: Literal["venv", "conda", "system"]
    site_dirs: tuple[Path, ...]
    """In the order of sys.path."""
    all_distributions: tuple[Distribution, ...]
    """In the same order, with those that an earlier one of the same name hides."""
    unreadable: tuple[Path, ...] = ()
    """Metadata folders that give no name or version."""

    @property
    def address(self) -> Path:
        """What names it on a command line. /usr may hold several Pythons."""
        return self.python if self.kind == "system" else self.prefix

    @cached_property
    def distributions(self) -> Mapping[str, Distribution]:
        """What `import` finds, by name."""
        return {found.name: found for found in reversed(self.all_distributions)}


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
    config = dict(re.findall(r"^\s*([\w-]+)\s*=\s*(.*?)\s*$", _text(prefix / "pyvenv.cfg"), re.MULTILINE))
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

    found = [(info, _read_distribution(info, role)) for site, role in sites.values() for info in _metadata_in(site)]
    return Environment(
        prefix=prefix,
        python=python,
        python_version=version,
        kind=kind,
        site_dirs=tuple(site for site, _ in sites.values()),
        all_distributions=tuple(distribution for _, distribution in found if distribution),
        unreadable=tuple(info for info, distribution in found if distribution is None),
    )


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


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
        for line in _text(file).splitlines():
            if line.strip() and not line.startswith(("#", "import ", "import\t")) and "\0" not in line:
                yield site / line.strip()


def _metadata_in(site: Path) -> list[Path]:
    # pip renames what it is removing to "~name".
    found = [*site.glob("[!~]*.dist-info"), *site.glob("[!~]*.egg-info"), *site.glob("EGG-INFO")]
    return sorted(found, key=lambda path: (path.suffix != ".dist-info", path.name))


def _read_distribution(path: Path, site: Site) -> Distribution | None:
    text = _text(path / "METADATA") or _text(path / "PKG-INFO") or _text(path)
    # The description is most of the file, and the e-mail parser is slow.
    wanted = re.findall(r"^(?:Name|Version|Requires-Dist):.*", text.partition("\n\n")[0], re.MULTILINE | re.IGNORECASE)
    fields, _ = parse_email("\n".join(wanted))
    requires = fields.get("requires_dist") or _egg_requirements(_text(path / "requires.txt"))
    try:
        name, version = canonicalize_name(fields["name"].strip()), Version(fields["version"])
    except (KeyError, InvalidVersion):
        return None
    return Distribution(name, version, tuple(requires), path, site)


def _egg_requirements(text: str) -> Iterator[str]:
    marker = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, condition = line.strip("[]").partition(":")
            marker = " and ".join(filter(None, [condition and f"({condition})", extra and f'extra == "{extra}"']))
        else:
            yield f"{line}; {marker}" if marker else line
