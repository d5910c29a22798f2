"""Phrases that the solver's notes and refusals share."""

from lockgen.facts.catalogue import Bound
from lockgen.model.target import Target


def target_clause(target: Target) -> str:
    return f"Python {target.python} on {target.platform}" + (f" with glibc {target.glibc}" if target.glibc else "")


def bound_clause(who: str, bound: Bound) -> str:
    symptom = f" ({bound.error})" if bound.error else ""
    return f"{who} fails without {bound.dependency}{bound.requires}{symptom}"


def listed(parts: list[str], word: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else "".join(parts)
