"""The constraint file with which an image holds its packages in place, and the pip steps that run into it."""

from functools import cache

from packaging.specifiers import SpecifierSet

from lockgen.catalogue.images import Image
from lockgen.model.build import TORCH
from lockgen.model.problem import Code
from lockgen.plans.read.pip_request import PipRequest
from lockgen.plans.replay.environment import Step
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.plans.words import Place, Text

_VARIABLE = "PIP_CONSTRAINT"


def lay_constraints(world: SimulatedMachine, image: Image | None) -> dict[str, str]:
    """Writes the file, and returns the variable that names it. Its pins bind as any do, where they are on record."""
    if not (image and image.pip_constraint):
        return {}
    world.workspace.put(image.pip_constraint, _file(image.pip_constraint, image.constraints))
    return {_VARIABLE: image.pip_constraint}


@cache
def _file(path: str, pins: tuple[str, ...] | None) -> Text:
    """The same object each time, so that an edit shows even where there is no line to change."""
    return Text("".join(f"{pin}\n" for pin in pins or ()), Place(path, 1), exact=False)


def warn_of_held(world: SimulatedMachine, request: PipRequest, step: Step) -> None:
    """Where the pins are not on record. A plan that edits the file is taken to know what it holds."""
    image = world.session.catalogue.images.find(world.system_cuda.image or "")
    if not (image and (path := image.pip_constraint) and image.constraints is None and request.tool == "pip"):
        return
    if path not in request.command.env.get(_VARIABLE, "").split() or world.workspace.read(path) is not _file(
        path, None
    ):
        return
    world.log.assume(f"What {path} pins in {image.reference} is not on record. pip refuses to change those packages.")
    bounds = world.session.catalogue.bounds_of(TORCH, image.stack[TORCH].version)
    held = {str(bound.dependency): bound.requires for bound in bounds}
    held |= {name: SpecifierSet(f"=={build.version.public}") for name, build in image.stack.items()}
    for name, package in step.resolved.items():
        if name in held and not held[name].contains(package.version, prereleases=True):
            message = (
                f"{image.reference} holds its packages in place with {path}. If that lists {name}, "
                f"pip will not install {name} {package.version}: this step fails, or takes older releases"
            )
            fix = f"keep the image's {name}, or put {_VARIABLE}= before this command"
            root = next((each for each in step.roots if each.requirement.name == name), step.roots[0])
            world.log.warn(Code.IMAGE_CONSTRAINT, message, root.word.place, fix, name)
