"""Adds to a lock how each source is built: its build requirements, its toolchain and its settings."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from packaging.version import Version

from lockgen.backends.conda.solve import solve_conda
from lockgen.model.accelerator import Arch, amd_archs, nvidia_archs
from lockgen.model.build import Artifact, Build
from lockgen.model.causes.locks import NoRecipe, NoRuntimeToolchain
from lockgen.model.errors import Refusal, did_you_mean
from lockgen.model.lock import CUDA_HOME, CondaPackage, Recipe, Resolution
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.source import IndexFile
from lockgen.model.spec import BuildSettings, Spec
from lockgen.model.stack import Stack
from lockgen.rules.allow import as_allowed
from lockgen.rules.audit import audit_build, audit_pair
from lockgen.session import Session
from lockgen.solver.locking.build_requirements import lock_for_setup, lock_requirements, read_needs, with_hash
from lockgen.solver.locking.toolchain import Toolchain, choose_toolchain

_CXX_RUNTIME = "libstdcxx-ng"


def add_recipes(
    session: Session, spec: Spec, resolution: Resolution, previous: Resolution | None, only: Collection[str] = ()
) -> tuple[Resolution, list[Problem]]:
    """Raises Refusal where a package that has to be built cannot be; for a prebuilt one that is a warning.

    `only` names the packages to install, where the others are in an environment already.
    """
    planner = _Planner(session, spec, resolution, previous)
    sources = {name: artifact for name, artifact in resolution.to_install.items() if not only or name in only}
    with ThreadPoolExecutor(8) as pool:
        planning = pool.map(planner.plan, [resolution.stack[name] for name in sources], sources.values())
        runtime_problem = None if only else planner.plan_run_time()
        problems = [*filter(None, [*planning, runtime_problem]), *_unused_settings(spec, resolution.stack)]
    if errors := errors_in(problems):
        raise Refusal(*errors)
    return replace(
        resolution,
        conda=planner.conda_with_cxx_runtime() if planner.toolchains else resolution.conda,
        recipes=dict(sorted(planner.recipes.items())),
        toolchains=dict(sorted(planner.toolchains.items())),
        runtime_toolchain=planner.runtime_toolchain,
    ), problems


@dataclass
class _Planner:
    session: Session
    spec: Spec
    resolution: Resolution
    previous: Resolution | None
    recipes: dict[str, Recipe] = field(default_factory=dict)
    toolchains: dict[str, tuple[CondaPackage, ...]] = field(default_factory=dict)
    runtime_toolchain: str | None = None

    def plan(self, build: Build, artifact: Artifact) -> Problem | None:
        row = self.session.catalogue.package(build.name, build.version) if build.built_for else None
        has_fallback = row and row.build and row.build.sdist_compiles and not row.unrelated_on_index
        if has_fallback and artifact.is_wheel and self._is_elsewhere(build.name):
            # An index of wheels alone is what the user chose, and no other may give the source.
            has_fallback = bool(_sdists_of(self.session, build))
        try:
            if not artifact.is_wheel or build.name in self.spec.build or has_fallback:
                self._add_recipe(build, _sdist_of(self.session, build) if artifact.is_wheel else artifact)
        except Refusal as refusal:
            problem = refusal.problems[0]
            cause = NoRecipe(build, problem.cause, artifact.is_wheel)
            if artifact.is_wheel:
                return Problem(Code.NO_FALLBACK, cause, "warning", build.name)
            return replace(problem, cause=cause, package=build.name)
        return None

    def _is_elsewhere(self, name: str) -> bool:
        return self.session.chain is not None and self.session.chain.elsewhere(name) is not None

    def plan_run_time(self) -> Problem | None:
        stack, archs = self.resolution.stack, nvidia_archs(gpu.arch for gpu in self.resolution.target.gpus or ())
        for build in stack.values():
            row = self.session.catalogue.package(build.name, build.version)
            if row and row.compiles_at_run_time and stack.torch:
                try:
                    toolchain = choose_toolchain(self.session, self.resolution, self.previous, archs)
                except Refusal as refusal:
                    cause = NoRuntimeToolchain(build, refusal.problems[0].cause)
                    return Problem(Code.TOOLKIT_MISMATCH, cause, "warning", build.name)
                self.runtime_toolchain = self._keep(toolchain)
                break
        return None

    def conda_with_cxx_runtime(self) -> tuple[CondaPackage, ...]:
        """What the toolchain compiles needs a newer C++ library than an old target has."""
        conda, target = self.resolution.conda, self.resolution.target
        names = {package.name for package in conda}
        if "python" not in names or names & {_CXX_RUNTIME, "libstdcxx"}:
            return conda
        pins = [f"{package.channel}::{package.name} =={package.version} {package.build}" for package in conda]
        kept = [package for package in (self.previous.conda if self.previous else ()) if package.name not in names]
        cuda = self.session.catalogue.newest_cuda(target)
        specs, channels = [*pins, _CXX_RUNTIME], [*dict.fromkeys((*self.spec.conda_channels, CondaPackage.channel))]
        as_of = self.spec.as_of
        return solve_conda(self.session, specs, target, as_of=as_of, prefer=kept, cuda=cuda, channels=channels)

    def _add_recipe(self, build: Build, source: Artifact) -> None:
        session, spec, resolution, previous = self.session, self.spec, self.resolution, self.previous
        name, version = build.name, Version(build.version.public)
        settings = spec.build.get(name, BuildSettings())
        toolchain, env = None, dict(settings.env)
        if build.built_for is not None or name in spec.build:
            row, archs = session.catalogue.package(name, version), _archs(session, spec, resolution, build, source)
            min_nvcc = row.build.min_nvcc if row and row.build else None
            toolchain = choose_toolchain(
                session, resolution, previous, nvidia_archs(archs), min_nvcc, has_toolkit=CUDA_HOME in settings.env
            )
            env = _variables(session, name, version, settings, archs if toolchain.cuda else amd_archs(archs))
        needs = read_needs(session, spec, build, source)
        uses_torch = resolution.stack.torch is not None and (toolchain is not None or needs.imports_torch)
        # torch's builder imports setuptools, and without ninja it compiles one file at a time and cannot resume.
        tools = ("setuptools", "ninja") if toolchain and uses_torch else ()
        kept = previous.recipes[name].requires if previous and name in previous.recipes else ()
        wanted = [*needs.requires, *settings.requires, *tools]
        lock = lock_requirements if needs.is_catalogued else lock_for_setup
        requires = lock(session, spec, resolution.stack, replace(build, artifact=source), wanted, kept, uses_torch)
        self.recipes[name] = Recipe(source, requires, self._keep(toolchain), settings, env, uses_torch)

    def _keep(self, toolchain: Toolchain | None) -> str | None:
        if toolchain and toolchain.key:
            self.toolchains[toolchain.key] = toolchain.packages
        return toolchain.key if toolchain else None


def _sdists_of(session: Session, build: Build) -> list[IndexFile]:
    files = session.source().files(build.name)
    return [file for file in files if not file.is_wheel and file.version == Version(build.version.public)]


def _sdist_of(session: Session, build: Build) -> Artifact:
    if not (sdists := _sdists_of(session, build)):
        raise Refusal(Problem.plain(Code.NO_SOLUTION, "the index has no sdist of this version"))
    return with_hash(session, build.name, min(sdists, key=lambda file: file.filename).artifact)


def _archs(session: Session, spec: Spec, resolution: Resolution, build: Build, source: Artifact) -> tuple[Arch, ...]:
    """What to compile for: the target's GPUs or, where it names none, all that torch serves."""
    torch, target, catalogue = resolution.stack.torch, resolution.target, session.catalogue
    if torch is None:
        return ()
    compiled = catalogue.describe_compiled(build.name, Version(build.version.public), torch, target, artifact=source)
    problems = [*audit_build(compiled, target, catalogue), *audit_pair(compiled, torch, target, catalogue)]
    if errors := errors_in(as_allowed(each, spec.allow) for each in problems):
        raise Refusal(errors[0])
    return (torch.gpu_archs if target.gpus is None else compiled.gpu_archs) or ()


def _variables(
    session: Session, name: str, version: Version, settings: BuildSettings, archs: tuple[Arch, ...]
) -> dict[str, str]:
    # Build scripts look for a GPU, which the building machine need not have, unless they are told these.
    env = {"FORCE_CUDA": "1"} if archs else {}
    if sms := nvidia_archs(archs):
        env["TORCH_CUDA_ARCH_LIST"] = ";".join(f"{arch // 10}.{arch % 10}" for arch in sms)
    plain = session.catalogue.build_env(name, version, archs, ())
    env |= plain | dict(settings.env)
    # A user's CFLAGS must not undo `disable`, so the switches go on last.
    for variable, text in session.catalogue.build_env(name, version, archs, settings.disable).items():
        if switches := text.removeprefix(plain.get(variable, "")).strip():
            env[variable] = f"{env.get(variable, '')} {switches}".strip()
    return dict(sorted(env.items()))


def _unused_settings(spec: Spec, stack: Stack) -> Iterator[Problem]:
    for name in (name for name in spec.build if name not in stack):
        message = f"[build.{name}] has no effect: the environment has no such package"
        yield Problem.plain(Code.UNUSED_SETTINGS, message, "warning", name, did_you_mean(name, stack))
