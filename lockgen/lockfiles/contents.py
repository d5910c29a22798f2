"""What a lock file holds for one target, whichever tool wrote it."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from lockgen.model.build import Artifact
from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.markers import wheel_rank
from lockgen.model.origin import Git, Local, Url
from lockgen.model.target import Target
from lockgen.model.urls import public_text

ProjectTool = Literal["uv", "poetry", "pdm", "pixi", "conda-lock", "pylock"]
LOCK_NAMES: dict[ProjectTool, str] = {"uv": "uv.lock", "poetry": "poetry.lock", "pdm": "pdm.lock", "pixi": "pixi.lock"}
NO_VERSION = Version("0+unknown")
"""Of a project whose version is dynamic."""


def tool_of(path: Path) -> ProjectTool | None:
    """By the name of its lock file."""
    name = path.name.lower()
    if re.fullmatch(r"pylock(\.[^.]+)?\.toml", name):
        return "pylock"
    if re.search(r"conda-lock.*\.ya?ml$|-lock\.ya?ml$", name):
        return "conda-lock"
    return next((tool for tool in LOCK_NAMES if re.search(rf"(^|[._-]){tool}([._-].*)?\.lock$", name)), None)


@dataclass(frozen=True)
class Parts:
    """Which parts of a project to install. Names are normalised."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    """Besides the default ones."""
    environment: str | None = None
    """pixi's."""
    all_extras: bool = False
    all_groups: bool = False
    default_groups: bool = True
    main: bool = True
    """False for groups alone."""
    without_extras: tuple[str, ...] = ()
    without_groups: tuple[str, ...] = ()
    members: tuple[str, ...] = ()
    """Of a workspace, in place of its root."""
    all_members: bool = False

    def extras_among(self, known: Collection[str], file: Path) -> list[str]:
        require_known("extra", self.extras, known, file)
        return [each for each in known if (self.all_extras or each in self.extras) and each not in self.without_extras]

    def groups_among(self, known: Collection[str], defaults: Collection[str], file: Path) -> list[str]:
        require_known("group", self.groups, known, file)
        wanted = {*self.groups, *(known if self.all_groups else defaults if self.default_groups else ())}
        return [each for each in known if each in wanted and each not in self.without_groups]


def require_known(kind: str, names: Iterable[str], known: Collection[str], file: Path) -> None:
    for name in names:
        if name not in known:
            fix = did_you_mean(name, known) or (f"choose among {', '.join(sorted(known))}" if known else None)
            raise BadInput(f"{file.name} has no {kind} {name}", fix=fix, file=file)


@dataclass(frozen=True)
class Stated:
    """A requirement of the project itself."""

    requirement: Requirement
    line: int = 1
    """In the manifest."""
    extra: str | None = None
    group: str | None = None
    member: str | None = None
    """The workspace member that states it, unless that is the root."""
    index: str | None = None
    """The URL of the index that it is tied to."""


@dataclass(frozen=True)
class LockEntry:
    name: str
    """The distribution's, normalised. For a conda package, conda's."""
    version: Version
    line: int
    artifact: Artifact | None
    """None where no file suits the target. Of an index's file that the lock only names, the URL is empty."""
    dependencies: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    index: str | None = None
    """Its URL, where the lock gives one."""


@dataclass(frozen=True)
class LockContents:
    entries: Mapping[str, LockEntry]
    stated: tuple[Stated, ...] = ()
    """Empty where the lock does not tell."""
    conda: tuple[LockEntry, ...] = ()
    python: Version | None = None
    """That the lock itself brings."""
    requires_python: str | None = None
    constraints: tuple[Requirement, ...] = ()
    overrides: tuple[Requirement, ...] = ()
    excludes: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()


def require_sound(contents: LockContents) -> None:
    """Some values pass through a reader unexamined, and would fail far from their file. Raises ValueError."""
    texts: list[object] = [contents.requires_python, *contents.excludes]
    for entry in (*contents.entries.values(), *contents.conda):
        texts += [entry.name, entry.index, *entry.dependencies, *entry.extras]
        if file := entry.artifact:
            if not isinstance(file.size, int | None):
                raise ValueError(f"{file.size!r} is not a size")
            texts += [file.filename, *(value for key, value in vars(file.origin).items() if key != "editable")]
    for text in texts:
        if text is not None and not (isinstance(text, str) and "\0" not in text):
            raise ValueError(f"{text!r} is not text")
    for name in contents.entries:
        canonicalize_name(name, validate=True)
    for entry in contents.conda:
        if not re.fullmatch(r"[\w.+-]+", entry.name):
            raise ValueError(f"{entry.name!r} is not a package's name")


def normalised(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(canonicalize_name(name) for name in names)


def locked_file(location: str, digest: str | None = None, size: int | None = None, name: str | None = None) -> Artifact:
    """From a URL or a path. `digest` may start with its algorithm."""
    is_url = not location or ("://" in location and not location.startswith("file:"))
    path = unquote(urlsplit(location).path) if "://" in location else location
    sha256 = re.fullmatch(r"(?:sha256[:=])?([0-9a-f]{64})", digest or location.partition("#")[2])
    origin = Url(public_text(location).partition("#")[0]) if is_url else Local(path)
    return Artifact(origin, name or path.rpartition("/")[2], sha256[1] if sha256 else None, size)


def locked_repository(url: str, commit: str | None = None, subdirectory: str | None = None) -> Artifact:
    """uv and pixi write URL?rev=REF&subdirectory=DIR#COMMIT, and pip writes URL@COMMIT#subdirectory=DIR."""
    url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", url.removeprefix("git+"))
    pinned, inner = re.findall(r"[#@]([0-9a-f]{40})\b", url), re.search(r"[?&#]subdirectory=([^&#]+)", url)
    parts = urlsplit(public_text(url))
    repository = f"{parts.scheme}://{parts.netloc}{parts.path.partition('@')[0]}"
    return Artifact(Git(repository, commit or next(iter(pinned), None), subdirectory or (inner and unquote(inner[1]))))


def best_file(files: Iterable[Artifact], target: Target) -> Artifact | None:
    """The wheel with the closest tags, or else the sdist."""
    ranked, sdist = [], None
    for file in files:
        name = file.filename or ""
        if not file.is_wheel:
            sdist = sdist or (None if name.endswith((".egg", ".exe", ".msi", ".rpm")) else file)
        # A look at the name spares parsing the tags of most other systems' wheels.
        elif "-win" not in name[-16:] and "musllinux" not in name:
            try:
                _, _, build, tags = parse_wheel_filename(name)
            except InvalidWheelFilename:
                # Old releases have some, which installers pass over.
                continue
            if (rank := wheel_rank(tags, target)) is not None:
                ranked.append(((-rank, build), file))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else sdist


def lines_of(text: str, pattern: str, count: int) -> list[int]:
    """Where each of `count` entries starts. Parsers of TOML and YAML keep no lines."""
    lines, line, position = [], 1, 0
    for match in re.finditer(pattern, text, re.MULTILINE):
        line, position = line + text.count("\n", position, match.end()), match.end()
        lines.append(line)
    return lines if len(lines) == count else [1] * count


def package_lines(text: str, count: int) -> list[int]:
    """Of the TOML formats: the line after each header, which holds the name."""
    return lines_of(text, r"^[ \t]*\[\[packages?\]\].*\n", count)


@contextmanager
def well_formed(file: Path, fix: str | None = None) -> Iterator[None]:
    """Whatever is missing from a file, or of the wrong type, is bad input."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else public_text(str(error)).partition("\n")[0]
        raise BadInput(f"{file.name} is malformed: {reason[:200]}", fix=fix, file=file) from None
