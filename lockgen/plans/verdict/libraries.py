"""The CUDA libraries and shared files of what a replay leaves."""

from lockgen.model.build import Build
from lockgen.model.libraries import cuda_in_name
from lockgen.model.stack import Stack
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.replay.system_cuda import NAMES_CUDA
from lockgen.scan.libraries.stack import Setting, read_libraries


def with_plan_libraries(world: SimulatedMachine, environment: PlanEnvironment, stack: Stack) -> Stack:
    packages, catalogue = environment.packages, world.session.catalogue
    steps = list(dict.fromkeys(move.step for move in environment.changes))
    resolved = {name: package.dependencies for step in steps for name, package in step.resolved.items()}
    requests = [root.requirement for step in steps for root in step.roots if root.requirement.name in stack]
    is_open = environment.unknown_contents or environment.unseen or any(map(NAMES_CUDA.search, environment.conda_specs))

    def outside(build: Build, soname: str) -> bool | None:
        found = world.system_cuda.has(soname, catalogue.libraries)
        return None if is_open and not found else found

    def last_writer(first: str, second: str, path: str) -> str | None:
        """Within one step, installers keep to no order that a plan could count on."""
        numbers = [step.number if (step := packages[name].step) else -1 for name in (first, second)]
        return None if numbers[0] == numbers[1] else first if numbers[0] > numbers[1] else second

    # The index's metadata names the CUDA that the sdist was made with. The real build asks for its own.
    rows = ((name, catalogue.package(name, build.version)) for name, build in stack.items())
    unsure = [each for name, row in rows if row and row.requires_by_cuda for each in resolved.get(name, ())]
    judged = stack.without(*filter(cuda_in_name, unsure))
    setting = Setting(
        requests,
        lambda name: resolved.get(name, ()),
        outside,
        last_writer,
        is_system_known=world.system_cuda.is_known,
        is_path_known=not any("LD_LIBRARY_PATH" in text for text in world.workspace.disk.texts.values()),
    )
    return stack.with_builds(*read_libraries(world.session, judged, environment.target, setting).values())
