"""Installing from source: which torch the build sees, and whether it happens at all."""

import re
from dataclasses import dataclass, replace

from packaging.version import Version

from lockgen.model.accelerator import Rocm, Xpu
from lockgen.model.build import TORCH, Artifact, Build
from lockgen.model.causes.plans import NoTorchAtBuild
from lockgen.model.causes.rules import NoNvcc
from lockgen.model.completion import UvConflict, UvRequest
from lockgen.model.errors import Refusal
from lockgen.model.machine import Nvcc
from lockgen.model.markers import active_requirements
from lockgen.model.metadata import Metadata
from lockgen.model.origin import FROM_DEFAULT_INDEX
from lockgen.model.problem import Code, Problem
from lockgen.plans.read.pip_request import PipRequest
from lockgen.plans.replay.environment import Installed, PlanEnvironment, Step
from lockgen.plans.replay.indexes import has_variant, read_indexes, variant_constraint
from lockgen.plans.replay.machine import CachedWheel, SimulatedMachine
from lockgen.plans.replay.recipes import BuildTraits
from lockgen.plans.replay.resolving import resolve
from lockgen.plans.replay.setup_imports import build_constraints, check_setup
from lockgen.plans.workspace import HOME, absolute
from lockgen.rules.nvcc import nvcc_problem

_LEGACY_WITHOUT_WHEEL = Version("23.1")


@dataclass
class Builder:
    """Every source of a step is built before anything of that step is installed. Raises Refusal."""

    world: SimulatedMachine
    environment: PlanEnvironment
    request: PipRequest
    step: Step

    def build(self, metadata: Metadata, artifact: Artifact, recipe: BuildTraits) -> Installed:
        plain = Installed(Build(metadata.name, metadata.version, artifact, requires=metadata.requires), self.step)
        recipe = self._as_asked(metadata.name, recipe)
        if self.world.setting.import_check and recipe.has_pyproject is not None:
            isolated = self._is_isolated(metadata.name, recipe)
            check_setup(self.world, self.environment, self.request, plain.build, recipe, isolated=isolated)
        if not (recipe.links_torch or recipe.imports_torch):
            return plain
        tool, python = self.request.tool, self.environment.target.python_minor
        folder = absolute(self.request.command.cwd, self.request.last("cache-dir") or f"{HOME}/.cache/{tool}")
        key = CachedWheel(tool, folder, metadata.name, metadata.version, python)
        caches = artifact.origin == FROM_DEFAULT_INDEX and not self.request.has("no-cache-dir")
        if caches and (cached := self.world.wheel_cache.get(key)):
            return replace(cached, step=self.step, cached_by=cached.step)
        isolated = self._is_isolated(metadata.name, recipe)
        torch = self._isolated_torch(recipe) if isolated else self.environment.torch
        has_blind_builds = any(each.blind for each in self.environment.packages.values())
        if not isolated and self.environment.unknown_contents and (torch is None or has_blind_builds):
            self.world.log.assume(f"{metadata.name} is built for a torch that was there before the plan.")
            return replace(plain, blind=recipe.links_torch)
        if torch is None and recipe.imports_torch:
            cause = NoTorchAtBuild(plain.build, tool, bool(self.environment.torch), TORCH in self.step.resolved)
            raise Refusal(Problem.of(Code.TORCH_MISSING_AT_BUILD, cause, plain.build))
        built = plain
        if torch and recipe.links_torch:
            built = replace(plain, build=self._against(plain.build, torch), made_for=torch, isolated=isolated)
        if caches:
            self.world.wheel_cache[key] = built
        return built

    def _as_asked(self, name: str, recipe: BuildTraits) -> BuildTraits:
        if (switch := self.world.facts.project(name).compiles_only_with) is None:
            return recipe
        command = self.request.command
        asked = " ".join([*command.args, *map("=".join, command.env.items())])
        return replace(recipe, links_torch=re.search(switch, asked) is not None)

    def _is_isolated(self, name: str, recipe: BuildTraits) -> bool:
        request, environment = self.request, self.environment
        if request.has("no-build-isolation") or name in request.names("no-build-isolation-package"):
            return False
        if recipe.has_pyproject is None:
            return False
        if request.tool == "uv" or recipe.has_pyproject or request.has("use-pep517") or request.has("config-settings"):
            return True
        pip = environment.packages["pip"].build.version if "pip" in environment.packages else None
        is_old = pip < self.world.facts.milestones["pip-always-isolates"].version if pip else environment.old_pip
        is_old |= pip is None and environment.unknown_contents
        if pip is None and not is_old:
            self.world.log.assume("pip is the newest of the day, which builds every sdist in isolation.")
        has_tools = environment.has("setuptools") and environment.has("wheel")
        return not (is_old and (has_tools or (pip is not None and pip < _LEGACY_WITHOUT_WHEEL)))

    def _isolated_torch(self, recipe: BuildTraits) -> Build | None:
        target = self.environment.target
        wanted = [each for each in active_requirements(recipe.build_requires, target) if each.name == TORCH]
        if not wanted:
            return None
        limits = build_constraints(self.world, self.environment, self.request)
        # An installer hands its indexes on to the build.
        indexes, catalogue = read_indexes(self.world, self.request), self.world.session.catalogue
        if indexes.variant and indexes.binding:
            limits += variant_constraint(catalogue, indexes.variant, target.platform, None)
        request = UvRequest(wanted, target, self.world.setting.as_of, limits, no_deps=True)
        try:
            version = resolve(self.world, request, indexes.session)[TORCH].version
        except UvConflict:
            return self.environment.torch
        if indexes.variant and not version.local and has_variant(catalogue, version, indexes.variant, target.platform):
            version = Version(f"{version}+{indexes.variant}")
        return catalogue.describe(TORCH, version, platform=target.platform)

    def _against(self, source: Build, torch: Build) -> Build:
        world, target, env = self.world, self.environment.target, self.request.command.env
        catalogue, name, version = world.session.catalogue, source.name, source.version
        row = catalogue.package(name, version)
        recipe = row.build if row else None

        def is_set(variables: object) -> bool:
            return isinstance(variables, dict) and bool(variables) and variables.items() <= env.items()

        skips = recipe is not None and is_set(recipe.skip_compile)
        own_toolkit = env.get("CUDA_HOME", "/usr/local/cuda").rstrip("/") != "/usr/local/cuda"
        is_cuda = not (torch.torch and isinstance(torch.torch.accelerator, Rocm | Xpu))
        needs_nvcc = is_cuda and recipe is not None and recipe.min_nvcc is not None and not skips and not own_toolkit
        if needs_nvcc and world.lacks_nvcc:
            raise Refusal(Problem.of(Code.TOOLKIT_MISMATCH, NoNvcc(source), source))
        may_fetch = recipe is not None and not is_set(recipe.force_compile)
        if may_fetch and (wheel := catalogue.wheel_fetched_by_setup(name, version, torch, target, world.setting.as_of)):
            return wheel
        if skips:
            return source
        cuda = torch.torch.cuda if torch.torch else None
        if needs_nvcc and recipe and world.nvcc:
            problem = nvcc_problem(source, cuda, Nvcc(world.nvcc), recipe.min_nvcc)
            if problem and problem.severity == "error":
                raise Refusal(problem)
        return catalogue.describe_compiled(
            name, version, torch, target, artifact=source.artifact, requires=source.requires
        )
