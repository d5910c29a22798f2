"""Adds to a lock how each source is built: its build requirements, its toolchain and its settings."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from packaging.version import Version

from lockgen.backends.conda.solve import solve_conda
from lockgen.model.build import Artifact, Build
from lockgen.model.errors import Refusal, did_you_mean
from lockgen.model.lock import CondaPackage, Recipe, Resolution
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.spec import BuildSettings, Spec
from lockgen.rules.audit import audit_build, audit_pair
from lockgen.session import Session
from lockgen.solver.locking.build_requirements import lock_requirements, read_needs, with_hash
from lockgen.solver.locking.toolchain import NoToolchain, Toolchain, choose_toolchain

_CXX_RUNTIME = "libstdcxx-ng"


@dataclass(frozen=True)
class _Planned:
    name: str
    recipe: Recipe | None = None
    toolchain: Toolchain | None = None
    problem: Problem | None = None


def add_recipes(
    session: Session, spec: Spec, resolution: Resolution, previous: Resolution | None
) -> tuple[Resolution, list[Problem]]:
    """Raises Refusal where a package that has to be built cannot be; for a prebuilt one that is a warning."""
    builds = [build for build in resolution.stack.values() if _wants_recipe(session, spec, build)]
    with ThreadPoolExecutor(8) as pool:
        planning = pool.map(lambda build: _plan(session, spec, resolution, previous, build), builds)
        at_run_time = _plan_run_time(session, resolution, previous)
        planned = list(planning)
    problems = [each.problem for each in (*planned, at_run_time) if each.problem] + _unused_settings(spec, resolution)
    if errors := errors_in(problems):
        raise Refusal(*errors)
    used = [each.toolchain for each in (*planned, at_run_time) if each.toolchain]
    toolchains = {toolchain.key: toolchain.packages for toolchain in used if toolchain.key}
    return replace(
        resolution,
        conda=_with_cxx_runtime(session, spec, resolution, previous) if toolchains else resolution.conda,
        recipes={each.name: each.recipe for each in planned if each.recipe},
        toolchains=dict(sorted(toolchains.items())),
        runtime_toolchain=at_run_time.toolchain.key if at_run_time.toolchain else None,
    ), problems


def _wants_recipe(session: Session, spec: Spec, build: Build) -> bool:
    if build.artifact is None or build.artifact.is_provided:
        return False
    if not build.artifact.is_wheel or build.name in spec.build:
        return True
    row = session.catalogue.package(build.name, build.version) if build.built_for else None
    return bool(row and row.build and row.build.sdist_compiles and not row.unrelated_on_index)


def _plan(session: Session, spec: Spec, resolution: Resolution, previous: Resolution | None, build: Build) -> _Planned:
    assert build.artifact is not None
    try:
        source = _sdist_of(session, build) if build.artifact.is_wheel else build.artifact
        return _plan_source(session, spec, resolution, previous, build, source)
    except Refusal as refusal:
        cause = refusal.problems[0]
        if build.artifact.is_wheel:
            message = f"{build} is prebuilt, but `create --build {build.name}` will not work: {cause.message}"
            return _Planned(build.name, problem=Problem.plain(Code.NO_FALLBACK, message, "warning", build.name))
        message = f"{build} has to be built, and cannot be: {cause.message}"
        return _Planned(build.name, problem=cause.reworded(message=message, package=build.name))


def _plan_source(
    session: Session, spec: Spec, resolution: Resolution, previous: Resolution | None, build: Build, source: Artifact
) -> _Planned:
    name, version = build.name, Version(build.version.public)
    settings = spec.build.get(name, BuildSettings())
    toolchain, env = None, dict(settings.env)
    if build.built_for is not None or name in spec.build:
        row = session.catalogue.package(name, version)
        archs = _archs(session, resolution, build, source)
        toolchain = choose_toolchain(
            session, resolution, previous, archs, row.build.min_nvcc if row and row.build else None
        )
        env = _variables(session, name, version, settings, archs if toolchain.cuda else ())
    needs = read_needs(session, spec, build, source)
    uses_torch = resolution.stack.torch is not None and (toolchain is not None or needs.imports_torch)
    # torch's builder imports setuptools, and without ninja it compiles one file at a time and cannot resume.
    tools = ("setuptools", "ninja") if toolchain and uses_torch else ()
    kept = previous.recipes[name].requires if previous and name in previous.recipes else ()
    wanted = [*needs.requires, *settings.requires, *tools]
    requires = lock_requirements(session, spec, resolution, build, wanted, kept, stack=uses_torch)
    recipe = Recipe(source, requires, toolchain.key if toolchain else None, settings, env, uses_torch=uses_torch)
    return _Planned(name, recipe, toolchain)


def _sdist_of(session: Session, build: Build) -> Artifact:
    files = session.source().files(build.name)
    sdists = [file for file in files if not file.is_wheel and file.version == Version(build.version.public)]
    if not sdists:
        raise Refusal(Problem.plain(Code.NO_SOLUTION, "the index has no source of this version"))
    return with_hash(session, build.name, min(sdists, key=lambda file: file.filename).artifact)


def _archs(session: Session, resolution: Resolution, build: Build, source: Artifact) -> tuple[int, ...]:
    """What to compile for: the target's GPUs or, where it names none, all that torch serves."""
    torch, target, catalogue = resolution.stack.torch, resolution.target, session.catalogue
    if torch is None:
        return ()
    compiled = catalogue.describe_compiled(build.name, Version(build.version.public), torch, target, artifact=source)
    if errors := errors_in(
        [*audit_build(compiled, target, catalogue), *audit_pair(compiled, torch, target, catalogue)]
    ):
        raise Refusal(errors[0])
    return (torch.gpu_archs if target.gpus is None else compiled.gpu_archs) or ()


def _variables(
    session: Session, name: str, version: Version, settings: BuildSettings, archs: tuple[int, ...]
) -> dict[str, str]:
    env = {}
    if archs:
        # Build scripts look for a GPU, which the building machine need not have, unless they are told these.
        env = {"TORCH_CUDA_ARCH_LIST": ";".join(f"{arch // 10}.{arch % 10}" for arch in archs), "FORCE_CUDA": "1"}
    plain = session.catalogue.build_env(name, version, archs, ())
    env |= plain | dict(settings.env)
    # A user's CFLAGS must not undo `disable`, so the switches go on last.
    for variable, text in session.catalogue.build_env(name, version, archs, settings.disable).items():
        if switches := text.removeprefix(plain.get(variable, "")).strip():
            env[variable] = f"{env.get(variable, '')} {switches}".strip()
    return dict(sorted(env.items()))


def _plan_run_time(session: Session, resolution: Resolution, previous: Resolution | None) -> _Planned:
    for build in resolution.stack.values():
        row = session.catalogue.package(build.name, build.version)
        if row and row.compiles_at_run_time and resolution.stack.torch:
            try:
                archs = [gpu.arch for gpu in resolution.target.gpus or ()]
                return _Planned(build.name, toolchain=choose_toolchain(session, resolution, previous, archs))
            except NoToolchain as refusal:
                message = f"{build} compiles at run time, and will need a toolkit of your own: {refusal}"
                return _Planned(
                    build.name, problem=Problem.plain(Code.TOOLKIT_MISMATCH, message, "warning", build.name)
                )
    return _Planned("")


def _with_cxx_runtime(
    session: Session, spec: Spec, resolution: Resolution, previous: Resolution | None
) -> tuple[CondaPackage, ...]:
    """What the toolchain compiles needs a newer C++ library than an old target has."""
    names = {package.name for package in resolution.conda}
    if "python" not in names or names & {_CXX_RUNTIME, "libstdcxx"}:
        return resolution.conda
    pins = [f"{package.name} =={package.version} {package.build}" for package in resolution.conda]
    kept = [package for package in (previous.conda if previous else ()) if package.name not in names]
    cuda = session.catalogue.newest_cuda(resolution.target)
    return solve_conda(session, [*pins, _CXX_RUNTIME], resolution.target, as_of=spec.as_of, prefer=kept, cuda=cuda)


def _unused_settings(spec: Spec, resolution: Resolution) -> list[Problem]:
    return [
        Problem.plain(
            Code.UNUSED_SETTINGS,
            f"[build.{name}] has no effect: the environment has no such package",
            "warning",
            name,
            did_you_mean(name, resolution.stack),
        )
        for name in spec.build
        if name not in resolution.stack
    ]
