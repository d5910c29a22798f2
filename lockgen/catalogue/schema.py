"""Turns a TOML table into a row, guided by the row's type annotations."""

import re
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from datetime import date, datetime, time, timezone
from functools import cache
from types import UnionType
from typing import Any, Literal, NewType, TypeVar, Union, cast, get_args, get_origin

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from lockgen.model.errors import did_you_mean
from lockgen.model.platform import Platform

Name = NewType("Name", str)
RequirementText = NewType("RequirementText", str)
Regex = NewType("Regex", str)
Sha256 = NewType("Sha256", str)
WheelName = NewType("WheelName", str)
VersionOrRange = NewType("VersionOrRange", str)

Table = Mapping[str, Any]
Row = TypeVar("Row")


class FieldError(Exception):
    def __init__(self, problem: str, fix: str | None = None, path: tuple[str, ...] = ()) -> None:
        self.problem, self.fix, self.path = problem, fix, path


def is_range(text: str) -> bool:
    return not text.lstrip()[:1].isdigit()


def _checked(check: Callable[[str], object]) -> Callable[[str], str]:
    def read(text: str) -> str:
        if check(text) is None:
            raise ValueError(text)
        return text

    return read


_FROM_TEXT: dict[Any, tuple[Callable[[str], Any], str]] = {
    str: (str, "text in quotes"),
    Name: (lambda text: canonicalize_name(text, validate=True), 'a package name such as "flash-attn"'),
    Platform: (Platform, f"one of {', '.join(Platform)}"),
    Version: (Version, 'a version in quotes, such as "2.10"'),
    SpecifierSet: (SpecifierSet, 'a version range such as ">=2.1,<3"'),
    RequirementText: (_checked(Requirement), 'a requirement such as "torch>=2.1"'),
    Regex: (_checked(re.compile), "a regular expression"),
    Sha256: (_checked(re.compile("[0-9a-f]{64}").fullmatch), "64 hexadecimal digits in lower case"),
    WheelName: (_checked(parse_wheel_filename), "the file name of a wheel"),
    VersionOrRange: (
        _checked(lambda text: SpecifierSet(text) if is_range(text) else Version(text)),
        'a version or a range in quotes, such as "2.5" or ">=2.11"',
    ),
}
_PLAIN = {bool: "true or false", int: "a whole number", float: "a number"}


def to_row(kind: type[Row], table: Table) -> Row:
    values = to_values(kind, table)
    for name in _required(cast(Any, kind)):
        if name not in values:
            raise FieldError(f"has no {name}", f"add {name} = ...")
    return kind(**values)


def to_values(kind: type, table: Table) -> dict[str, Any]:
    """The fields that the table gives, which need not be all."""
    types = _field_types(kind)
    values = {}
    for key, value in table.items():
        if key not in types:
            raise FieldError("is not a field", did_you_mean(key, types) or f"use {', '.join(types)}", (key,))
        try:
            values[key] = to_value(types[key], value)
        except FieldError as error:
            raise FieldError(error.problem, error.fix, (key, *error.path)) from None
    return values


def to_value(kind: Any, value: Any) -> Any:
    origin, args = _parts(kind)
    if origin in (Union, UnionType):
        return to_value(args[0], value)
    if origin is tuple:
        return tuple(to_value(args[0], item) for item in (value if isinstance(value, list) else [value]))
    if origin is Literal:
        if value in args:
            return value
        raise _expected(f"one of {', '.join(args)}", value, did_you_mean(str(value), args))
    if origin is Mapping:
        return {to_value(args[0], key): to_value(args[1], item) for key, item in _table(value).items()}
    if isinstance(kind, type) and is_dataclass(kind):
        # Text stands for a table of the first field alone.
        return to_row(
            kind, {_required(kind)[0]: value} if isinstance(value, str) and _required(kind) else _table(value)
        )
    if kind is datetime:
        return _moment(value)
    if kind in _PLAIN:
        if type(value) is kind or (kind is float and type(value) is int):
            return value
        raise _expected(_PLAIN[kind], value)
    read, wanted = _FROM_TEXT[kind]
    if not isinstance(value, str):
        raise _expected(wanted, value)
    try:
        return read(value)
    except (ValueError, re.error):
        raise _expected(wanted, value) from None


def _table(value: Any) -> Table:
    if not isinstance(value, dict):
        raise _expected("a table", value)
    return value


def _moment(value: Any) -> datetime:
    if not isinstance(value, date):
        raise _expected("a date without quotes, such as 2025-02-27", value)
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


def _expected(wanted: str, value: Any, fix: str | None = None) -> FieldError:
    return FieldError(f"must be {wanted}, not {value!r}", fix)


@cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(kind), get_args(kind)


@cache
def _field_types(kind: Any) -> dict[str, Any]:
    return {field.name: field.type for field in fields(kind)}


@cache
def _required(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.default is MISSING and field.default_factory is MISSING]
