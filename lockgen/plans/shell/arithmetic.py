"""$(( ... )), for the expressions that Python's grammar shares with the shell's."""

import ast
import operator
import re
from collections.abc import Callable

from lockgen.plans.shell.state import ShellState
from lockgen.runtime.syntax import parse_expression

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def calculate(expression: str, state: ShellState, unknown: str) -> int | None:
    """The value, or None. A variable that is assigned an unknown value gets the marker `unknown`."""
    text = expression.strip()
    if len(text) > 500:
        return None
    if step := re.fullmatch(r"(\w+) *(\+\+|--)|(\+\+|--) *(\w+)", text):
        text = f"{step[1] or step[4]} {(step[2] or step[3])[0]}= 1"
    if assignment := re.fullmatch(r"(\w+) *([-+*/]?)=(?!=)(.*)", text):
        name, sign, rest = assignment.groups()
        value = calculate(f"{name} {sign} ({rest})" if sign else rest, state, unknown)
        state.variables[name] = unknown if value is None else str(value)
        return value
    python = re.sub(r"!(?!=)", " not ", text.replace("&&", " and ").replace("||", " or ")).strip()
    try:
        value = _value(parse_expression(python), state)
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError, MemoryError):
        return None
    return value if abs(value) < 2**63 else None


def _value(node: ast.expr, state: ShellState) -> int:
    match node:
        case ast.Constant(value=int(number)):
            return number
        case ast.Name(id=name):
            return int(state.get(name) or 0)
        case ast.UnaryOp(op=ast.USub()):
            return -_value(node.operand, state)
        case ast.UnaryOp(op=ast.Not()):
            return int(not _value(node.operand, state))
        case ast.BinOp():
            return _OPERATORS[type(node.op)](_value(node.left, state), _value(node.right, state))
        case ast.Compare(ops=[comparison], comparators=[right]):
            return int(_OPERATORS[type(comparison)](_value(node.left, state), _value(right, state)))
        case ast.BoolOp():
            return int((all if isinstance(node.op, ast.And) else any)(_value(part, state) for part in node.values))
    raise ValueError
