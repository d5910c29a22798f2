"""The answer of a command."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lockgen.model.finding import Finding, errors_in
from lockgen.model.stack import Stack


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...] = ()
    stack: Stack = field(default_factory=Stack)
    assumptions: tuple[str, ...] = ()
    undecided: bool = False
    """Something that might change the verdict could not be read or reached."""
    data: Mapping[str, Any] = field(default_factory=dict)
    """Further keys of the JSON object."""

    @property
    def status(self) -> int:
        """The exit status."""
        if self.undecided:
            return 3
        return 1 if errors_in(self.findings) else 0
