"""Summarise a module from its source."""

import ast
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from enum import Enum, auto
from importlib.util import decode_source

from lockgen.runtime.syntax import parse_python
from lockgen.scan.imports import stdlib
from lockgen.scan.imports.dynamic import Dynamic, dotted, pattern, strings
from lockgen.scan.imports.patches import patched_names
from lockgen.scan.imports.skim import MODULE_GETATTR, TRICKS, skim
from lockgen.scan.imports.summary import Summary, opaque

_AFFIX = re.compile(r"""\bname\.(?:ends|starts)with\(["'](\w{3,})["']\)""")
_LISTS_FOLDER = re.compile(r"scandir|listdir|iter_modules|iterdir|glob\(")
_FILE_SUFFIX = re.compile(r"""(?:endswith\(["']|\*)(\w*)\.py["']""")
_INDEX_ENTRY = re.compile(r"^ {3,4}(\w+)(?: +--? .*)? *$", re.MULTILINE)
_SHORTEST_INDEX = 20
_GLOBAL = re.compile(r"global (\w+(?: *, *\w+)*)")
_TOP_LEVEL_TRICKS = (*TRICKS, "vars()", "locals()", "exec(", "_convert_(")
_LONG_STRING = re.compile(r"""(['"]{3}).*?\1""", re.DOTALL)
_PLAIN_IMPORT = re.compile(r"^(?:(from [\w.]+ import \([^)]*\)|(?:from|import) (?:.*\\\n)*.*)|.*)$", re.MULTILINE)
"""Each import whole, and an empty line for any other, so that line numbers stay."""
_FEATURE_TEST = re.compile(r"(?<!not)_(?:available|compatible|supported)$")


class _Runs(Enum):
    ALWAYS = auto()
    MAYBE = auto()
    NEVER = auto()


def summarise(source: bytes, module: str, path: str) -> Summary:
    try:
        text = decode_source(source)
        try:
            tree = parse_python(code := skim(text))
        except SyntaxError:
            try:
                tree = parse_python(code := text)
            except SyntaxError:
                return _imports_only(text, module, path)
        return _Module(module, path).read(tree, code, text)
    except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError):
        return opaque(module)


def _imports_only(text: str, module: str, path: str) -> Summary:
    """For syntax that is newer than the Python which runs lockgen: its unindented imports are needs all the same."""
    code = "\n".join(_PLAIN_IMPORT.findall(_LONG_STRING.sub(lambda found: "\n" * found[0].count("\n"), text)))
    return replace(opaque(module), imports=_Module(module, path).read(parse_python(code), code, code).imports)


class _Module:
    def __init__(self, module: str, path: str) -> None:
        self._module = module
        self._is_stub = path.endswith(".pyi")
        self._package = module if path.rpartition("/")[2].startswith("__init__.") else module.rpartition(".")[0]
        self._summary = Summary()
        self._bindings: Counter[str] = Counter()
        self._aliases: dict[str, str] = {}
        self._twins: dict[str, tuple[str, str]] = {}
        self._twin_stars: list[str] = []
        self._imported: dict[str, str] = {}
        self._chains: dict[str, int] = {}
        self._annotations: dict[str, int] = {}
        self._deleted: set[str] = set()
        self._literal_alls = 0
        self._stores: list[str] = []
        self._shadowed: set[str] = set()
        self._annotations_run = True
        self._imports_siblings = False

    def read(self, tree: ast.Module, code: str, text: str) -> Summary:
        summary = self._summary
        self._block(tree.body, _Runs.NEVER if self._is_stub else _Runs.ALWAYS)
        is_lazy = self._is_stub
        if MODULE_GETATTR.search(code) or any(trick in code for trick in _TOP_LEVEL_TRICKS):
            dynamic = Dynamic(tree, self._module, summary)
            dynamic.read(has_twins=bool(self._twins or self._twin_stars))
            is_lazy |= dynamic.is_lazy
        if "def __getattr__(self" in code:
            summary.affixes = sorted(set(_AFFIX.findall(text)))
        summary.possible += [name.strip() for names in _GLOBAL.findall(text) for name in names.split(",")]
        if is_lazy:
            summary.lazy |= self._twins
            summary.lazy_stars = self._twin_stars
        summary.names = [name for name in self._bindings if name not in self._deleted]
        summary.possible = sorted(set(summary.possible) - summary.lazy.keys())
        summary.exported_is_whole = 0 < self._literal_alls == text.count("__all__")
        summary.origins = {name: origin for name, origin in self._aliases.items() if name.endswith("Module")}
        summary.patches = sorted({*summary.patches, *patched_names(text, self._stores, self._imported)})
        summary.attributes = self._foreign(self._chains)
        summary.annotations = self._foreign({c: n for c, n in self._annotations.items() if c not in self._chains})
        if self._imports_siblings and _LISTS_FOLDER.search(code) and (suffix := _FILE_SUFFIX.search(code)):
            summary.folder = suffix[1]
        elif self._imports_siblings and "iter_modules" in code:
            summary.folder = ""
        if summary.stars and len(index := _INDEX_ENTRY.findall(text)) >= _SHORTEST_INDEX:
            summary.documented = index
        return summary

    def _foreign(self, chains: dict[str, int]) -> dict[str, int]:
        found: dict[str, int] = {}
        for chain, line in chains.items():
            name = self._resolve(chain)
            if name and name.partition(".")[0] != self._module.partition(".")[0] and not stdlib.always_has(name):
                found.setdefault(name, line)
        return found

    def _resolve(self, chain: str) -> str | None:
        head, _, rest = chain.partition(".")
        return f"{self._aliases[head]}.{rest}" if head in self._aliases and self._bindings[head] <= 1 else None

    def _block(self, body: Iterable[ast.stmt], runs: _Runs, in_class: bool = False) -> None:
        maybe = _Runs.MAYBE if runs is _Runs.ALWAYS else runs
        for node in body:
            match node:
                case ast.Import() | ast.ImportFrom():
                    self._import(node, runs)
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    self._bind(node.name, runs, in_class)
                    if runs is _Runs.ALWAYS:
                        self._signature(node)
                case ast.ClassDef():
                    self._bind(node.name, runs, in_class)
                    if runs is _Runs.ALWAYS:
                        self._evaluate([*node.decorator_list, *node.bases, *node.keywords], runs, in_class)
                        outer = set(self._shadowed)
                        self._block(node.body, runs, in_class=True)
                        self._shadowed = outer
                case ast.If() if dotted(getattr(node.test, "values", [node.test])[0]).endswith("TYPE_CHECKING"):
                    self._block(node.body, _Runs.NEVER, in_class)
                    self._block(node.orelse, runs if dotted(node.test) else maybe, in_class)
                    # `TYPE_CHECKING or SLOW_IMPORT` may run after all.
                    self._summary.possible += [] if dotted(node.test) else list(self._twins)
                case ast.If() | ast.While():
                    self._evaluate([node.test], runs, in_class)
                    self._block(node.body + node.orelse, maybe, in_class)
                    if runs is _Runs.ALWAYS and not node.orelse:
                        self._note_guarded(node.test, node.body)
                case ast.For():
                    self._evaluate([node.target, node.iter], runs, in_class)
                    self._block(node.body + node.orelse, maybe, in_class)
                    self._imports_siblings |= runs is _Runs.ALWAYS and any(map(self._imports_sibling, node.body))
                case ast.With():
                    self._evaluate(node.items, runs, in_class)
                    self._block(node.body, maybe, in_class)
                case ast.Try():
                    fatal = all(len(h.body) == 1 and isinstance(h.body[0], ast.Raise) for h in node.handlers)
                    self._block(node.body + node.orelse, runs if fatal else maybe, in_class)
                    self._block([line for handler in node.handlers for line in handler.body], maybe, in_class)
                    self._block(node.finalbody, runs, in_class)
                case ast.Delete() if runs is _Runs.ALWAYS and not in_class:
                    self._deleted |= {target.id for target in node.targets if isinstance(target, ast.Name)}
                case ast.Match():
                    self._block([line for case in node.cases for line in case.body], maybe, in_class)
                case ast.Raise() if runs is _Runs.ALWAYS:
                    self._summary.raises = self._summary.raises or (node.lineno, ast.unparse(node)[:300])
                case ast.AnnAssign():
                    self._evaluate([node.target, node.value], runs, in_class)
                    self._annotate([node.annotation], runs)
                    self._note_all(node.target, node.value)
                case ast.Assign(targets=[target, *_]) | ast.AugAssign(target=target):
                    self._evaluate([node.value, *getattr(node, "targets", [target])], runs, in_class)
                    self._note_all(target, node.value)
                case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id="__all__") as target), args=[value])):
                    self._note_all(target, value)
                case _:
                    self._evaluate([node], maybe if isinstance(node, ast.Assert) else runs, in_class)

    def _bind(self, name: str, runs: _Runs, in_class: bool) -> None:
        if in_class:
            self._shadowed.add(name)
        elif runs is not _Runs.NEVER or self._is_stub:
            self._bindings[name] += 1
            self._deleted.discard(name)
        else:
            self._summary.possible.append(name)

    def _note_all(self, target: ast.expr, value: ast.expr | None) -> None:
        if value and dotted(target) == "__all__":
            self._summary.exported += strings(value)
            parts = value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
            self._literal_alls += all(isinstance(part, ast.Constant) for part in parts)

    def _signature(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        arguments = node.args
        self._evaluate([*node.decorator_list, *arguments.defaults, *arguments.kw_defaults], _Runs.ALWAYS, in_class=True)
        named = arguments.posonlyargs + arguments.args + arguments.kwonlyargs
        self._annotate([*(argument.annotation for argument in named), node.returns], _Runs.ALWAYS)

    def _annotate(self, annotations: list[ast.expr | None], runs: _Runs) -> None:
        if self._annotations_run:
            chains, self._chains = self._chains, self._annotations
            self._evaluate(annotations, runs, in_class=True)
            self._chains = chains

    def _note_guarded(self, test: ast.expr, body: list[ast.stmt]) -> None:
        if isinstance(test, ast.Call) and not (test.args or test.keywords) and _FEATURE_TEST.search(dotted(test.func)):
            sources = (self._absolute(n.module or "", n.level) for n in body if isinstance(n, ast.ImportFrom))
            self._summary.guarded += [source for source in sources if source.startswith(f"{self._package}.")]

    def _import(self, node: ast.Import | ast.ImportFrom, runs: _Runs) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                self._need(node.lineno, alias.name, [], runs)
                self._alias(alias.asname or top, alias.name if alias.asname else top, runs)
            return
        module = self._absolute(node.module or "", node.level)
        names = [alias.name for alias in node.names if alias.name != "*"]
        self._annotations_run &= not (module == "__future__" and "annotations" in names)
        self._need(node.lineno, module, names, runs)
        for alias in node.names:
            if alias.name == "*":
                (self._twin_stars if runs is _Runs.NEVER else self._summary.stars).append(module)
            elif runs is _Runs.NEVER:
                self._twins[alias.asname or alias.name] = (module, alias.name)
            elif module != self._module or alias.asname not in (None, alias.name):
                self._alias(alias.asname or alias.name, f"{module}.{alias.name}", runs)
            else:
                self._summary.possible.append(alias.name)

    def _absolute(self, module: str, level: int) -> str:
        if not level:
            return module
        parts = self._package.split(".")
        return ".".join(filter(None, [*parts[: max(0, len(parts) - level + 1)], module]))

    def _alias(self, name: str, origin: str, runs: _Runs) -> None:
        self._imported[name] = origin
        if self._aliases.get(name) != origin or name in self._deleted:
            self._bind(name, runs, in_class=False)
        if runs is _Runs.ALWAYS:
            self._aliases[name] = origin

    def _need(self, line: int, module: str, names: list[str], runs: _Runs) -> None:
        usual = stdlib.always_has(module) and all(stdlib.always_has(f"{module}.{name}") for name in names)
        if runs is _Runs.ALWAYS and module and not usual and not self._summary.raises:
            self._summary.imports.append((line, module, names))

    def _evaluate(self, nodes: Iterable[ast.AST | None], runs: _Runs, in_class: bool) -> None:
        for node in nodes:
            match node:
                case None | ast.Constant() | ast.Lambda():
                    pass
                case ast.Name():
                    if isinstance(node.ctx, ast.Store):
                        self._bind(node.id, runs, in_class)
                case ast.Attribute() if chain := dotted(node):
                    if not isinstance(node.ctx, ast.Load):
                        self._stores.append(chain)
                    elif runs is _Runs.ALWAYS and chain.partition(".")[0] not in self._shadowed:
                        self._chains.setdefault(chain, node.lineno)
                case ast.IfExp(test=first) | ast.BoolOp(values=[first, *_]):
                    self._evaluate([first], runs, in_class)
                case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                    self._evaluate([node.generators[0].iter], runs, in_class)
                    if isinstance(node, ast.ListComp) and runs is _Runs.ALWAYS:
                        self._imports_siblings |= self._imports_sibling(node.elt)
                case ast.Subscript():
                    self._evaluate((node.value, node.slice), runs, in_class)
                case ast.Tuple() | ast.List():
                    self._evaluate(node.elts, runs, in_class)
                case ast.Call(func=ast.Name(id="setattr"), args=[owner, name, _]):
                    self._stores.append(f"{dotted(owner)}.{pattern(name, self._module)}")
                case _:
                    if (module := self._imported_by(node)) and "*" not in module:
                        self._need(getattr(node, "lineno", 0), module, [], runs)
                    self._evaluate(ast.iter_child_nodes(node), runs, in_class)

    def _imported_by(self, node: ast.AST) -> str | None:
        """A glob for the module that a call imports."""
        if not (isinstance(node, ast.Call) and node.args):
            return None
        if dotted(node.func) not in ("__import__", "import_module", "importlib.import_module") or len(node.args) > 4:
            return None
        name = pattern(node.args[0], self._module)
        if not name.startswith("."):
            return None if any(keyword.arg == "level" for keyword in node.keywords) else name
        anchors = [pattern(anchor, self._module) for anchor in (*node.args[1:], *(k.value for k in node.keywords))]
        return self._package + name if anchors == [self._package] and not name.startswith("..") else None

    def _imports_sibling(self, node: ast.AST) -> bool:
        call = node.value if isinstance(node, ast.Expr | ast.Assign) else node
        return self._imported_by(call) == f"{self._package}.*"
