"""The arguments that `check` and `import` share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lockgen.cli.options import TargetFlags
from lockgen.model.errors import BadInput
from lockgen.session import Session

if TYPE_CHECKING:
    from lockgen.plans.plan import PlanOptions


_CWD = click.option(
    "--cwd",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where the plan runs, or a Dockerfile's context. Default: the file's folder.",
)
_BUILD_ARG = click.option(
    "--build-arg", multiple=True, metavar="K=V", help="A Dockerfile's ARG, or any plan's variable."
)
_MAKE_TARGET = click.option("--make-target", metavar="T", help="A Makefile's target, or a Dockerfile's stage.")


def plan_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Pass their values on to `read_options`."""
    return _CWD(_BUILD_ARG(_MAKE_TARGET(function)))


def read_options(
    session: Session, flags: TargetFlags, args: tuple[str, ...], build_arg: tuple[str, ...], **others: Any
) -> "PlanOptions":
    from lockgen.plans.plan import PlanOptions

    for text in build_arg:
        if "=" not in text[1:]:
            raise BadInput(f"--build-arg {text} has no value", fix=f"--build-arg {text}=VALUE")
    variables = dict(text.split("=", 1) for text in build_arg)
    return PlanOptions(flags.hints(session), flags.date(), build_args=variables, args=args, **others)
