"""What the import check finds."""

from collections.abc import Mapping
from dataclasses import dataclass

from lockgen.model.imports import Placeholder
from lockgen.scan.imports.lookup import Answer


@dataclass(frozen=True)
class Need:
    importer: str
    file: str
    line: int
    module: str
    name: str | None
    """None where the module itself is what is needed, or is what is missing."""
    provider: str | None
    """A distribution, PYTHON, or None when nothing in the stack has the top-level module."""
    required: bool
    """False for a preference: only a requested package's lazy export, optional feature or command leads here."""
    met: Answer

    @property
    def dotted(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module


@dataclass(frozen=True)
class ImportReport:
    needs: tuple[Need, ...]
    """Those along suspect edges, and those on the standard library or on nothing that may be unmet."""
    placeholders: Mapping[str, Placeholder]
    """By distribution."""
    unread: tuple[str, ...]
    """Distributions whose files could not be had."""
    optional: tuple[Need, ...] = ()
    """Absent modules that only lazy exports need. Most are left out on purpose."""

    @property
    def unmet(self) -> list[Need]:
        return [need for need in self.needs if need.met is Answer.NO]
