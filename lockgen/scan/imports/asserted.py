"""Bounds on other packages that a package's `__init__.py` asserts, and its metadata leaves out."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from lockgen.model.versions import version_or_none
from lockgen.runtime.syntax import parse_python
from lockgen.scan.imports.dynamic import dotted
from lockgen.scan.imports.release import ReleaseCode

_VERSION = ".__version__"
_OPERATORS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class AssertedBound(NamedTuple):
    importer: str
    file: str
    line: int
    module: str
    provider: str
    versions: str


def asserted_bounds(stack: Sequence[ReleaseCode]) -> Iterator[AssertedBound]:
    """Of the top modules that have been summarised, only those are read again that look at another's version."""
    for release in stack:
        tops = (path for path in release.summaries if path.count("/") == 1 and path.endswith("/__init__.py"))
        paths = [path for path in tops if any(each.endswith(_VERSION) for each in release.summaries[path].attributes)]
        for path, source in (release.read(paths) if paths else {}).items():
            for line, module, versions in bounds_in(source):
                providers = [each.name for each in stack if each is not release and each.modules.get(module)]
                if len(providers) == 1:
                    yield AssertedBound(release.name, path, line, module, providers[0], str(versions))


def bounds_in(source: bytes) -> Iterator[tuple[int, str, SpecifierSet]]:
    """From each `assert`, and each `if` that only raises, at the top level."""
    try:
        body = parse_python(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    values: dict[str, _Operand] = {}
    modules = {each.name for node in body if isinstance(node, ast.Import) for each in node.names if not each.asname}
    for node in body:
        clauses: list[tuple[str, str]] = []
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if operand := _operand(value, values):
                values[name] = operand
            case ast.Assert(test=test):
                clauses = list(_clauses(test, values, holds=True))
            case ast.If(test=test, body=[ast.Raise()]):
                clauses = list(_clauses(test, values, holds=False))
            case _:
                stored = (each for each in ast.walk(node) if isinstance(each, ast.Name))
                for each in (each for each in stored if isinstance(each.ctx, ast.Store)):
                    values.pop(each.id, None)
        for module in sorted(modules & {module for module, _ in clauses}):
            yield node.lineno, module, SpecifierSet(",".join(text for each, text in clauses if each == module))


class _Operand(NamedTuple):
    text: str
    """A version, or a module's `__version__`."""
    parsed: bool
    """Plain strings compare letter by letter, which no range expresses."""


def _operand(node: ast.expr, values: dict[str, _Operand]) -> _Operand | None:
    match node:
        case ast.Constant(value=str(text)) if (version := version_or_none(text)) and not version.local:
            return _Operand(str(version), parsed=False)
        case ast.Name(id=name):
            return values.get(name)
        case ast.Attribute() if dotted(node).endswith(_VERSION):
            return _Operand(dotted(node), parsed=False)
        case ast.Call(func=function, args=[argument], keywords=[]) if inner := _operand(argument, values):
            name = dotted(function).lower()
            return inner._replace(parsed=True) if "version" in name or name.endswith("parse") else None
    return None


def _clauses(test: ast.expr, values: dict[str, _Operand], *, holds: bool) -> Iterator[tuple[str, str]]:
    """Each module and clause that must be true for `test` to come out as `holds`."""
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=inner):
            yield from _clauses(inner, values, holds=not holds)
        case ast.BoolOp(op=joint, values=parts) if isinstance(joint, ast.And) == holds:
            for part in parts:
                yield from _clauses(part, values, holds=holds)
        case ast.Compare(left=first, ops=operators, comparators=rest) if holds or len(operators) == 1:
            sides = [_operand(each, values) for each in (first, *rest)]
            for left, kind, right in zip(sides, operators, sides[1:], strict=False):
                if not (left and right and left.parsed and right.parsed and (sign := _OPERATORS.get(type(kind)))):
                    continue
                sign = sign if holds else _NEGATED[sign]
                for module, operator, version in ((left, sign, right), (right, _MIRRORED[sign], left)):
                    if module.text.endswith(_VERSION) and not version.text.endswith(_VERSION):
                        yield module.text.removesuffix(_VERSION), operator + version.text
