"""Solving on top of a base image."""

from dataclasses import replace

from lockgen.model.build import TORCH
from lockgen.model.errors import Refusal
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import Spec
from lockgen.scan.machine import unknown_image
from lockgen.session import Session
from lockgen.solver.options import Options


def on_base_image(session: Session, spec: Spec, options: Options) -> tuple[Options, list[str]]:
    """Options in which the image's packages are present and its torch is fixed, and what is assumed of it."""
    target = spec.target
    if not target.base:
        return options, []
    if not (image := session.catalogue.image(target.base)):
        raise unknown_image(target.base, session.catalogue)
    if image.python.release[:2] != target.python.release[:2]:
        message = f"{target.base} has Python {image.python}, but the target asks for {target.python}"
        raise Refusal(
            Problem.plain(Code.NO_SOLUTION, message, fix="leave out the target's Python: the image provides it")
        )
    fixed = frozenset({TORCH} & image.stack.keys())
    return replace(options, present=image.stack, fixed=fixed), list(image.assumptions)
