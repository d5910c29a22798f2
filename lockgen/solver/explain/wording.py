"""Phrases that the solver's notes and refusals share."""

import re

from lockgen.catalogue.catalogue import Bound
from lockgen.model.target import Target

_PIP_INSTALL = re.compile(r'(?:^|(?<=\n))(?:\w+=\S+ )*pip install (?:--[a-z-]+ )*(?=")')


def as_request(fix: str | None) -> str | None:
    """A rule words its fix for an installed environment. Whoever solves or locks changes a requirement instead."""
    return fix and _PIP_INSTALL.sub("ask for ", fix).replace(" --index-url ", ", from ").replace("\n# or\n", "\nor ")


def target_clause(target: Target) -> str:
    return f"Python {target.python} on {target.platform}" + (f" with glibc {target.glibc}" if target.glibc else "")


def bound_clause(who: str, bound: Bound) -> str:
    symptom = f" ({bound.error})" if bound.error else ""
    return f"{who} fails without {bound.dependency}{bound.requires}{symptom}"


def listed(parts: list[str], word: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else "".join(parts)
