"""Names and modules that a module makes at run time: `__getattr__`, `globals()`, `sys.modules` and `sys.path`."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from lockgen.scan.imports.summary import Summary

_PURE_CALLS = {"dict", "frozenset", "list", "set", "sorted", "tuple", "len", "str", "zip", "enumerate"}
_GIVES_VALUE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.For, ast.comprehension, ast.Call)
_READS = {"get", "keys", "items", "values", "copy", "pop", "index", "count", "remove"}


def dotted(node: ast.AST) -> str:
    """`a.b.c` for such an expression, and otherwise nothing."""
    if isinstance(node, ast.Attribute):
        return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def strings(node: ast.AST) -> list[str]:
    return [part.value for part in ast.walk(node) if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def pattern(node: ast.AST, module: str) -> str:
    """A glob for the values of a string expression."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Name(id="__name__" | "__package__"):
            return module
        case ast.FormattedValue(value=value):
            return pattern(value, module)
        case ast.JoinedStr(values=values):
            return "".join(pattern(value, module) for value in values)
        case ast.BinOp(op=ast.Add()):
            return pattern(node.left, module) + pattern(node.right, module)
        case (
            ast.BinOp(left=ast.Constant(value=str(text)))
            | ast.Call(func=ast.Attribute(value=ast.Constant(value=str(text)), attr="format"))
        ):
            return re.sub(r"%s|\{\w*\}", "*", text)
    return "*"


def _parents(tree: ast.Module) -> dict[ast.AST, ast.AST]:
    """Several times as fast as `ast.walk`."""
    parents: dict[ast.AST, ast.AST] = {}
    nodes: list[ast.AST] = [tree]
    for node in nodes:
        for field in node._fields:
            value = getattr(node, field)
            for child in value if type(value) is list else (value,) if field != "ctx" else ():
                if isinstance(child, ast.AST):
                    parents[child] = node
                    nodes.append(child)
    return parents


class Dynamic:
    def __init__(self, tree: ast.Module, module: str, summary: Summary) -> None:
        self._tree, self._module, self._summary = tree, module, summary
        self.is_lazy = False
        self._values: dict[str, list[ast.AST]] = defaultdict(list)
        self._parents = _parents(tree)
        self._has_finder = False

    def read(self, has_twins: bool) -> None:
        """`has_twins`: the module repeats its lazy names as imports under TYPE_CHECKING."""
        for node in self._parents:
            if isinstance(node, _GIVES_VALUE):
                self._note_value(node)
        for node, parent in self._parents.items():
            match node:
                case ast.Constant():
                    pass
                case ast.FunctionDef(name="__getattr__") if not self._scope(node):
                    self.is_lazy = True
                    self._served(node.body, node.args.args[0].arg if node.args.args else "")
                case ast.Name(id="__getattr__", ctx=ast.Store()) | ast.alias(name="__getattr__") if not self._scope(
                    node
                ):
                    self._attached(has_twins)
                case ast.Call(func=ast.Name(id="globals"), args=[]):
                    self._namespace(node, parent)
                case ast.Call(func=ast.Name(id="vars" | "locals"), args=[]) if not self._scope(node):
                    self._namespace(node, parent)
                case ast.Call(func=ast.Name(id="exec") | ast.Attribute(attr="_convert_")) if not self._scope(node):
                    self._summary.writes_globals = True
                case ast.Attribute(attr="modules") if dotted(node).endswith("sys.modules"):
                    self._sys_modules(parent, has_twins)
                case ast.Attribute(attr="path") if dotted(node).endswith("sys.path"):
                    self._summary.extends_path = True
                case ast.Attribute(attr="addsitedir"):
                    self._summary.extends_path = True
                case ast.Attribute(attr="meta_path"):
                    self._summary.extends_path = self._has_finder = True
                case ast.Name(id="__path__") if isinstance(node.ctx, ast.Store) or isinstance(parent, ast.Attribute):
                    self._summary.patches.append(f"{self._module}.*")
        if self._has_finder:
            self._finder()

    def _finder(self) -> None:
        """An import hook may serve any submodule. One beside a table of lazy names serves those that it spells."""
        if not self._summary.lazy_class:
            self._summary.patches.append(f"{self._module}.*")
            return
        self._registers("*")
        endings = (re.search(r"[)*](\w{3,})\$?$", text) for text in strings(self._tree))
        self._summary.patches += [f"{self._module}.*{ending[1]}" for ending in endings if ending]

    def _scope(self, node: ast.AST) -> str:
        """The outermost function or class around a node."""
        name = ""
        while node in self._parents:
            node = self._parents[node]
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                name = node.name
        return name

    def _note_value(self, node: ast.AST) -> None:
        targets: list[ast.expr]
        values: list[ast.AST]
        match node:
            case ast.Assign():
                targets, values = node.targets, [node.value]
            case ast.AugAssign(target=target, value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                targets, values = [target], [value]
            case ast.For() | ast.comprehension():
                targets, values = [node.target], [node.iter]
            case ast.Call(func=ast.Attribute(value=owner, attr="update" | "append" | "extend" | "add" | "setdefault")):
                targets, values = [owner], [*node.args, *node.keywords]
            case _:
                return
        for place in targets:
            if isinstance(place, ast.Subscript):
                self._values[dotted(place.value)] += [place.slice, *values]
            for name in place.elts if isinstance(place, ast.Tuple) else [place]:
                self._values[dotted(name)] += values

    def _reach(self, node: ast.AST) -> Iterator[ast.AST]:
        """The parts of an expression, and of all that was put into the variables it names."""
        pending, seen = [node], set()
        while pending:
            part = pending.pop()
            yield part
            if isinstance(part, ast.Name) and part.id not in seen:
                seen.add(part.id)
                pending += self._values.get(part.id, [])
            pending += ast.iter_child_nodes(part)

    def _words(self, node: ast.AST) -> list[str]:
        found = (
            part.value if isinstance(part, ast.Constant) else getattr(part, "arg", None) for part in self._reach(node)
        )
        return [word for text in found if isinstance(text, str) for word in text.split() if word.isidentifier()]

    def _allow(self, table: ast.AST) -> bool:
        """Count a table's words as possible names. False if the table has more than can be seen here."""
        words = self._words(table)
        self._summary.possible += words
        names = {part.id for part in self._reach(table) if isinstance(part, ast.Name)}
        return (
            bool(words)
            and names <= self._values.keys() | _PURE_CALLS
            and not isinstance(table, ast.JoinedStr | ast.BinOp)
        )

    def _served(self, body: Iterable[ast.stmt], name: str) -> None:
        """Find the names for which a module's `__getattr__` returns."""
        for statement in body:
            returns = any(isinstance(part, ast.Return) for part in ast.walk(statement))
            match statement:
                case ast.If(
                    test=ast.Compare(left=ast.Name(id=left), ops=[ast.Eq() | ast.In()], comparators=[table])
                ) if left == name:
                    if any(isinstance(part, ast.Return) for line in statement.body for part in ast.walk(line)):
                        self._summary.any_name |= not self._allow(table)
                    elif isinstance(statement.body[-1], ast.Raise):
                        self._summary.refused += self._words(table)
                    self._served(statement.orelse, name)
                case ast.Try(body=[ast.Assign(value=ast.Subscript(value=table, slice=ast.Name(id=key)))]) if (
                    key == name
                ):
                    self._summary.any_name |= not self._allow(table)
                    self._served([line for handler in statement.handlers for line in handler.body], name)
                case _:
                    self._summary.any_name |= returns

    def _attached(self, has_twins: bool) -> None:
        """`__getattr__ = attach(__name__, ...)`, as lazy_loader and its copies have it."""
        self.is_lazy = True
        call = next(iter(self._values["__getattr__"]), None)
        if isinstance(call, ast.Call) and [dotted(arg) for arg in call.args] == ["__name__", "__file__"]:
            self._summary.lazy_stub = True
        elif not (isinstance(call, ast.Call) and self._structure(call, has_twins)):
            self._summary.any_name = True

    def _structure(self, call: ast.Call, has_twins: bool) -> bool:
        """Read `{"submodule": ["name"]}` tables in a call's arguments. False if there is none."""
        self._summary.possible += self._words(call)
        found = False
        for table in self._reach(call):
            for key, names in zip(table.keys, table.values, strict=True) if isinstance(table, ast.Dict) else ():
                if isinstance(key, ast.Constant) and isinstance(key.value, str) and isinstance(names, ast.List):
                    found = True
                    if not has_twins:
                        source = f"{self._module}.{key.value.lstrip('.')}"
                        self._summary.lazy |= {name: (source, name) for name in strings(names)}
        return found

    def _namespace(self, node: ast.AST, parent: ast.AST) -> None:
        match parent:
            case ast.Subscript(ctx=ast.Store()) if self._scope(node) != "__getattr__":
                self._summary.writes_globals |= not self._allow(parent.slice)
            case ast.Subscript() | ast.Compare() | ast.comprehension() | ast.For() | ast.Starred() | ast.BinOp():
                pass
            case ast.Attribute(attr=method) if method in _READS:
                pass
            case ast.Call(func=ast.Name(id=function)) if function in _PURE_CALLS | {"__import__", "eval"}:
                pass
            case _:
                self._summary.writes_globals |= self._scope(node) not in ("__getattr__", "__dir__")

    def _sys_modules(self, use: ast.AST, has_twins: bool) -> None:
        around = self._parents.get(use)
        match use, around:
            case ast.Subscript(slice=ast.Name(id="__name__"), ctx=ast.Store()), ast.Assign(value=ast.Call() as call):
                self.is_lazy = True
                self._summary.lazy_class = dotted(call.func)
                self._summary.possible += self._words(self._tree)
                self._summary.any_name |= not (self._structure(call, has_twins) or has_twins)
            case ast.Subscript(slice=ast.Name(id="__name__"), ctx=ast.Store()), _:
                self._summary.any_name = True
                self._summary.patches.append(f"{self._module}.*")
            case ast.Subscript(slice=ast.Name(id="__name__")), ast.Call(
                func=ast.Name(id="setattr"), args=[_, name, _]
            ) if self._summary.lazy_class:
                self._allow(name)
            case ast.Subscript(slice=ast.Name(id="__name__")), _:
                self._summary.any_name |= self._scope(use) != "__getattr__"
            case (ast.Subscript(slice=key, ctx=ast.Store()), _) | (
                ast.Attribute(attr="setdefault" | "update"),
                ast.Call(args=[key, *_]),
            ):
                self._registers(pattern(key, self._module))

    def _registers(self, glob: str) -> None:
        if glob.strip("*."):
            self._summary.patches.append(glob)
            return
        # The name is computed: take each that the module spells out, whole or in part.
        texts = {
            pattern(node, self._module) for node in self._parents if isinstance(node, ast.Constant | ast.JoinedStr)
        }
        for text in sorted(texts):
            if re.fullmatch(r"[\w.*]+", text) and (last := text.rpartition(".")[2]).strip("*_"):
                self._summary.patches += [text] if "*" in text else [text, f"{self._module}.{last}"]
