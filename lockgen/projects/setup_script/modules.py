"""Imports and calls: a name leads to a substitute, to the project's own code, or to Unknown."""

import ast
import io
import sys
from abc import abstractmethod
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

from lockgen.model.build import TORCH
from lockgen.projects.setup_script.expressions import Expressions
from lockgen.projects.setup_script.library import Library
from lockgen.projects.setup_script.values import Budget, Closure, Imported, Primitive, Scope, Unsupported
from lockgen.runtime.syntax import parse_python

_BUILD_TOOLS = {"setuptools", "distutils", "pkg_resources", "wheel"}
_MAX_NAME_PARTS = 12


class Modules(Expressions):
    def __init__(self, library: Library, budget: Budget) -> None:
        super().__init__(library, budget)
        self.setup_calls: list[dict[str, Any]] = []
        self.needs_torch = self.tries_torch = False
        self.depth = 0
        """How far inside the project's other modules this is. Lines are those of setup.py."""
        self.gambles = 0
        """How many imports so far may fail."""
        self._modules: dict[str, Scope | None] = {}
        self._sources: dict[str, PurePosixPath | None] = {}

    @abstractmethod
    def enter(self, function: Closure, args: list[Any], keywords: dict[str, Any]) -> Any: ...

    @abstractmethod
    def run_module(self, source: str, scope: Scope) -> None: ...

    def parse(self, source: str) -> ast.Module:
        self.budget.spend(20 * len(source))
        return _parsed(source)

    def bind_import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                top = alias.name.partition(".")[0]
                name, dotted = (alias.asname, alias.name) if alias.asname else (top, top)
            else:
                holder = scope.holder("__package__")
                package = str(holder.names["__package__"] if holder else "").split(".")
                start = package[: len(package) - node.level + 1] if node.level else []
                name, dotted = alias.asname or alias.name, ".".join(filter(None, [*start, node.module, alias.name]))
                top = dotted.partition(".")[0]
            self.tries_torch |= top == TORCH
            if top == TORCH and not self.depth and not self.is_caught({"ImportError", "ModuleNotFoundError"}):
                self.needs_torch = True
            if top not in sys.stdlib_module_names | _BUILD_TOOLS and self._source_of(top) is None:
                self.gambles += 1
            if name == "*" and (module := self._module(dotted.removesuffix(".*"))):
                scope.names |= {key: item for key, item in module.names.items() if not key.startswith("_")}
            elif not (self.in_doubt and name in scope.names):
                scope.names[name] = Imported(dotted)

    def imported(self, name: str) -> Any:
        parts = name.split(".")
        if len(parts) > _MAX_NAME_PARTS:
            return self.unknown()
        found = self.library.get(name, Imported(name))
        if not isinstance(found, Imported) or len(parts) == 1 or parts[0] in sys.stdlib_module_names | _BUILD_TOOLS:
            return found
        module = self._module(".".join(parts[:-1]))
        inner = module.names.get(parts[-1], found) if module else found
        return self.imported(inner.name) if isinstance(inner, Imported) and inner != found else inner

    def _source_of(self, module: str) -> PurePosixPath | None:
        if module not in self._sources:
            self._sources[module] = self._find_source(module)
        return self._sources[module]

    def _find_source(self, module: str) -> PurePosixPath | None:
        path = module.replace(".", "/")
        exists = self.library.get("os.path.isfile", None).run
        for file in (f"{path}.py", f"{path}/__init__.py", f"src/{path}.py", f"src/{path}/__init__.py"):
            with suppress(Unsupported, OSError):
                if exists(file):
                    return self.library.root / file
        return None

    def _module(self, name: str) -> Scope | None:
        if name not in self._modules:
            self._modules[name] = None
            if file := self._source_of(name):
                package = name if file.name == "__init__.py" else name.rpartition(".")[0]
                self._modules[name] = scope = Scope({"__name__": name, "__package__": package, "__file__": str(file)})
                doubt, self.in_doubt = self.in_doubt, False
                self._run_other(self.attempt(self.library.read, file), scope)
                self.in_doubt = doubt
        return self._modules[name]

    def _run_other(self, source: object, scope: Scope) -> None:
        gambles = self.gambles
        self.depth += 1
        try:
            with suppress(SyntaxError, ValueError):
                self.run_module(source if isinstance(source, str) else "", scope)
        finally:
            self.depth, self.gambles = self.depth - 1, gambles

    def call(self, function: Any, args: list[Any], keywords: dict[str, Any], scope: Scope) -> Any:
        if isinstance(function, Closure):
            return self.enter(function, args, keywords)
        if isinstance(function, Primitive):
            args = [self.items(arg) if isinstance(arg, io.StringIO | set) else arg for arg in args]
            if not function.takes_unknowns:
                return self.plainly(function.run, *args, **keywords)
            self.budget.weigh([args, keywords])
            return self.attempt(function.run, *args, **keywords)
        name = function.name if isinstance(function, Imported) else ""
        if name.rpartition(".")[2] == "setup" and not self.depth:
            self.setup_calls.append(keywords)
        elif name in ("map", "filter") and len(args) == 2:
            return self._map(name, args[0], self.items(args[1]), scope)
        elif name == "compile" and args:
            return args[0]
        elif name == "exec" and args:
            into = next((arg for arg in reversed(args[1:]) if isinstance(arg, dict)), None)
            self._run_other(args[0], scope if into is None else Scope(into))
        elif name in ("globals", "locals"):
            return scope.names
        return self.unknown(function)

    def _map(self, name: str, function: Any, items: list[Any], scope: Scope) -> list[Any]:
        results = items if function is None else [self.call(function, [item], {}, scope) for item in items]
        if name == "map":
            return results
        truths = zip(items, map(self.truth, results), strict=True)
        return [item if truth else self.perhaps(item) for item, truth in truths if truth is not False]


# A source is read twice: for what it needs to run, and to build.
_parsed = lru_cache(maxsize=128)(parse_python)
