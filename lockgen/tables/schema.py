"""Turns plain data into dataclasses. A field's type says what a file may hold there.

- `Annotated[T, parse]` is text, or a bare number or date, that `parse` accepts. `Annotated[T, Scalar(...)]` is text.
- `Sequence[T]` is a list. `tuple[T, ...]` also takes one item for a list of one.
- A `Table` has keys with hyphens. A `Row` has underscores, and takes text for its first field alone.

cattrs can do this too, but setting it up takes more code than this does, and slows every command.
"""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, fields
from datetime import date, datetime, time, timezone
from functools import cache, partial
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.platform import Platform
from lockgen.model.urls import public_text

if sys.version_info >= (3, 11):
    from typing import dataclass_transform
else:
    from typing_extensions import dataclass_transform

T = TypeVar("T")
FieldPath = tuple[str | int, ...]
"""Keys, and positions in lists."""
_Reader = Callable[[Any], Any]


class FieldError(Exception):
    def __init__(self, problem: str, fix: str | None = None, path: FieldPath = (), item: str | None = None) -> None:
        self.problem, self.fix, self.path, self.item = problem, fix, path, item

    def __str__(self) -> str:
        keys = [key if key.isprintable() else repr(key) for key in self.path if isinstance(key, str)]
        return public_text(f"{'.'.join(keys)}: {self.problem}" if keys else self.problem)


class Unrecognised(FieldError):
    """A key or a format that this release does not know. Its fix holds for any file."""


class MissingKey(FieldError):
    def __init__(self, key: str, path: FieldPath = ()) -> None:
        super().__init__(f"the key {key} is missing", f"add {key} = ...", path)


class Digits(str):
    """A decimal number as it was typed."""


@dataclass_transform(kw_only_default=True, frozen_default=True, eq_default=False)
class Row:
    """Subclasses are dataclasses with `__init__` alone, since each generated method costs start-up time."""

    advice: ClassVar[Mapping[str, str]] = {}
    """The fix for each key that is often put here by mistake."""

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__
        dataclass(cls, kw_only=True, eq=False, repr=False)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"


class Table(Row):
    """Its keys have hyphens."""


class Scalar(NamedTuple):
    """One of TOML's `types`, by default text in quotes. `parse` refuses a value by raising or by returning None."""

    parse: Callable[[Any], object]
    wanted: str
    types: tuple[type, ...] = (str, Digits)

    def read(self, value: object) -> object:
        try:
            if type(value) in self.types and (result := self.parse(value)) is not None:
                return result
        except (ValueError, re.error):
            pass
        is_quoted = type(value) is str and str not in self.types and re.fullmatch(r"true|false|\d[\d.-]*", value)
        raise _expected(self.wanted, value, "remove the quotes" if is_quoted else None)


def structure(kind: type[T], data: object, path: FieldPath = ()) -> T:
    """Raises FieldError."""
    result: T = _at(path, _reader(kind), data)
    return result


def structure_fields(kind: Any, table: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that the table gives, which need not be all."""
    known = fields_by_key(kind)
    for key in table:
        if key not in known:
            fix = kind.advice.get(key) or did_you_mean(key, known) or f"the keys here are {', '.join(known)}"
            raise Unrecognised("unknown key", fix, (key,), key)
    readers = _field_readers(kind)
    return {key: _at((key,), readers[key], value) for key, value in table.items()}


def parsed(parse: Callable[[str], T], value: object, path: FieldPath = ()) -> T:
    if isinstance(value, bool) or not isinstance(value, str | int | date):
        raise FieldError("must be text in quotes", path=path)
    text = value.isoformat() if isinstance(value, date) else str(value)
    try:
        return parse(text)
    except BadInput as error:
        raise FieldError(error.findings[0].message, error.findings[0].fix, path, text) from None
    except ValueError as error:
        raise FieldError(public_text(str(error))[:200], None, path, text) from None


def _at(path: FieldPath, read: _Reader, value: object) -> Any:
    try:
        return read(value)
    except FieldError as error:
        error.path = (*path, *error.path)
        raise


def _reader(kind: Any) -> _Reader:
    origin, args = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return _reader(args[0])  # The other is None, which a file says by leaving the key out.
    if origin is Annotated:
        return args[1].read if isinstance(args[1], Scalar) else partial(parsed, args[1])
    if origin is Literal:
        return partial(_choice, args)
    if origin is Mapping:
        return partial(_mapping, *map(_reader, args))
    if origin in (Sequence, tuple):
        return partial(_list, _reader(args[0]), takes_one=origin is tuple)
    if kind is Any:
        return lambda value: value
    return _SCALARS[kind].read if kind in _SCALARS else partial(_row, kind)


@cache
def _field_readers(kind: Any) -> dict[str, _Reader]:
    return {key: _reader(field.type) for key, field in fields_by_key(kind).items()}


@cache
def _required(kind: Any) -> list[str]:
    return [key for key, field in fields_by_key(kind).items() if field.default is field.default_factory is MISSING]


def _row(kind: Any, value: object) -> Any:
    known, required = fields_by_key(kind), _required(kind)
    if isinstance(value, str) and required and not issubclass(kind, Table):
        value = {required[0]: value}
    given = structure_fields(kind, _as_table(value))
    for key in required:
        if key not in given:
            raise MissingKey(key)
    return kind(**{known[key].name: item for key, item in given.items()})


def _mapping(read_key: _Reader, read: _Reader, value: object) -> dict[Any, Any]:
    return {_at((key,), read_key, key): _at((key,), read, item) for key, item in _as_table(value).items()}


def _list(read: _Reader, value: object, *, takes_one: bool) -> tuple[Any, ...]:
    if not (isinstance(value, list) or takes_one):
        items = "..." if isinstance(value, dict) else public_text(f'"{value}"')
        raise FieldError("must be a list", f"write it as [{items}]")
    return tuple(_at((at,), read, item) for at, item in enumerate(value if isinstance(value, list) else [value]))


def _choice(choices: tuple[str, ...], value: object) -> object:
    if value not in choices:
        raise _expected(f"one of {', '.join(choices)}", value, did_you_mean(str(value), choices))
    return value


def _moment(value: date) -> datetime:
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


_SCALARS: dict[type, Scalar] = {
    str: Scalar(str, "text in quotes"),
    Version: Scalar(cache(Version), 'a version in quotes, such as "2.10"'),
    SpecifierSet: Scalar(SpecifierSet, 'a version range such as ">=2.1,<3"'),
    Platform: Scalar(Platform, f"one of {', '.join(Platform)}"),
    datetime: Scalar(_moment, "a date without quotes, such as 2025-02-27", (date, datetime)),
    bool: Scalar(bool, "true or false", (bool,)),
    int: Scalar(lambda number: number if number >= 0 else None, "a whole number", (int,)),
    float: Scalar(lambda number: number if type(number) is int else float(number), "a number", (int, float, Digits)),
}


def _as_table(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise FieldError("must be a table", "write its name in brackets on a line, with its keys below")
    return value


def _expected(wanted: str, value: object, fix: str | None = None) -> FieldError:
    shown = public_text(repr(value))[:100]
    return FieldError(f"must be {wanted}, not {shown}", fix, item=value if isinstance(value, str) else None)


@cache
def fields_by_key(kind: Any) -> dict[str, "Field[Any]"]:
    """A key that is a Python keyword is a field with a trailing underscore."""
    separator = "-" if issubclass(kind, Table) else "_"
    return {field.name.rstrip("_").replace("_", separator): field for field in fields(kind)}
