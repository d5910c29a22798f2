"""The arguments that `check` and `import` share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lockgen.cli.options import TargetFlags
from lockgen.model.errors import BadInput
from lockgen.session import Session

if TYPE_CHECKING:
    from lockgen.plans.plan import PlanOptions


@dataclass(frozen=True)
class PlanFlags:
    cwd: Path | None
    build_args: tuple[str, ...]
    make_target: str | None

    def options(self, session: Session, target: TargetFlags, args: tuple[str, ...]) -> "PlanOptions":
        from lockgen.plans.plan import PlanOptions

        for text in self.build_args:
            if "=" not in text[1:]:
                raise BadInput(f"--build-arg {text} has no value", fix=f"--build-arg {text}=VALUE")
        variables = dict(text.split("=", 1) for text in self.build_args)
        return PlanOptions(target.hints(session), target.date(), self.cwd, variables, self.make_target, args)


def plan_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Passes them as `plan: PlanFlags`."""

    @click.option(
        "--cwd",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Where the plan runs, or a Dockerfile's context. Default: the file's folder.",
    )
    @click.option(
        "--build-arg", "build_args", multiple=True, metavar="K=V", help="A Dockerfile's ARG, or any plan's variable."
    )
    @click.option("--make-target", metavar="T", help="A Makefile's target, or a Dockerfile's stage.")
    @functools.wraps(function)
    def command(**arguments: Any) -> Any:
        flags = PlanFlags(**{name: arguments.pop(name) for name in PlanFlags.__dataclass_fields__})
        return function(plan=flags, **arguments)

    return command
