"""A spec in the making, with what was changed on the way from the plan."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.model.finding import Severity
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import Spec, Wanted
from lockgen.model.stack import Stack
from lockgen.model.versions import version_or_none
from lockgen.plans.replay.environment import RequestedPackage
from lockgen.plans.words import Place

_MOST_NAMED = 8


@dataclass(frozen=True)
class SpecEntry:
    wanted: Wanted
    notes: tuple[str, ...] = ()
    relaxed: Requirement | None = None
    """What to ask for instead if the plan's pins contradict each other."""
    unreachable: RequestedPackage | None = None
    role: Literal["requires", "constraints", "overrides", "inner"] = "requires"
    """Its list in the spec. An inner one is in none: a local project declares it."""
    place: Place | None = None
    from_conda: bool = False
    dumped: bool = False

    @property
    def named(self) -> Requirement | None:
        """Its requirement, if an index is to meet it."""
        return self.wanted if isinstance(self.wanted, Requirement) and not self.wanted.url else None

    @property
    def name(self) -> str | None:
        return self.wanted.name if isinstance(self.wanted, Requirement) else None

    @property
    def pin(self) -> Version | None:
        clauses = self.named.specifier if self.named else ()
        return next((version_or_none(each.version) for each in clauses if each.operator in ("==", "===")), None)

    def asking(self, versions: str, why: str) -> "SpecEntry":
        """For other versions, from an index."""
        assert isinstance(self.wanted, Requirement)
        wanted = Requirement(f"{self.wanted.name}[{','.join(sorted(self.wanted.extras))}]{versions}")
        if wanted == self.wanted:
            return self
        role = "overrides" if self.role == "inner" else self.role
        notes = (*self.notes, f"Was {self.wanted}, {why}.")
        return replace(self, wanted=wanted, notes=notes, relaxed=None, unreachable=None, role=role)


@dataclass(frozen=True)
class SpecDraft:
    spec: Spec
    """Without the lists that `entries` fill."""
    entries: tuple[SpecEntry, ...]
    left_out: tuple[str, ...] = ()
    notes: tuple[Problem, ...] = ()
    date_is_free: bool = False
    """It is the repository's, and not one that the user gave."""
    python_is_free: bool = False
    preferred: Stack = field(default_factory=Stack)
    """Versions of the plan's own day, which stay wherever they can once the date has moved."""

    def of(self, name: str) -> list[SpecEntry]:
        return [entry for entry in self.entries if entry.name == name]

    def versions(self, name: str) -> SpecifierSet:
        """What the entries allow together, whatever the build."""
        return SpecifierSet(",".join(without_label(each.named.specifier) for each in self.of(name) if each.named))

    def may_be_elsewhere(self, name: str) -> bool:
        """Another index may have it, so what the default one lacks says nothing."""
        return any(name in each.packages or not each.packages for each in self.spec.indexes)

    def with_entries(self, entries: Iterable[SpecEntry]) -> "SpecDraft":
        return replace(self, entries=tuple(entries))

    def noting(
        self, message: str, package: str | None = None, severity: Severity = "note", code: Code = Code.RELAXED
    ) -> "SpecDraft":
        return replace(self, notes=(*self.notes, Problem.plain(code, message, severity, package)))

    def asking(self, name: str, versions: str, why: str, severity: Severity = "note") -> "SpecDraft":
        """`why` goes on from the old requirement: "which has no wheel"."""
        old = self.of(name)
        new = {id(entry): entry.asking(versions, why) for entry in old}
        if not (changed := [entry for entry in old if new[id(entry)] is not entry]):
            return self
        draft = self.with_entries(new.get(id(entry), entry) for entry in self.entries)
        message = f"The spec asks for {new[id(changed[0])].wanted} in place of {changed[0].wanted}, {why}."
        return draft.noting(message, name, severity)

    def dropping(self, gone: Iterable[SpecEntry], what: str, severity: Severity = "note") -> "SpecDraft":
        gone = list(gone)
        kept = self.with_entries(entry for entry in self.entries if entry not in gone)
        return kept.leaving_out([str(entry.wanted) for entry in gone], what, severity)

    def leaving_out(self, names: list[str], what: str, severity: Severity = "note") -> "SpecDraft":
        if not names:
            return self
        draft = replace(self, left_out=(*self.left_out, f"{what}: {', '.join(names)}"))
        return draft.noting(f"The spec leaves out {what}: {some_of(names)}.", severity=severity)

    def on_python(self, python: Version, why: str) -> "SpecDraft":
        draft = replace(self, spec=replace(self.spec, target=replace(self.spec.target, python=python)))
        return draft.noting(f"The spec asks for Python {python} in place of {self.spec.target.python}, {why}.")


def without_label(versions: SpecifierSet) -> str:
    return re.sub(r"\+[\w.]+", "", str(versions))


def some_of(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
