"""uv's resolver, for a target and without running any package's code."""

import json
import re
import sys
import tempfile
import venv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import tomli
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.backends.uv.process import UvFailed
from lockgen.backends.uv.stub_wheels import plain_requirements, write_stand_in
from lockgen.indexes.downloads import fetch_artifact
from lockgen.indexes.metadata import metadata_from_backend, metadata_from_json, metadata_to_json, read_metadata
from lockgen.indexes.releases import best_wheel
from lockgen.indexes.simple import IndexFile
from lockgen.model.errors import Refusal, Undecided, Unreachable
from lockgen.model.markers import applies, full_python, uv_platform, without_marker
from lockgen.model.metadata import Metadata
from lockgen.model.problem import Code, Problem
from lockgen.model.target import Target
from lockgen.session import Session

MAX_SDISTS = 100
"""How many sdists one resolution may have to read; each makes uv start again."""

# uv asks an interpreter about itself with -I, and runs build backends without it.
_REFUSE_BACKENDS = "import os, sys; sys.flags.isolated or os._exit(1)\n"
_WANTED_BUILD = re.compile(r"Failed to (?:download and )?build `([\w.-]+)==([^`\s]+)`")
_PIN = re.compile(r"([\w.-]+)(?:\[([^\]]*)\])?(?:==(\S+)| @ \S+)")


@dataclass(frozen=True)
class TailRequest:
    """Addresses in requirements are ignored: give such a package in `pinned`."""

    requirements: Sequence[Requirement]
    target: Target
    as_of: datetime | None = None
    constraints: Sequence[Requirement] = ()
    overrides: Sequence[Requirement] = ()
    excludes: Sequence[str] = ()
    """Packages to leave out, whoever asks for them."""
    preferences: Mapping[str, Version] = field(default_factory=dict)
    """Versions to keep where they still satisfy."""
    pinned: Sequence[Metadata] = ()
    """Each is the only version of its package, and is used only if something asks for it."""
    available: Sequence[Metadata] = ()
    """Versions that exist beside the index's, such as those installed. Their metadata outranks the index's."""
    known_sdists: Sequence[Metadata] = ()
    """Spares uv a restart for each."""
    only_binary: Sequence[str] = ()
    """Names, or ":all:"."""
    no_deps: bool = False
    prereleases: bool = False
    files: bool = True
    """False spares a second, short run of uv."""
    may_run_backends: bool = False
    skip_unreadable: bool = False
    """Take an sdist that tells its requirements only to a backend to have none, and say so."""


@dataclass(frozen=True)
class TailPackage:
    name: str
    version: Version
    file: IndexFile | None = None
    """The best wheel or else the sdist. None for a stand-in, and where files were not asked for."""
    dependencies: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()


@dataclass(frozen=True)
class TailResult:
    packages: Mapping[str, TailPackage]
    assumptions: tuple[str, ...] = ()


class TailConflict(Refusal):
    """uv proved that there is no solution."""

    def __init__(self, stderr: str) -> None:
        proof = stderr.partition("No solution found")[2].partition("\n")[2].partition("hint:")[0]
        self.explanation = " ".join(proof.strip().removeprefix("cause:").split())
        self.hints = [" ".join(hint.split()) for hint in stderr.split("hint:")[1:]]
        super().__init__(Problem.plain(Code.NO_SOLUTION, self.explanation))

    def mentions(self, name: str) -> bool:
        return re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", self.explanation) is not None

    @property
    def unknown_package(self) -> str | None:
        match = re.search(r"([\w.-]+)(?:\[\S*\])? was not found in the package registry", self.explanation)
        return match[1] if match else None


def resolve_tail(session: Session, request: TailRequest) -> TailResult:
    """Raises TailConflict where there is no solution, and Undecided where uv could not tell."""
    with tempfile.TemporaryDirectory(dir=session.scratch) as name:
        run = _Run(session, request, Path(name))
        packages = run.resolve()
        if request.files:
            packages = run.with_files(packages)
        return TailResult(packages, tuple(run.assumptions))


class _Run:
    def __init__(self, session: Session, request: TailRequest, folder: Path) -> None:
        self._session, self._request, self._folder = session, request, folder
        self._memory = session.store("sdists-met")
        self._memory_key = f"{session.uv.index_address} {request.target.python_minor} {uv_platform(request.target)}"
        self._met = [metadata_from_json(row) for row in self._memory.get(self._memory_key) or ()]
        self._for_this_run: list[Metadata] = []
        self._preferences = [f"{name}=={version}" for name, version in request.preferences.items()]
        self.assumptions: list[str] = []

    def resolve(self) -> dict[str, TailPackage]:
        request = self._request
        pins = [f"{each.name} @ {write_stand_in(self._folder / 'pinned', each).as_uri()}" for each in request.pinned]
        arguments = [
            self._write("requirements.in", self._lines(request.requirements)),
            *("--constraints", self._write("constraints.in", [*self._lines(request.constraints), *pins])),
            *("--overrides", self._write("overrides.in", self._lines(request.overrides))),
            *("--excludes", self._write("excludes.in", [canonicalize_name(name) for name in request.excludes])),
            *("--output-file", self._write("resolved.txt", self._preferences)),
            *("--annotation-style", "line", "--no-strip-extras"),
            *(f"--only-binary={name}" for name in request.only_binary),
            *(["--no-deps"] if request.no_deps else []),
            *(["--prerelease", "allow"] if request.prereleases else []),
        ]
        for metadata in request.available:
            write_stand_in(self._folder / "available", metadata)
        if request.available:
            arguments += ["--find-links", "available"]
        return self._parse(self._compile(arguments))

    def with_files(self, packages: Mapping[str, TailPackage]) -> dict[str, TailPackage]:
        stand_ins = {(each.name, each.version) for each in (*self._request.pinned, *self._request.available)}
        pins = [
            f"{each.name}=={each.version}" for each in packages.values() if (each.name, each.version) not in stand_ins
        ]
        if not pins:
            return dict(packages)
        listing = self._compile([self._write("pins.in", pins), "--no-deps", "--format", "pylock.toml"])
        files = {entry["name"]: self._file(entry) for entry in tomli.loads(listing)["packages"]}
        return {name: replace(package, file=files.get(name)) for name, package in packages.items()}

    def _compile(self, arguments: list[str]) -> str:
        request = self._request
        command = [
            *("pip", "compile", *arguments, "--no-header", "--no-build-isolation"),
            *("--python", str(_python_without_backends(self._session))),
            *("--python-version", str(full_python(request.target)), "--python-platform", uv_platform(request.target)),
            *(["--exclude-newer", request.as_of.isoformat()] if request.as_of else []),
        ]
        for _ in range(MAX_SDISTS):
            config = {"UV_CONFIG_FILE": str(self._folder / self._write("uv.toml", self._config()))}
            try:
                return self._session.uv.run(command, cwd=self._folder, env=config).stdout
            except UvFailed as failure:
                if "No solution found" in failure.stderr:
                    if not self._allow_pinned_yanks(TailConflict(failure.stderr)):
                        raise self._conflict(failure) from None
                elif wanted := _WANTED_BUILD.search(failure.stderr):
                    self._learn(canonicalize_name(wanted[1]), Version(wanted[2]), failure)
                else:
                    raise
        raise Undecided(
            Problem.plain(Code.GAVE_UP, f"gave up after reading {MAX_SDISTS} sdists", fix="pin more versions")
        )

    def _allow_pinned_yanks(self, conflict: TailConflict) -> bool:
        """pip takes a yanked release that a dependency pins, as PEP 592 allows. uv does so if it is preferred."""
        yanked = re.findall(r"([\w.-]+==\S+) was yanked", conflict.explanation)
        pinned = {pin for pin in yanked if re.search(rf"(on|and) {re.escape(pin)}(?! was)", conflict.explanation)}
        new = pinned - {*self._preferences}
        self._preferences += sorted(new)
        self._write("resolved.txt", self._preferences)
        return bool(new)

    def _conflict(self, failure: UvFailed) -> Exception:
        conflict = TailConflict(failure.stderr)
        # uv words an index that it may not read, or cannot reach offline, as a missing package.
        barred = [hint for hint in conflict.hints if re.search(r"\b(401|403)\b|network was disabled", hint)]
        return Unreachable(barred[0]) if barred else conflict

    def _learn(self, name: str, version: Version, failure: UvFailed) -> None:
        """Read the sdist that uv wanted to build."""
        files = [file for file in self._session.index.files(name) if file.version == version and not file.is_wheel]
        if not files or any((known.name, known.version) == (name, version) for known in self._declared()):
            raise failure
        try:
            self._met.append(read_metadata(self._session, files[0]))
            self._memory.put(self._memory_key, [metadata_to_json(each) for each in self._met])
        except Undecided as error:
            if isinstance(error, Unreachable) or not (self._request.may_run_backends or self._request.skip_unreadable):
                raise
            if self._request.skip_unreadable:
                self._for_this_run.append(Metadata(name, version))
                self.assumptions.append(f"{name} {version} needs nothing: only its build backend could tell.")
                return
            sdist = fetch_artifact(self._session, name, files[0].artifact)
            self._for_this_run.append(metadata_from_backend(self._session, sdist))
            self.assumptions.append(f"The requirements of {name} {version} come from running its build backend.")

    def _declared(self) -> list[Metadata]:
        """The metadata that uv is told in place of problem out."""
        request = self._request
        every = (*self._met, *self._for_this_run, *request.known_sdists, *request.available, *request.pinned)
        return list({(each.name, each.version): each for each in every}.values())

    def _config(self) -> list[str]:
        lines = [self._session.uv.index_config()]
        for each in self._declared():
            lines += [
                "[[dependency-metadata]]",
                f'name = "{each.name}"\nversion = "{each.version}"',
                f"requires-dist = {json.dumps(plain_requirements(each.requires), ensure_ascii=False)}",
                f"provides-extras = {json.dumps(each.extras, ensure_ascii=False)}",
            ]
        return lines

    def _lines(self, requirements: Sequence[Requirement]) -> list[str]:
        return [without_marker(each) for each in requirements if applies(each, self._request.target)]

    def _write(self, name: str, lines: Sequence[str]) -> str:
        (self._folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return name

    def _parse(self, output: str) -> dict[str, TailPackage]:
        pinned = {each.name: each.version for each in self._request.pinned}
        packages: dict[str, TailPackage] = {}
        needs: dict[str, set[str]] = {}
        for line in output.splitlines():
            if match := _PIN.match(line):
                name, extras, version = match.groups()
                extras = tuple(extras.replace(" ", "").split(",")) if extras else ()
                packages[name] = TailPackage(name, Version(version) if version else pinned[name], extras=extras)
                for dependent in line.partition("# via ")[2].split(","):
                    needs.setdefault(dependent.strip(), set()).add(name)
        return {
            name: replace(package, dependencies=tuple(sorted(needs.get(name, set()) - {name})))
            for name, package in packages.items()
        }

    def _file(self, entry: dict[str, Any]) -> IndexFile | None:
        def described(table: dict[str, Any]) -> IndexFile:
            url = table.get("url") or (self._folder / table["path"]).resolve().as_uri()
            self._session.http.trust(url)
            return IndexFile(
                entry["name"],
                Version(entry["version"]),
                table.get("name") or unquote(url.partition("?")[0].rpartition("/")[2]),
                self._session.index.with_login(url),
                table.get("hashes", {}).get("sha256"),
                table.get("size"),
                table["upload-time"].isoformat() if "upload-time" in table else None,
            )

        wheel = best_wheel(map(described, entry.get("wheels", ())), self._request.target)
        return wheel or (described(entry["sdist"]) if "sdist" in entry else None)


def _python_without_backends(session: Session) -> Path:
    """An interpreter that answers uv's questions about itself and exits before it runs anything else."""

    def make() -> Path:
        folder = session.scratch / "no-backends"
        venv.create(folder, symlinks=True)
        site = folder / "lib" / f"python{sys.version_info.major}.{sys.version_info.minor}{_THREADING}" / "site-packages"
        (site / "refuse.pth").write_text(_REFUSE_BACKENDS)
        return folder / "bin" / "python"

    return session.once("python without backends", make)


_THREADING = "t" if "t" in sys.abiflags else ""
