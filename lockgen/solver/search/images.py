"""Solving on top of a base image."""

from dataclasses import replace

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import TORCH
from lockgen.model.causes.solver import NeedsOtherPython
from lockgen.model.errors import Refusal
from lockgen.model.problem import Code, Problem
from lockgen.model.target import Target
from lockgen.scan.machine import unknown_image
from lockgen.solver.options import Options


def on_base_image(catalogue: Catalogue, target: Target, options: Options) -> tuple[Options, list[str]]:
    """Options in which the image's packages are present and its torch is fixed, and what is assumed of it."""
    if not target.base:
        return options, []
    if not (image := catalogue.images.find(target.base)):
        raise unknown_image(target.base, catalogue)
    if image.python.release[:2] != target.python.release[:2]:
        raise Refusal(Problem(Code.NO_SOLUTION, NeedsOtherPython(target.base, str(image.python), target)))
    fixed = frozenset({TORCH} & image.stack.keys())
    return replace(options, present=image.stack, fixed=fixed), list(image.assumptions)
