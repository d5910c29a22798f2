"""The answer of a command."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from lockgen.model.problem import Problem, errors_in
from lockgen.model.stack import Stack

Style = Literal["pip", "spec", "plan"]
"""How fixes are put: as pip commands, as changes to requirements, or as edits of a plan."""


@dataclass(frozen=True)
class Report:
    problems: tuple[Problem, ...] = ()
    stack: Stack = field(default_factory=Stack)
    assumptions: tuple[str, ...] = ()
    undecided: bool = False
    """Something that might change the verdict could not be read or reached."""
    data: Mapping[str, Any] = field(default_factory=dict)
    """Further keys of the JSON object."""
    style: Style = "spec"

    @property
    def status(self) -> int:
        """The exit status."""
        if self.undecided:
            return 3
        return 1 if errors_in(self.problems) else 0
