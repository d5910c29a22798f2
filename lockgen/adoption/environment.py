"""`create`, `run` and `verify` in a project. uv makes .venv, so that `uv sync` and `uv run` go on working in it."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lockgen.adoption.checking import staleness
from lockgen.adoption.project import Adopted, Combination
from lockgen.adoption.stock_uv import run_uv
from lockgen.formats.foreign.uv_lock import interpreter
from lockgen.formats.names import UV_LOCK_FILE, command_in
from lockgen.install import selection as installing
from lockgen.install.choosing import misfit, target_here
from lockgen.lockfiles.contents import NO_VERSION, LockContents, Parts, normalised
from lockgen.model.build import TORCH
from lockgen.model.errors import BadInput, Refusal, did_you_mean
from lockgen.model.fixes import RunCommand
from lockgen.model.lock import Resolution
from lockgen.model.origin import Git, Local
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.report import Report
from lockgen.model.target import Target
from lockgen.model.versions import version_or_none
from lockgen.rules.allow import as_allowed
from lockgen.scan.installed import pip_packages, site_folders

_SEEDS = ("pip", "setuptools", "wheel")
"""`uv venv --seed` installs them, and `uv sync` then leaves them."""


@dataclass(frozen=True)
class Venv:
    project: Adopted
    prefix: Path
    target_name: str

    @classmethod
    def of(cls, project: Adopted, prefix: Path | None, target: str | None) -> "Venv":
        targets = project.settings.every_target
        if target and target not in targets:
            raise BadInput(f"there is no target called {target}", fix=did_you_mean(target, targets))
        place = prefix or project.folder / (os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv")
        prefix = Path(os.path.abspath(place.expanduser()))
        if target or len(targets) == 1:
            return cls(project, prefix, target or next(iter(targets)))
        # uv gives the same packages to targets that differ only in their GPUs.
        fitting = {
            (each.target.python_minor, each.without): cls(project, prefix, name)
            for name, each in reversed(targets.items())
            if not misfit(each.target)
        }
        venvs = sorted(fitting.values(), key=lambda each: list(targets).index(each.target_name))
        if len(venvs) == 1:
            return venvs[0]
        if venvs and venvs[0].python_minor:
            return min(venvs, key=lambda each: len(each.differences()))
        return cls(project, prefix, target_here(project.session, project.as_lock()))

    @property
    def target(self) -> Target:
        return self.project.settings.every_target[self.target_name].target

    @property
    def python_minor(self) -> str | None:
        """None where there is no environment."""
        sites = site_folders(self.prefix) if (self.prefix / "bin" / "python").exists() else []
        return sites[0].parent.name.removeprefix("python") if sites else None

    @property
    def installed(self) -> dict[str, str]:
        return {each.name: each.folder_version for each in pip_packages(self.prefix)} if self.python_minor else {}

    def require_made(self) -> None:
        if not self.python_minor:
            fix = command_in("create", self.project.folder)
            raise Refusal(Problem.plain(Code.NOT_CREATED, f"there is no environment in {self.prefix}", fix=fix))

    def create(
        self, groups: Sequence[str], extras: Sequence[str], without: Sequence[str], *, bytecode: bool, import_test: bool
    ) -> Report:
        project, target = self.project, self.target
        if problem := misfit(target, self.target_name):
            raise Refusal(problem)
        if stale := staleness(project):
            raise Refusal(stale)
        if project.settings.targets:
            project.session.progress.say(f"Taking the target {self.target_name}: {target}")
        parts = Parts(normalised(extras), normalised(groups))
        contents, before = project.locked(parts, target), self.installed
        left_out = {*normalised(without), *project.settings.every_target[self.target_name].without}
        for name in sorted({*normalised(without)} - contents.entries.keys()):
            raise BadInput(
                f"--without: the lock has no package called {name}", fix=did_you_mean(name, contents.entries)
            )
        python = self.prefix if self.python_minor == target.python_minor else interpreter(project.session, target)
        words = ["sync", "--locked", "--python", str(python), *(["--compile-bytecode"] if bytecode else [])]
        words += [*(f"--group={name}" for name in parts.groups), *(f"--extra={name}" for name in parts.extras)]
        words += [f"--no-install-package={name}" for name in sorted(left_out)]
        variables = {"UV_PROJECT_ENVIRONMENT": str(self.prefix)}
        with project.session.progress.task("Running uv sync"):
            if compiled := sorted(self._compiled(contents) - left_out):
                # The compiler needs the headers that come with torch.
                first = [*words, "--inexact", *(f"--no-install-package={name}" for name in compiled)]
                run_uv(project, first, project.folder, variables)
                variables |= self._toolchain(contents, compiled)
            run_uv(project, words, project.folder, variables)
        after = self.installed
        problems = self._link_problems()
        if import_test and not errors_in(problems):
            problems += self._import_problems(contents, left_out)
        data = {
            "prefix": str(self.prefix),
            "activate": f"source {shlex.quote(str(self.prefix / 'bin' / 'activate'))}",
            "installed": sorted(name for name in after if before.get(name) != after[name]),
            "removed": sorted(before.keys() - after.keys()),
            "changed": before != after,
            "target": self.target_name,
        }
        return Report(tuple(problems), project.stack(Combination(self.target_name, target, parts)), data=data)

    def _compiled(self, contents: LockContents) -> set[str]:
        """The sources that uv is told to build against the locked torch."""
        tools = self.project.as_written.config.get("extra-build-dependencies", {})
        matched = (
            name
            for name, listed in tools.items()
            if any(isinstance(e, dict) and e.get("match-runtime") for e in listed)
        )
        entries = (contents.entries[name] for name in normalised(matched) if name in contents.entries)
        forced = normalised(self.project.as_written.config.get("no-binary-package", ()))
        return {each.name for each in entries if each.name in forced or not (each.artifact and each.artifact.is_wheel)}

    def _toolchain(self, contents: LockContents, compiled: Sequence[str]) -> dict[str, str]:
        from lockgen.backends.conda.prefix import cached_prefix
        from lockgen.install.build.toolkit import lay_out_toolkit
        from lockgen.lockfiles.builds import locked_stack
        from lockgen.model.accelerator import nvidia_archs
        from lockgen.solver.locking.toolchain import choose_toolchain

        session, target = self.project.session, self.target
        torch = replace(contents, entries={name: each for name, each in contents.entries.items() if name == TORCH})
        resolution = Resolution(target, locked_stack(session, torch, target, self.project.folder).stack)
        rows = (session.catalogue.package(name, contents.entries[name].version) for name in compiled)
        oldest = max((row.build.min_nvcc for row in rows if row and row.build and row.build.min_nvcc), default=None)
        toolchain = choose_toolchain(
            session, resolution, None, nvidia_archs([gpu.arch for gpu in target.gpus or ()]), oldest
        )
        if not toolchain.packages:
            return {}
        prefix, home = (
            cached_prefix(session, toolchain.packages, target.platform, "the compilers"),
            session.scratch / "cuda",
        )
        return {
            "CUDA_HOME": str(home),
            **lay_out_toolkit(home, prefix, site_folders(self.prefix), copy_headers=False),
            "LDSHARED": "gcc -shared",
            "LDCXXSHARED": "g++ -shared",
            "LIBRARY_PATH": f"{home}/lib64:{home}/lib64/stubs",
            "PATH": f"{home}/bin{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        }

    def _link_problems(self) -> list[Problem]:
        from lockgen.install.link_check import link_check

        session = self.project.session
        with session.progress.task("Checking that the binaries link"):
            found = (
                link_check(session, self.prefix, self.target)
                if TORCH in self.installed and self.target.platform.is_linux
                else []
            )
        return [as_allowed(each, self.project.settings.allow) for each in found]

    def _import_problems(self, contents: LockContents, left_out: set[str]) -> list[Problem]:
        from lockgen.formats.uv_settings import starting_stack
        from lockgen.install.imports.verdict import import_requested

        project, stack = self.project, starting_stack(self.project.session, contents, self.target)
        roots = tuple(
            dict.fromkeys(each.requirement.name for each in contents.stated if each.requirement.name in stack)
        )
        needs = {name: each.dependencies for name, each in contents.entries.items()}
        resolution = Resolution(
            self.target, project.described(stack, self.target), roots, needs, allow=project.settings.allow
        )
        selection = installing.Selection(resolution, project.folder, {}, {}, tuple(sorted(left_out)))
        fix = command_in("lock", project.folder)
        return import_requested(project.session, selection, self.prefix, None if project.is_sealed else fix).problems

    def differences(self) -> list[Problem]:
        """From the nearest selection, since `uv sync` keeps no record of the extras and groups that it was given."""
        self.require_made()
        project, target, installed = self.project, self.target, self.installed
        if self.python_minor != target.python_minor:
            found = [
                Problem.plain(Code.DRIFT, f"{self.prefix} has Python {self.python_minor}, not {target.python_minor}")
            ]
        else:
            without = project.settings.every_target[self.target_name].without
            manifests = (project.uv.manifest, *project.uv.members.values())
            virtual = {each.name for each in manifests if not each.is_installed_by("uv")}
            needed = project.locked(Parts(default_groups=False), target).entries
            own = (each for each in project.selections if each.target_name == self.target_name)
            found = min((_unlike(installed, project.locked(each.parts, target)) for each in own), key=len)
            for name in sorted(needed.keys() - installed.keys() - without):
                if name not in virtual:
                    found.append(Problem.plain(Code.DRIFT, f"{name} is not installed", package=name))
        return _with_fix(found, command_in("create", project.folder))

    def verify(self, *, deep: bool, gpu_test: bool) -> Report:
        from lockgen.install.integrity import HashPolicy, damaged_files
        from lockgen.install.probes import gpu_tests, has_gpu

        project, problems = self.project, self.differences()
        listed = {each.name: list(each.files()) for each in pip_packages(self.prefix)}
        for name, paths in sorted(damaged_files(self.prefix, listed, HashPolicy(deep)).items()):
            fix = f"uv cache clean {name} && uv sync --locked --reinstall-package {name}"
            message = f"{name} has files that are changed or missing"
            problems.append(Problem.plain(Code.DRIFT, message, package=name, fix=fix, detail=tuple(paths[:5])))
        problems += [] if errors_in(problems) else self._link_problems()
        stack = project.stack(next(each for each in project.selections if each.target_name == self.target_name))
        stack, undecided = stack.without(*stack.keys() - listed.keys()), False
        if gpu_test and not errors_in(problems):
            python = [self.prefix / "bin" / "python"]
            if undecided := stack.torch is None or not has_gpu(python):
                problems.append(Problem.plain(Code.NO_GPU, "the GPU tests were not run: no torch here finds a GPU"))
            else:
                problems += gpu_tests(project.session, python, stack)
        return Report(
            tuple(problems), stack, undecided=undecided, data={"prefix": str(self.prefix), "target": self.target_name}
        )


def _unlike(installed: dict[str, str], contents: LockContents) -> list[Problem]:
    problems = []
    for name, version in sorted(installed.items()):
        if (entry := contents.entries.get(name)) is None:
            if name not in _SEEDS:
                problems.append(
                    Problem.plain(Code.DRIFT, f"{name} is installed, and is not in {UV_LOCK_FILE}", package=name)
                )
        elif entry.version != NO_VERSION and not (entry.artifact and isinstance(entry.artifact.origin, Git | Local)):
            # Some wheels have their label in the file name alone.
            is_unlabelled = entry.index is None and version == entry.version.public
            if version_or_none(version) != entry.version and not is_unlabelled:
                message = f"{name} {version} is installed, and {UV_LOCK_FILE} has {entry.version}"
                problems.append(Problem.plain(Code.DRIFT, message, package=name))
    return problems


def _with_fix(problems: list[Problem], command: str) -> list[Problem]:
    """One command fixes them all."""
    return [*problems[:-1], *(replace(each, fixes=(RunCommand(command),)) for each in problems[-1:])]
