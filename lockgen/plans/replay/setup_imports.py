"""Whether a source's setup.py finds what it imports, in the environment that it is built in."""

import re
from datetime import datetime, timezone

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen import __version__
from lockgen.model.build import TORCH, Build
from lockgen.model.causes.plans import MissingAtBuild
from lockgen.model.completion import UvConflict, UvRequest
from lockgen.model.errors import Refusal
from lockgen.model.imports import PYTHON, NeededName
from lockgen.model.markers import active_requirements, parse_requirement
from lockgen.model.origin import FROM_DEFAULT_INDEX
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.plans.read.pip_request import PipRequest
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.replay.indexes import read_indexes
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay.recipes import BuildTraits
from lockgen.plans.replay.refusals import pip_version
from lockgen.plans.replay.resolving import resolve
from lockgen.plans.replay_log import RUNS_PIP
from lockgen.scan.imports.setup_script import requirements_for, script_of, source_files, unmet_by
from lockgen.scan.imports.stack import ImportCheck

_BACKEND = "setuptools"
_UV_BUILD_SETTINGS = re.compile(r"build-constraint-dependencies|extra-build-dependencies|no-build-isolation")


def check_setup(
    world: SimulatedMachine,
    environment: PlanEnvironment,
    request: PipRequest,
    source: Build,
    recipe: BuildTraits,
    *,
    isolated: bool,
) -> None:
    """Raises Refusal. Whether it finds torch is decided apart."""
    declared = [each for each in active_requirements(recipe.build_requires, environment.target) if each.name != TORCH]
    if not any(each.name == _BACKEND for each in declared):
        return
    tools = _isolated(world, environment, request, declared) if isolated else _chosen_tools(environment)
    if not tools:
        return
    check = ImportCheck(world.session, environment.target, world.setting.as_of)
    key = f"setup needs {source.artifact} {source} {[str(each) for each in tools.values()]} {environment.target.python}"
    needs = world.session.once(key, lambda: _unmet_unless_sound(check, source, tools, key))
    # Of an environment that is not isolated, and of a Python that is a guess, too little is known.
    needs = [need for need in needs if isolated or need.provider in tools]
    needs = [need for need in needs if not (need.provider == PYTHON and environment.python_guess)]
    if not needs:
        return
    wanted = [*requirements_for(needs), *declared, Requirement("wheel")]
    requires = _once_each(wanted) if all(need.has_range for need in needs) else ()
    provider = tools.get(needs[0].provider or "")
    found = Version(environment.target.python_minor) if needs[0].provider == PYTHON else provider and provider.version
    cause = MissingAtBuild(source, tuple(needs), found or None, isolated, request.tool, requires)
    raise Refusal(Problem.of(Code.MISSING_NAME, cause, source))


def _once_each(requirements: list[Requirement]) -> tuple[str, ...]:
    limits: dict[str, SpecifierSet] = {}
    for each in requirements:
        name = each.name + (f"[{','.join(sorted(each.extras))}]" if each.extras else "")
        limits[name] = limits.get(name, SpecifierSet()) & each.specifier
    return tuple(f"{name}{specifier}" for name, specifier in limits.items())


def _unmet_unless_sound(check: ImportCheck, source: Build, tools: Stack, key: str) -> list[NeededName]:
    """Nearly every sdist needs nothing more, and is then not unpacked again."""
    store, key = check.session.store("imports"), f"sound {__version__} {key}"
    if store.get(key):
        return []
    needs = _unmet(check, source, tools)
    if not needs and source.artifact and source.artifact.sha256 and source.origin == FROM_DEFAULT_INDEX:
        store.put(key, True)
    return needs


def _unmet(check: ImportCheck, source: Build, tools: Stack) -> list[NeededName]:
    files = source_files(check, source)
    script = script_of(files).decode(errors="replace") if files else ""
    # Some fetch what they need themselves.
    if not (files and script) or "fetch_build_eggs" in script or RUNS_PIP.search(script):
        return []
    needs = unmet_by(check, files, tools, [TORCH])
    # A module of no known package may be the source's own, and one that no release has may be made at run time.
    return [need for need in needs if need.provided_by is not None]


def _isolated(
    world: SimulatedMachine, environment: PlanEnvironment, request: PipRequest, declared: list[Requirement]
) -> Stack | None:
    settings = (world.workspace.peek(f"{request.command.cwd}/{name}") or "" for name in ("pyproject.toml", "uv.toml"))
    if any(each.url for each in declared) or (request.tool == "uv" and any(map(_UV_BUILD_SETTINGS.search, settings))):
        return None
    limits = build_constraints(world, environment, request)
    asked = UvRequest(declared, environment.target, world.setting.as_of, constraints=limits)
    try:
        resolved = resolve(world, asked, read_indexes(world, request).session)
    except UvConflict:
        return None
    return Stack(Build(name, each.version, each.file.artifact) for name, each in resolved.items() if each.file)


def build_constraints(world: SimulatedMachine, environment: PlanEnvironment, request: PipRequest) -> list[Requirement]:
    """What binds an isolated build. An older pip also passes on the constraints of its variables, never its options."""
    items = request.build_constraints
    if not items and request.tool == "pip" and request.configured_constraints:
        since = world.facts.milestones["pip-keeps-constraints-from-builds"]
        pip, today = pip_version(world, environment), world.setting.as_of or datetime.now(timezone.utc)
        items = [] if pip and pip >= since.version else request.configured_constraints
        if pip is None and today >= since.released:
            world.log.assume(
                f"pip is older than {since.version}, so PIP_CONSTRAINT binds isolated builds. "
                "For a later one, set PIP_BUILD_CONSTRAINT too."
            )
    return [each for item in items if (each := parse_requirement(item.word.text))]


def _chosen_tools(environment: PlanEnvironment) -> Stack | None:
    """One that only came as a dependency may never have replaced the environment's own."""
    is_known = _BACKEND not in environment.seeds or any(
        change.name == _BACKEND and change.step.root_of(_BACKEND).requirement.name == _BACKEND
        for change in environment.changes
    )
    installed = environment.packages.get(_BACKEND)
    return Stack([installed.build]) if installed and is_known else None
