"""Turns plain data into dataclasses with cattrs. A field's type says what a file may hold there.

- `Annotated[T, parse]` is text, or a bare number or date, that `parse` accepts. `Annotated[T, Scalar(...)]` is text.
- `Sequence[T]` is a list. `tuple[T, ...]` also takes one item for a list of one.
- A `Table` has keys with hyphens. A `Row` has underscores, and takes text for its first field alone.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass
from datetime import date, datetime, time, timezone
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, TypeVar, cast, get_args, get_origin

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from typing_extensions import dataclass_transform

from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.platform import Platform
from lockgen.model.urls import public_text

if TYPE_CHECKING:
    from cattrs import BaseConverter

T = TypeVar("T")
FieldPath = tuple[str | int, ...]
"""Keys, and positions in lists."""
_Hook = Callable[[Any, Any], Any]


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


@dataclass_transform(kw_only_default=True)
class Table:
    """Subclasses are dataclasses with `__init__` alone, since each generated method costs start-up time."""

    advice: ClassVar[Mapping[str, str]] = {}
    """The fix for each key that is often put here by mistake."""

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__
        dataclass(cls, kw_only=True, eq=False, repr=False)


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Row:
    """Subclasses are frozen dataclasses."""

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__
        dataclass(cls, kw_only=True, frozen=True)


class Scalar(NamedTuple):
    """One of TOML's `types`, by default text in quotes. `parse` refuses a value by raising or by returning None."""

    parse: Callable[[Any], object]
    wanted: str
    types: tuple[type, ...] = (str, Digits)

    def read(self, value: object, _: object) -> object:
        try:
            if type(value) in self.types and (result := self.parse(value)) is not None:
                return result
        except (ValueError, re.error):
            pass
        raise _expected(self.wanted, value)


def structure(kind: type[T], data: object, path: FieldPath = ()) -> T:
    """Raises FieldError. Tracking the path is slow, so it is done only once something has failed."""
    try:
        return _converter(detailed=False).structure(data, kind)
    except (FieldError, KeyError):
        try:
            return _converter(detailed=True).structure(data, kind)
        except Exception as error:
            raise _first_error(error, path) from None


def structure_fields(kind: type, table: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that the table gives, which need not be all."""
    known = fields_by_key(kind)
    _refuse_unknown(kind, table)
    return {key: structure(cast(Any, known[key].type), value, (key,)) for key, value in table.items()}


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


def _first_error(error: Exception, path: FieldPath) -> Exception:
    from cattrs import ClassValidationError, IterableValidationError

    if isinstance(error, FieldError):
        error.path = (*path, *error.path)
    elif isinstance(error, KeyError):
        return MissingKey(error.args[0], path[:-1])
    elif isinstance(error, ClassValidationError | IterableValidationError):
        placed, unplaced = error.group_exceptions()
        if not placed:
            return _first_error(unplaced[0], path)
        inner, note = cast(Any, placed[0])
        step = _key(error.cl, note.name) if isinstance(error, ClassValidationError) else note.index
        return _first_error(inner, (*path, step))
    return error


@cache
def _converter(*, detailed: bool) -> "BaseConverter":
    from cattrs import BaseConverter

    converter = BaseConverter(detailed_validation=detailed)
    scalars: dict[type, Scalar] = {
        str: Scalar(str, "text in quotes"),
        Version: Scalar(cache(Version), 'a version in quotes, such as "2.10"'),
        SpecifierSet: Scalar(SpecifierSet, 'a version range such as ">=2.1,<3"'),
        Platform: Scalar(Platform, f"one of {', '.join(Platform)}"),
        datetime: Scalar(_moment, "a date without quotes, such as 2025-02-27", (date, datetime)),
        bool: Scalar(bool, "true or false", (bool,)),
        int: Scalar(lambda number: number if number >= 0 else None, "a whole number", (int,)),
        float: Scalar(
            lambda number: float(number) if type(number) is Digits else number, "a number", (int, float, Digits)
        ),
    }
    for kind, scalar in scalars.items():
        converter.register_structure_hook(kind, scalar.read)
    converter.register_structure_hook_factory(is_dataclass, partial(_table_hook, converter))
    factories: dict[object, Callable[[BaseConverter, Any], _Hook]] = {
        Annotated: _text_hook,
        Literal: _choice_hook,
        Mapping: _mapping_hook,
        Sequence: _list_hook,
        tuple: _list_hook,
    }
    converter.register_structure_hook_factory(
        lambda kind: get_origin(kind) in factories, lambda kind: factories[get_origin(kind)](converter, kind)
    )
    return converter


def _table_hook(converter: "BaseConverter", kind: type) -> _Hook:
    from cattrs.gen import make_dict_structure_fn, override

    known = fields_by_key(kind)
    renamed: dict[str, Any] = {field.name: override(rename=key) for key, field in known.items()}
    convert: _Hook = make_dict_structure_fn(kind, converter, _cattrs_use_linecache=False, **renamed)
    first = next((key for key, field in known.items() if field.default is field.default_factory is MISSING), None)

    def hook(value: Any, _: Any) -> Any:
        if isinstance(value, str) and first and not issubclass(kind, Table):
            value = {first: value}
        _refuse_unknown(kind, _as_table(value))
        return convert(value, kind)

    return hook


def _mapping_hook(converter: "BaseConverter", kind: Any) -> _Hook:
    from cattrs.cols import mapping_structure_factory

    convert = mapping_structure_factory(kind, converter)
    return lambda value, _: convert(_as_table(value), kind)


def _list_hook(converter: "BaseConverter", kind: Any) -> _Hook:
    from cattrs.cols import list_structure_factory

    convert, takes_one = list_structure_factory(kind, converter), get_origin(kind) is tuple

    def hook(value: Any, _: Any) -> Any:
        if not (isinstance(value, list) or takes_one):
            items = "..." if isinstance(value, dict) else public_text(f'"{value}"')
            raise FieldError("must be a list", f"write it as [{items}]")
        return tuple(convert(value if isinstance(value, list) else [value], kind))

    return hook


def _text_hook(_: "BaseConverter", kind: Any) -> _Hook:
    parse = kind.__metadata__[0]
    return parse.read if isinstance(parse, Scalar) else lambda value, _: parsed(parse, value)


def _choice_hook(_: "BaseConverter", kind: Any) -> _Hook:
    def hook(value: Any, _: Any) -> Any:
        if value not in (choices := get_args(kind)):
            raise _expected(f"one of {', '.join(choices)}", value, did_you_mean(str(value), choices))
        return value

    return hook


def _moment(value: date) -> datetime:
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


def _as_table(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise FieldError("must be a table", "write its name in brackets on a line, with its keys below")
    return value


def _refuse_unknown(kind: type, keys: Iterable[str]) -> None:
    known = fields_by_key(kind)
    for key in keys:
        if key not in known:
            advice = kind.advice.get(key) if issubclass(kind, Table) else None
            fix = advice or did_you_mean(key, known) or f"the keys here are {', '.join(known)}"
            raise Unrecognised("unknown key", fix, (key,), key)


def _expected(wanted: str, value: object, fix: str | None = None) -> FieldError:
    shown = public_text(repr(value))[:100]
    return FieldError(f"must be {wanted}, not {shown}", fix, item=value if isinstance(value, str) else None)


@cache
def fields_by_key(kind: Any) -> dict[str, "Field[Any]"]:
    return {_key(kind, field.name): field for field in fields(kind)}


def _key(kind: Any, name: str) -> str:
    """A key that is a Python keyword is a field with a trailing underscore."""
    return name.rstrip("_").replace("_", "-") if issubclass(kind, Table) else name
