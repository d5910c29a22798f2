"""The keys with which the user has the last word: constraints, overrides, [groups] and [allow]."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lockgen.formats import safe
from lockgen.formats.values import parse_wanted
from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.problem import Code
from lockgen.tables.schema import FieldError

Item = TypeVar("Item")

ALLOWABLE = (
    *(Code.TORCH_MISMATCH, Code.CXX11_ABI, Code.CUDA_RUNTIME, Code.DRIVER, Code.GPU_ARCH, Code.GLIBC),
    *(Code.KNOWN_CONFLICT, Code.MISSING_NAME, Code.TOOLKIT_MISMATCH, Code.NO_BINARY_FOR_TORCH, Code.UNBUILDABLE),
    *(Code.WRONG_PACKAGE, Code.MISSING_LIBRARY, Code.MISSING_BINARY, Code.UNMET_REQUIREMENT, Code.IMPORT_FAILED),
)
"""Verdicts on a package. The other errors, such as a wrong hash, leave nothing that could be installed."""


def parse_override(text: str) -> Requirement:
    wanted = parse_wanted(text)
    if not isinstance(wanted, Requirement):
        raise BadInput(f"{wanted} does not name a package", fix='write it as "name<2" or "name @ URL"')
    return wanted


def parse_constraint(text: str) -> Requirement:
    constraint = parse_override(text)
    if constraint.extras:
        raise BadInput(f"the constraint {text!r} has extras", fix="a constraint adds nothing: ask for them in requires")
    return constraint


def parse_allowed(text: str) -> str:
    code = text.strip().lower().replace("_", "-")
    if code not in ALLOWABLE:
        known = [each.value for each in ALLOWABLE]
        fix = did_you_mean(code, known) or f"these can: {', '.join(known)}"
        raise BadInput(f"{text!r} is not an error that can be allowed", fix=fix)
    return code


def by_name(key: str, table: Mapping[str, Sequence[Item]]) -> dict[str, tuple[Item, ...]]:
    """With normalised names, as packages and groups have. Raises FieldError."""
    found: dict[str, tuple[Item, ...]] = {}
    for written, items in table.items():
        name = canonicalize_name(written)
        if not safe.NAME.fits(name):
            raise FieldError("not a name", "use letters, digits, - and _", (key, written))
        if name in found:
            raise FieldError(f"a second list for {name}", "merge the two", (key, written))
        found[name] = tuple(items)
    return found


def names_of(texts: Iterable[str]) -> set[str]:
    """The packages that a lock's constraints or overrides are about."""
    return {canonicalize_name(parse_override(text).name) for text in texts}
