"""The rows on what logs say: error messages, and the packages that modules belong to."""

from typing import Annotated, Literal

from lockgen.catalogue.rows import Sourced
from lockgen.catalogue.schema import Name, Regex
from lockgen.model.finding import Severity
from lockgen.model.problem import Code
from lockgen.tables.schema import Scalar

FindingCode = Annotated[Code, Scalar(Code, 'a finding code such as "torch-mismatch"')]


class LogPattern(Sourced):
    name: str
    patterns: tuple[Regex, ...]
    code: FindingCode
    message: str
    fix: str | None = None
    alternative: str | None = None
    package: Name | None = None
    blames: Literal["nearest", "traceback", "torch", "extension", "build", "caller", "module", "kernel"] = "nearest"
    beside: Regex | None = None
    rules: tuple[FindingCode, ...] = ()
    severity: Severity = "error"
    on_rocm: bool = False
    """It holds only for the user of an AMD GPU, and then goes first."""
    vague: bool = False
    dependency: Name | None = None


class ModuleRow(Sourced):
    package: Name
    names: tuple[str, ...]
    needed_by: tuple[str, ...] = ()
    """Optional modules of other packages that do not import without it."""


KINDS: dict[str, tuple[type, tuple[str, ...]]] = {"log": (LogPattern, ("name",)), "module": (ModuleRow, ("package",))}
