"""Answers to `python -c "import torch; print(torch.__version__)"` and its like, from the model. Nothing is executed."""

import ast
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from lockgen.model.accelerator import CPU, Rocm
from lockgen.model.build import TORCH
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.words import FAILED, UNKNOWN, UNKNOWN_OUTPUT, Reply
from lockgen.projects.setup_script.library import Library
from lockgen.projects.setup_script.statements import Statements
from lockgen.projects.setup_script.values import Budget, Imported, Scope, TooLarge

_KNOWN_MODULES = {"sys", "platform", "os", "re"}


def answer(code: str, environment: PlanEnvironment, tested: bool) -> Reply:
    printed, scope, budget = "", Scope(), Budget()
    reader = _OneLiner(_Model(environment, budget), budget)
    with suppress(TooLarge, SyntaxError, ValueError, RecursionError, MemoryError):
        for statement in reader.parse(code.strip()).body:
            match statement:
                case ast.Import(names=names):
                    modules = {canonicalize_name(alias.name.partition(".")[0]) for alias in names}
                    missing = {name for name in modules if not environment.has(name)} - _KNOWN_MODULES
                    if TORCH in missing and not environment.unknown_contents:
                        return FAILED if tested else UNKNOWN_OUTPUT
                    is_known = not missing
                case ast.Assign(targets=[ast.Name(id=name)]):
                    scope.names[name] = reader.value(statement.value, scope)
                    is_known = budget.weigh(scope.names[name])[1]
                case ast.Expr(value=ast.Call(func=ast.Name(id="print"), args=arguments)):
                    values = [reader.value(argument, scope) for argument in arguments]
                    is_known = budget.weigh(values)[1]
                    printed += " ".join(map(str, values)) + "\n"
                case _:
                    is_known = False
            if not is_known:
                break
        else:
            return Reply(0, printed)
    return UNKNOWN if tested else UNKNOWN_OUTPUT


class _Model(Library):
    """For the reader of setup.py: the environment's Python and torch, and no files."""

    def __init__(self, environment: PlanEnvironment, budget: Budget) -> None:
        super().__init__(Path(os.devnull), budget, None, presume=False)
        self._names = self._builtins() | _facts(environment)


class _OneLiner(Statements):
    def imported(self, name: str) -> Any:
        """No module is looked for on disk."""
        return self.library.get(name, Imported(name))


def _facts(environment: PlanEnvironment) -> dict[str, Any]:
    python, torch = environment.target.python, environment.torch
    build = torch.torch if torch else None
    facts: dict[str, Any] = {
        "sys.version_info": (python.major, python.minor, python.micro, "final", 0),
        "torch.version.hip": None,
        "torch.cuda.is_available": lambda: not environment.target.cpu_only and not (build and build.accelerator == CPU),
    }
    if torch and build:
        label = "cpu" if build.accelerator == CPU else f"cu{build.cuda}".replace(".", "") if build.cuda else None
        plain = torch.version.local or build.kind == "conda" or label is None
        facts["torch.__version__"] = str(torch.version) if plain else f"{torch.version}+{label}"
        if build.cuda or build.accelerator == CPU:
            facts["torch.version.cuda"] = build.cuda and str(build.cuda)
        if isinstance(build.accelerator, Rocm):
            facts |= {"torch.version.cuda": None, "torch.version.hip": str(build.accelerator.version or "0")}
        if (abi := build.cxx11_abi) is not None:
            facts |= {"torch._C._GLIBCXX_USE_CXX11_ABI": abi, "torch.compiled_with_cxx11_abi": lambda: abi}
    return facts
