"""uv's resolver, for a target and without running any package's code."""

import hashlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any
from urllib.parse import unquote

import tomli
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.backends.uv.errors import TELL_WEIGHED, BuildFailed, error_from, undated_files, weighed_packages
from lockgen.backends.uv.gaps import IndexGaps
from lockgen.backends.uv.process import Uv
from lockgen.backends.uv.stub_wheels import plain_requirements, write_stub_wheel
from lockgen.indexes.downloads import download
from lockgen.indexes.metadata import metadata_from_json, metadata_to_json
from lockgen.indexes.releases import best_wheel
from lockgen.indexes.seen import seen_files
from lockgen.model.completion import UvConflict, UvPackage, UvRequest, UvResult
from lockgen.model.errors import Undecided, Unreachable
from lockgen.model.markers import applies, full_python, uv_platform, uv_variables, without_marker
from lockgen.model.metadata import Metadata
from lockgen.model.problem import Code, Problem
from lockgen.model.source import IndexFile, PackageSource
from lockgen.runtime.files import replacing
from lockgen.runtime.runtime import Runtime

MAX_SDISTS = 100
"""How many sdists one resolution may have to read; each makes uv start again."""

# uv asks an interpreter about itself with -I, and runs build backends without it.
_REFUSE_BACKENDS = "import os, sys; sys.flags.isolated or os._exit(1)\n"
_PIN = re.compile(r"([\w.-]+)(?:\[([^\]]*)\])?(?:==(\S+)| @ \S+)")


@dataclass(frozen=True)
class UvCompleter:
    runtime: Runtime
    uv: Uv
    source: PackageSource
    config: tuple[str, ...] = ()
    """Further tables for uv.toml."""
    weighing: Callable[[list[str]], None] | None = None
    """Is told the packages that each run has weighed."""

    def complete(self, request: UvRequest) -> UvResult:
        with tempfile.TemporaryDirectory(dir=self.runtime.scratch) as name:
            run = _Compilation(self, request, Path(name))
            packages = run.resolve()
            return UvResult(run.with_files(packages) if request.files else packages, tuple(run.assumptions))


class _Compilation:
    def __init__(self, completer: UvCompleter, request: UvRequest, folder: Path) -> None:
        runtime, self._uv, self._source = completer.runtime, completer.uv, completer.source
        self._runtime, self._request, self._folder = runtime, request, folder
        self._more_config, self._weighing = completer.config, completer.weighing
        self._memory = runtime.store("sdists-met")
        self._memory_key = f"{runtime.public_index_url} {request.target.python_minor} {uv_platform(request.target)}"
        self._met = [metadata_from_json(row) for row in self._memory.get(self._memory_key) or ()]
        self._for_this_run: list[Metadata] = []
        self._preferences = [f"{name}=={version}" for name, version in request.preferences.items()]
        self.assumptions: list[str] = []
        self._gaps = self._uv.learnt.get(runtime.upgrading, lambda: IndexGaps(runtime, self._source))

    def resolve(self) -> dict[str, UvPackage]:
        request = self._request
        pins = [f"{each.name} @ {write_stub_wheel(self._folder / 'pinned', each).as_uri()}" for each in request.pinned]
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
            *(f"--prerelease-package={name}=allow" for name in request.prereleases_of),
        ]
        for metadata in request.available:
            write_stub_wheel(self._folder / "available", metadata)
        if request.available:
            arguments += ["--find-links", "available"]
        return self._parse(self._compile(arguments))

    def with_files(self, packages: Mapping[str, UvPackage]) -> dict[str, UvPackage]:
        stubs = {(each.name, each.version) for each in (*self._request.pinned, *self._request.available)}
        pins = [f"{each.name}=={each.version}" for each in packages.values() if (each.name, each.version) not in stubs]
        if not pins:
            return dict(packages)
        listing = self._compile([self._write("pins.in", pins), "--no-deps", "--format", "pylock.toml"])
        # packaging.pylock would refuse the whole listing over one old sdist, such as a .tar.bz2.
        files = {entry["name"]: self._file(entry) for entry in tomli.loads(listing)["packages"]}
        seen_files(self._runtime).update({file.artifact: file for file in files.values() if file})
        return {name: replace(package, file=files.get(name)) for name, package in packages.items()}

    def _compile(self, arguments: list[str]) -> str:
        request = self._request
        command = [
            *("pip", "compile", *arguments, "--no-header", "--no-build-isolation"),
            *("--python", str(_python_without_backends(self._runtime))),
            *("--python-version", str(full_python(request.target)), "--python-platform", uv_platform(request.target)),
        ]
        for _ in range(MAX_SDISTS):
            try:
                return self._run(command)
            except UvConflict as conflict:
                # With further indexes, the name may be a private one, which the default index must not hear.
                if not self._more_config and self._gaps.doubt(conflict.proof.absent):
                    continue
                # pip takes a yanked release that a dependency pins, as PEP 592 allows. uv does so if it is preferred.
                if not (pins := {*conflict.proof.yanked_pins} - {*self._preferences}):
                    raise
                self._preferences += sorted(pins)
            except BuildFailed as failure:
                self._learn(failure)
        raise Undecided(
            Problem.plain(Code.GAVE_UP, f"gave up after reading {MAX_SDISTS} sdists", fix="pin more versions")
        )

    def _run(self, command: list[str]) -> str:
        def run(as_of: datetime | None) -> CompletedProcess[str]:
            if "--output-file" in command:
                self._write("resolved.txt", self._preferences)
            too_new = self._write("too-new.in", self._gaps.constraints(as_of))
            refreshes = self._gaps.take_refreshes()
            config = self._folder / self._write("uv.toml", self._config(refreshing=bool(refreshes)))
            variables = {"UV_CONFIG_FILE": str(config)} | uv_variables(self._request.target)
            arguments = [*command, *refreshes, *self._gaps.dating(as_of), "--constraints", too_new]
            variables |= TELL_WEIGHED if self._weighing else {}
            done = self._uv.run(arguments, cwd=self._folder, env=variables, check=False)
            if self._weighing:
                self._weighing(weighed_packages(done.stderr))
            return done

        for round_ in count():
            exempt, done = self._gaps.undated, run(self._request.as_of)
            if self._gaps.learn_undated(undated_files(done.stderr)) <= exempt:
                break
            if round_ == 1:
                self._gaps.look_for_undated(run(None).stdout, {each.name for each in self._declared()})
        if done.returncode:
            raise error_from(done.stderr)
        return done.stdout

    def _learn(self, failure: BuildFailed) -> None:
        """Read the sdist that uv wanted to build."""
        name, version = failure.name, failure.version
        files = [file for file in self._source.files(name) if file.version == version and not file.is_wheel]
        if not files or any((known.name, known.version) == (name, version) for known in self._declared()):
            raise failure
        try:
            self._met.append(self._source.metadata(files[0]))
            self._memory.put(self._memory_key, [metadata_to_json(each) for each in self._met])
        except Undecided as error:
            if isinstance(error, Unreachable) or not (self._request.may_run_backends or self._request.skip_unreadable):
                raise
            if self._request.skip_unreadable:
                self._for_this_run.append(Metadata(name, version))
                self.assumptions.append(f"{name} {version} needs nothing: only its build backend could tell.")
                return
            sdist = download(self._runtime, files[0].artifact, files[0].url)
            self._for_this_run.append(self._uv.metadata_from_backend(sdist))
            self.assumptions.append(f"The requirements of {name} {version} come from running its build backend.")

    def _declared(self) -> list[Metadata]:
        """The metadata that uv is told in place of finding out."""
        request = self._request
        every = (*self._met, *self._for_this_run, *request.known_sdists, *request.available, *request.pinned)
        return list({(each.name, each.version): each for each in every}.values())

    def _config(self, *, refreshing: bool) -> list[str]:
        lines = [self._uv.index_config(refreshing=refreshing), *self._more_config]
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

    def _parse(self, output: str) -> dict[str, UvPackage]:
        pinned = {each.name: each.version for each in self._request.pinned}
        packages: dict[str, UvPackage] = {}
        needs: dict[str, set[str]] = {}
        for line in output.splitlines():
            if match := _PIN.match(line):
                name, extras, version = match.groups()
                extras = tuple(extras.replace(" ", "").split(",")) if extras else ()
                packages[name] = UvPackage(name, Version(version) if version else pinned[name], extras=extras)
                for dependent in line.partition("# via ")[2].split(","):
                    needs.setdefault(dependent.strip(), set()).add(name)
        return {
            name: replace(package, dependencies=tuple(sorted(needs.get(name, set()) - {name})))
            for name, package in packages.items()
        }

    def _file(self, entry: dict[str, Any]) -> IndexFile | None:
        def described(table: dict[str, Any]) -> IndexFile:
            url = table.get("url") or (self._folder / table["path"]).resolve().as_uri()
            self._runtime.http.trust(url)
            return IndexFile(
                entry["name"],
                Version(entry["version"]),
                table.get("name") or unquote(url.partition("?")[0].rpartition("/")[2]),
                self._runtime.with_login(url),
                table.get("hashes", {}).get("sha256"),
                table.get("size"),
                table["upload-time"].isoformat() if "upload-time" in table else None,
            )

        wheel = best_wheel(map(described, entry.get("wheels", ())), self._request.target)
        return wheel or (described(entry["sdist"]) if "sdist" in entry else None)


def _python_without_backends(runtime: Runtime) -> Path:
    """An interpreter that answers uv's questions about itself and exits before it runs anything else.

    It is kept, since uv asks anew at each new path, which takes longer than a small resolution.
    """

    def make() -> Path:
        identity = f"{os.path.realpath(sys.executable)} {sys.version} {_REFUSE_BACKENDS}"
        folder = runtime.writable_cache("no-backends").resolve() / hashlib.sha256(identity.encode()).hexdigest()[:16]
        if folder.exists() and not (
            any(folder.glob("lib/*/site-packages/refuse.pth")) and (folder / "bin/python").exists()
        ):
            folder = runtime.scratch / "no-backends"
        if not folder.exists():
            import venv

            with replacing(folder) as draft:
                venv.create(draft, symlinks=True)
                (next(draft.glob("lib/*/site-packages")) / "refuse.pth").write_text(_REFUSE_BACKENDS)
        return folder / "bin" / "python"

    return runtime.once("python without backends", make)
