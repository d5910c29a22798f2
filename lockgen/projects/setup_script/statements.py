"""The effect of statements and calls. Both arms of an unknown condition are followed, and what they set is unknown."""

import ast
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from lockgen.projects.setup_script.expressions import Raised
from lockgen.projects.setup_script.modules import Modules
from lockgen.projects.setup_script.values import Closure, Scope, Unknown


class Flow(Enum):
    ON = auto()
    CONTINUE = auto()
    BREAK = auto()
    RETURN = auto()


_RESULT, _YIELDED = "return", "yield"  # Keywords, so no name of the script's can clash.


class Statements(Modules):
    _leaving: frozenset[Flow] = frozenset()
    """Jumps that may or may not have been taken, which put all that they would skip in doubt."""

    def run(self, body: list[ast.stmt], scope: Scope) -> Flow:
        for statement in body:
            self.budget.step()
            self.line = self.line if self.depth else statement.lineno
            with self.doubting(bool(self._leaving)):
                flow = self._statement(statement, scope)
            if flow is not Flow.ON:
                return flow
        return Flow.ON

    def _statement(self, node: ast.stmt, scope: Scope) -> Flow:
        match node:
            case ast.Expr(value=ast.Yield() | ast.YieldFrom() as yielded) if _YIELDED in scope.names:
                method = "append" if isinstance(yielded, ast.Yield) else "extend"
                self.mutate(scope.names[_YIELDED], method, [self.value(yielded.value, scope)], {})
            case ast.Expr():
                self.value(node.value, scope)
            case ast.Assign() | ast.AnnAssign() if node.value:
                result = self.value(node.value, scope)
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self.assign(target, result, scope)
            case ast.AugAssign():
                self._augment(node, scope)
            case ast.Delete():
                for target in node.targets:
                    if isinstance(target, ast.Subscript) and isinstance(
                        owner := self.value(target.value, scope), list | dict
                    ):
                        self.mutate(owner, "pop", [self.value(target.slice, scope)], {})
            case ast.FunctionDef():
                scope.names[node.name] = Closure(node, scope)
            case ast.ClassDef():
                scope.names[node.name] = self.unknown()
            case ast.Import() | ast.ImportFrom():
                self.bind_import(node, scope)
            case ast.Global() | ast.Nonlocal():
                scope.shared |= set(node.names)
            case ast.If():
                truth = self.truth(self.value(node.test, scope))
                if truth is not None:
                    return self.run(node.body if truth else node.orelse, scope)
                self._perhaps_run(scope, node.body, node.orelse)
            case ast.For():
                return self._loop(node, scope)
            case ast.While():
                self._perhaps_run(scope, node.body)
                self._leaving -= {Flow.BREAK, Flow.CONTINUE}
            case ast.Match():
                self._perhaps_run(scope, *(case.body for case in node.cases))
            case ast.With():
                for item in node.items:
                    result = self.value(item.context_expr, scope)
                    if item.optional_vars:
                        self.assign(item.optional_vars, result, scope)
                return self.run(node.body, scope)
            case ast.Try():
                return self._try(node, scope)
            case ast.Raise():
                kinds = _kinds(node.exc.func if isinstance(node.exc, ast.Call) else node.exc)
                if not self.in_doubt and self.is_caught(kinds):
                    raise Raised(kinds)
            case ast.Return():
                self._bind(_RESULT, self.value(node.value, scope), scope)
                return Flow.RETURN
            case ast.Break() | ast.Continue():
                return Flow.BREAK if isinstance(node, ast.Break) else Flow.CONTINUE
        return Flow.ON

    def _perhaps_run(self, scope: Scope, *bodies: list[ast.stmt]) -> None:
        with self.doubting():
            flows = {self.run(body, scope) for body in bodies}
        self._leaving |= flows - {Flow.ON}

    def _loop(self, node: ast.For, scope: Scope) -> Flow:
        outer, flow = self._leaving & {Flow.BREAK, Flow.CONTINUE}, Flow.ON
        for item in self.items(self.value(node.iter, scope)):
            self.assign(node.target, item, scope)
            if isinstance(item, Unknown):
                self._perhaps_run(scope, node.body)
            else:
                flow = self.run(node.body, scope)
            self._leaving -= {Flow.CONTINUE}
            if flow in (Flow.BREAK, Flow.RETURN):
                break
        else:
            flow = self.run(node.orelse, scope)
        self._leaving = (self._leaving - {Flow.BREAK}) | outer
        return flow if flow is Flow.RETURN else Flow.ON

    def _try(self, node: ast.Try, scope: Scope) -> Flow:
        caught = [_kinds(handler.type) for handler in node.handlers]
        gambles, raised = self.gambles, None
        self.catching.append(set().union(*caught))
        try:
            flow = self.run(node.body, scope)
        except Raised as error:
            flow, raised = Flow.ON, error
        finally:
            self.catching.pop()
        if raised:
            kinds = raised.kinds | {"Exception", "BaseException"}
            handler = next((one for one, names in zip(node.handlers, caught, strict=True) if names & kinds), None)
            if handler is None:
                raise raised
            flow = self.run(handler.body, scope)
        else:
            if self.gambles != gambles:
                self._perhaps_run(scope, *(handler.body for handler in node.handlers))
            flow = self.run(node.orelse, scope) if flow is Flow.ON else flow
        self.run(node.finalbody, scope)
        return flow

    def _augment(self, node: ast.AugAssign, scope: Scope) -> None:
        current, operand = self.value(node.target, scope), self.value(node.value, scope)
        if isinstance(current, list) and isinstance(node.op, ast.Add):
            self.mutate(current, "extend", [operand], {})
        else:
            self.assign(node.target, self.operate(node.op, current, operand), scope)

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            self._bind(target.id, value, scope)
        elif isinstance(target, ast.Tuple | ast.List):
            parts, count = self.items(value), len(target.elts)
            for index, element in enumerate(target.elts):
                if isinstance(element, ast.Starred) and len(parts) >= count - 1:
                    end = len(parts) - (count - 1 - index)
                    parts[index:end] = [parts[index:end]]
            for element, part in zip(
                target.elts, parts if len(parts) == count else [self.unknown(value)] * count, strict=True
            ):
                self.assign(element.value if isinstance(element, ast.Starred) else element, part, scope)
        elif isinstance(target, ast.Subscript):
            owner, key = self.value(target.value, scope), self.value(target.slice, scope)
            self.budget.weigh(key)
            if isinstance(owner, list) and (self.in_doubt or not isinstance(key, int)):
                owner.append(self.unknown(value))
            elif isinstance(owner, list | dict):
                self.attempt(owner.__setitem__, key, self.unknown(value) if self.in_doubt else value)

    def _bind(self, name: str, value: Any, scope: Scope) -> None:
        if name in scope.shared and scope.parent:
            scope = scope.parent.holder(name) or scope.parent
        old = scope.names.get(name)
        unchanged = isinstance(value, str | int) and type(old) is type(value) and old == value
        scope.names[name] = self.unknown(value) if self.in_doubt and not unchanged else value

    def enter(self, function: Closure, args: list[Any], keywords: dict[str, Any]) -> Any:
        node, signature = function.node, function.node.args
        positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        named = [parameter.arg for parameter in signature.kwonlyargs]
        defaults: list[tuple[str, ast.expr | None]] = [
            *zip(reversed(positional), reversed(signature.defaults), strict=False)
        ]
        defaults += zip(named, signature.kw_defaults, strict=True)
        names: dict[str, Any] = dict.fromkeys(positional, self.unknown())
        names |= {name: self.value(default, function.scope) for name, default in defaults}
        names |= dict(zip(positional, args, strict=False))
        names |= {name: item for name, item in keywords.items() if name in names}
        if signature.vararg:
            names[signature.vararg.arg] = tuple(args[len(positional) :])
        if signature.kwarg:
            names[signature.kwarg.arg] = {name: item for name, item in keywords.items() if name not in names}
        scope = Scope(names, function.scope)
        if isinstance(node, ast.Lambda):
            return self.value(node.body, scope)
        if _is_generator(node):
            names[_YIELDED] = []
        leaving, line, self._leaving = self._leaving, self.line, frozenset()
        try:
            self.run(node.body, scope)
        finally:
            self._leaving, self.line = leaving, line
        return names.get(_YIELDED, names.get(_RESULT))

    def run_module(self, source: str, scope: Scope) -> None:
        with suppress(Raised):
            self.run(self.parse(source).body, scope)


def _kinds(node: ast.expr | None) -> set[str]:
    if isinstance(node, ast.Tuple):
        return set().union(*map(_kinds, node.elts))
    return {"BaseException" if node is None else getattr(node, "id", None) or getattr(node, "attr", "")}


def _is_generator(function: ast.FunctionDef) -> bool:
    pending: list[ast.AST] = list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.expr):
            pending += ast.iter_child_nodes(node)
    return False
