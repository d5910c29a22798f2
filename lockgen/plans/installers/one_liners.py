"""Answers to `python -c "import torch; print(torch.__version__)"` and its like, from the model. Nothing is executed."""

import ast
import warnings
from typing import Any

from packaging.utils import canonicalize_name

from lockgen.model.accelerator import CPU, Rocm
from lockgen.model.build import TORCH
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.words import Reply

_METHODS = ("split", "rsplit", "replace", "upper", "lower", "strip", "join", "startswith", "partition")
_KNOWN_MODULES = ("sys", "platform", "os", "re")
_LONGEST = 2000


class _CannotTell(Exception):
    pass


def answer(code: str, environment: PlanEnvironment, tested: bool) -> Reply:
    values, printed = _facts(environment), ""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            statements = ast.parse(code.strip() if len(code) < _LONGEST else "?").body
        for statement in statements:
            match statement:
                case ast.Import(names=names):
                    modules = {canonicalize_name(alias.name.partition(".")[0]) for alias in names}
                    missing = {name for name in modules if not environment.has(name)} - set(_KNOWN_MODULES)
                    if TORCH in missing and not environment.unknown_contents:
                        return Reply(1 if tested else 0, "" if tested else None)
                    if missing:
                        raise _CannotTell
                case ast.Assign(targets=[ast.Name(id=name)]):
                    values[name] = _value(statement.value, values)
                case ast.Expr(value=ast.Call(func=ast.Name(id="print"), args=arguments)):
                    printed += " ".join(str(_value(argument, values)) for argument in arguments) + "\n"
                case _:
                    raise _CannotTell
    except (_CannotTell, SyntaxError, ValueError, TypeError, LookupError, RecursionError, MemoryError):
        return Reply(None if tested else 0, None)
    return Reply(0, printed)


def _facts(environment: PlanEnvironment) -> dict[str, Any]:
    python, torch = environment.target.python, environment.torch
    facts: dict[str, Any] = {
        "sys.version_info": (python.major, python.minor),
        "sys.version_info.major": python.major,
        "sys.version_info.minor": python.minor,
        "torch.version.hip": None,
        "torch.cuda.is_available()": not environment.target.cpu_only,
    }
    if torch and (build := torch.torch):
        label = "cpu" if build.accelerator == CPU else f"cu{build.cuda}".replace(".", "") if build.cuda else None
        plain = torch.version.local or build.kind == "conda" or label is None
        facts["torch.__version__"] = str(torch.version) if plain else f"{torch.version}+{label}"
        facts["torch.cuda.is_available()"] &= build.accelerator != CPU
        if build.cuda or build.accelerator == CPU:
            facts["torch.version.cuda"] = build.cuda and str(build.cuda)
        if isinstance(build.accelerator, Rocm):
            facts |= {"torch.version.cuda": None, "torch.version.hip": str(build.accelerator.version or "0")}
        if build.cxx11_abi is not None:
            facts["torch._C._GLIBCXX_USE_CXX11_ABI"] = facts["torch.compiled_with_cxx11_abi()"] = build.cxx11_abi
    return facts


def _value(node: ast.expr | None, values: dict[str, Any]) -> Any:
    if node is None:
        return None
    result = values[name] if (name := ast.unparse(node)) in values else _compute(node, values)
    if len(str(result)) > _LONGEST:
        raise _CannotTell
    return result


def _compute(node: ast.expr, values: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(value=constant):
            return constant
        case ast.JoinedStr(values=parts):
            return "".join(str(_value(part, values)) for part in parts)
        case ast.FormattedValue(value=inner, format_spec=None):
            return _value(inner, values)
        case ast.IfExp():
            return _value(node.body if _value(node.test, values) else node.orelse, values)
        case ast.BinOp(op=ast.Add()):
            return _value(node.left, values) + _value(node.right, values)
        case ast.Slice():
            return slice(*(_value(part, values) for part in (node.lower, node.upper, node.step)))
        case ast.Subscript():
            return _value(node.value, values)[_value(node.slice, values)]
        case ast.Call(func=ast.Name(id="str" | "int" as kind), args=[argument]):
            return (str if kind == "str" else int)(_value(argument, values))
        case ast.Call(func=ast.Attribute(value=owner, attr=method), keywords=[]) if method in _METHODS:
            if isinstance(text := _value(owner, values), str):
                return getattr(text, method)(*(_value(argument, values) for argument in node.args))
    raise _CannotTell
