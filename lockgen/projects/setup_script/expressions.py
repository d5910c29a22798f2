"""The value of an expression, or Unknown."""

import ast
import io
import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from lockgen.projects.setup_script.library import MUTATING, Library
from lockgen.projects.setup_script.values import (
    Budget,
    Closure,
    Imported,
    Primitive,
    Record,
    Scope,
    TooLarge,
    Unknown,
    Unsupported,
)

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.BitOr: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}
Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


class Raised(Exception):
    """An exception of the script, on its way to the `except` that takes it."""

    def __init__(self, kinds: set[str]) -> None:
        self.kinds = kinds


class Expressions(ABC):
    def __init__(self, library: Library, budget: Budget) -> None:
        self.library, self.budget = library, budget
        self.line = 0
        self.in_doubt = False
        """The code at hand may or may not run."""
        self.catching: list[set[str]] = []

    @abstractmethod
    def call(self, function: Any, args: list[Any], keywords: dict[str, Any], scope: Scope) -> Any: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None: ...

    @abstractmethod
    def imported(self, name: str) -> Any: ...

    def unknown(self, *causes: object) -> Unknown:
        return Unknown(next((cause.line for cause in causes if isinstance(cause, Unknown)), self.line))

    @contextmanager
    def doubting(self, doubt: bool = True) -> Iterator[None]:
        before, self.in_doubt = self.in_doubt, self.in_doubt or doubt
        try:
            yield
        finally:
            self.in_doubt = before

    def is_caught(self, kinds: set[str]) -> bool:
        return any(caught & (kinds | {"Exception", "BaseException"}) for caught in self.catching)

    def attempt(self, action: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        """A failure that the script does not handle may be a gap in this model, so it only makes a value unknown."""
        try:
            return action(*args, **keywords)
        except (TooLarge, Raised, RecursionError):
            raise
        except Exception as error:
            kinds = {kind.__name__ for kind in type(error).__mro__}
            kinds |= {"IOError"} if isinstance(error, OSError) else set()
            if not isinstance(error, Unsupported | TypeError) and not self.in_doubt and self.is_caught(kinds):
                raise Raised(kinds) from None
            return self.unknown(*args)

    def truth(self, value: object) -> bool | None:
        if isinstance(value, Unknown | Imported):
            return None
        if isinstance(value, list | set | dict) and value and all(isinstance(item, Unknown) for item in value):
            return None
        return bool(value)

    def items(self, value: object) -> list[Any]:
        """Where the value is unknown, one Unknown stands for all its items."""
        if not isinstance(value, list | tuple | set | dict | str | io.StringIO):
            return [self.unknown(value)]
        found = self.attempt(list, value)
        if isinstance(found, Unknown):
            return [found]
        self.budget.spend(8 * len(found))
        return (
            sorted(found, key=lambda item: item if isinstance(item, str) else "") if isinstance(value, set) else found
        )

    def value(self, node: ast.expr | None, scope: Scope) -> Any:
        self.budget.step()
        match node:
            case None:
                return None
            case ast.Constant():
                return node.value
            case ast.Name():
                holder = scope.holder(node.id)
                found = holder.names[node.id] if holder else Imported(node.id)
                return self.imported(found.name) if isinstance(found, Imported) else found
            case ast.Attribute():
                return self._attribute(self.value(node.value, scope), node.attr)
            case ast.List() | ast.Tuple() | ast.Set():
                kind = {ast.List: list, ast.Tuple: tuple, ast.Set: set}[type(node)]
                return self._collect(kind, self._spread(node.elts, scope))
            case ast.Dict():
                return self._collect(dict, self._pairs(node, scope))
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                kind = {ast.SetComp: set, ast.DictComp: dict}.get(type(node), list)
                return self._collect(kind, list(self._generate(node, node.generators, Scope(parent=scope))))
            case ast.Subscript():
                return self._subscript(self.value(node.value, scope), self.value(node.slice, scope))
            case ast.Slice():
                return slice(*(self.value(part, scope) for part in (node.lower, node.upper, node.step)))
            case ast.JoinedStr():
                return self.plainly(lambda *parts: "".join(map(str, parts)), *self._spread(node.values, scope))
            case ast.FormattedValue(format_spec=None, conversion=-1):
                return self.value(node.value, scope)
            case ast.BinOp():
                return self.operate(node.op, self.value(node.left, scope), self.value(node.right, scope))
            case ast.UnaryOp(op=ast.Not()):
                truth = self.truth(self.value(node.operand, scope))
                return self.unknown() if truth is None else not truth
            case ast.UnaryOp(op=ast.USub()):
                return self.plainly(operator.neg, self.value(node.operand, scope))
            case ast.BoolOp():
                return self._either(node, scope)
            case ast.Compare():
                sides = self._spread([node.left, *node.comparators], scope)
                results = [self.operate(*step) for step in zip(node.ops, sides, sides[1:], strict=False)]
                return self.plainly(all, results)
            case ast.IfExp():
                truth = self.truth(self.value(node.test, scope))
                return self.unknown() if truth is None else self.value(node.body if truth else node.orelse, scope)
            case ast.NamedExpr():
                self.assign(node.target, result := self.value(node.value, scope), scope)
                return result
            case ast.Lambda():
                return Closure(node, scope)
            case ast.Call():
                return self._call(node, scope)
        return self.unknown()

    def plainly(self, action: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        """Apply to plain data only."""
        if not self.budget.weigh([args, keywords])[1]:
            return self.unknown(*args)
        result = self.attempt(action, *args, **keywords)
        self.budget.weigh(result)
        return result

    def operate(self, op: ast.AST, left: Any, right: Any) -> Any:
        if isinstance(op, ast.Add) and (isinstance(left, list) or isinstance(right, list)):
            return self.items(left) + self.items(right)
        if isinstance(op, ast.BitOr) and isinstance(left, dict) and isinstance(right, dict):
            self.budget.spend(25 * (len(left) + len(right)))
            return left | right
        if isinstance(op, ast.Is | ast.IsNot) and None in (left, right):
            undecided = isinstance(left, Unknown | Imported) or isinstance(right, Unknown | Imported)
            return self.unknown(left, right) if undecided else _OPERATORS[type(op)](left, right)
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, dict):
            right = list(right)
        if isinstance(op, ast.Mod) and isinstance(left, str):
            if re.search(r"%(?!(\(\w+\))?[sd%])", left.replace("%%", "")):
                return self.unknown()
            self.budget.spend(left.count("%") * self.budget.weigh(right)[0])
        return self.plainly(_OPERATORS[type(op)], left, right) if type(op) in _OPERATORS else self.unknown()

    def _collect(self, kind: type, items: list[Any]) -> Any:
        if kind in (set, dict):
            self.budget.weigh([item[0] for item in items] if kind is dict else items)
        return self.attempt(kind, items)

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Imported):
            return self.imported(f"{owner.name}.{name}")
        return self.attempt(self.library.attribute, owner, name)

    def _subscript(self, owner: Any, key: Any) -> Any:
        if isinstance(owner, Record) and "group" in owner.attributes:
            return self.plainly(owner.attributes["group"], key)
        if not isinstance(owner, dict | list | tuple | str) or not self.budget.weigh(key)[1]:
            return self.unknown(owner, key)
        self.budget.spend(8 * len(owner) if isinstance(key, slice) else 0)
        return self.attempt(operator.getitem, owner, key)

    def _spread(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        values = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += self.items(self.value(node.value, scope))
            else:
                values.append(self.value(node, scope))
        return values

    def _pairs(self, node: ast.Dict, scope: Scope) -> list[tuple[Any, Any]]:
        pairs: list[tuple[Any, Any]] = []
        for key, item in zip(node.keys, node.values, strict=True):
            found = self.value(item, scope)
            if key is not None:
                pairs.append((self.value(key, scope), found))
            else:
                pairs += found.items() if isinstance(found, dict) else [(self.unknown(found), found)]
        return pairs

    def _generate(self, node: Comprehension, loops: list[ast.comprehension], scope: Scope) -> Iterator[Any]:
        if not loops:
            is_dict = isinstance(node, ast.DictComp)
            parts = (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,)
            values = tuple(self.value(part, scope) for part in parts)
            yield values if is_dict else values[0]
            return
        for item in self.items(self.value(loops[0].iter, scope)):
            doubt, self.in_doubt = self.in_doubt, False
            self.assign(loops[0].target, item, scope)
            self.in_doubt = doubt
            truths = []
            for test in loops[0].ifs:
                truths.append(self.truth(self.value(test, scope)))
                if truths[-1] is False:
                    break
            else:
                for result in self._generate(node, loops[1:], scope):
                    if None not in truths:
                        yield result
                    else:
                        yield (self.unknown(), None) if isinstance(node, ast.DictComp) else self.perhaps(result)

    def perhaps(self, item: object) -> Unknown:
        return item if isinstance(item, Unknown) else Unknown(self.line, item if isinstance(item, str) else None)

    def _either(self, node: ast.BoolOp, scope: Scope) -> Any:
        decisive, doubt, result = isinstance(node.op, ast.Or), False, None
        for operand in node.values:
            with self.doubting(doubt):
                result = self.value(operand, scope)
            truth = self.truth(result)
            if truth is decisive:
                return result if not doubt or isinstance(result, bool) else self.unknown()
            doubt = doubt or truth is None
        return self.unknown() if doubt else result

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        owner = self.value(node.func.value, scope) if isinstance(node.func, ast.Attribute) else None
        method = node.func.attr if isinstance(node.func, ast.Attribute) else None
        function = self._attribute(owner, method) if method else self.value(node.func, scope)
        args = self._spread(node.args, scope)
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            found = self.value(keyword.value, scope)
            if keyword.arg or not isinstance(found, dict):
                keywords[keyword.arg or "**"] = found
            else:
                keywords |= {key if isinstance(key, str) else "**": item for key, item in found.items()}
        if isinstance(owner, list | set | dict) and method in MUTATING and isinstance(function, Primitive):
            return self.mutate(owner, method, args, keywords)
        return self.call(function, args, keywords, scope)

    def mutate(self, owner: Any, method: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        """A change that may not happen, or whose effect is unknown, leaves its mark in the container."""
        if not isinstance(owner, dict) and method in ("add", "append", "extend", "update", "insert") and args:
            added = self.items(args[0]) if method in ("extend", "update") else args[-1:]
            added = [self.perhaps(item) for item in added] if self.in_doubt else added
            if method != "insert" or self.in_doubt:
                self.budget.weigh(added if isinstance(owner, set) else None)
                return self.attempt(owner.extend if isinstance(owner, list) else owner.update, added)
        if method in ("sort", "reverse") and (self.in_doubt or keywords):
            return None
        result = self.unknown()
        if not self.in_doubt:
            result = self.call(self.library.attribute(owner, method), args, keywords, Scope())
        if not isinstance(result, Unknown) or (not self.in_doubt and method in ("pop", "setdefault")):
            return result
        if not isinstance(owner, dict):
            (owner.append if isinstance(owner, list) else owner.add)(result)
        elif method == "update" and all(isinstance(arg, dict) for arg in args):
            owner.update(dict.fromkeys([*keywords, *(key for arg in args for key in arg)], result))
        else:
            owner[args[0] if args and isinstance(args[0], str) else result] = result
        return result
