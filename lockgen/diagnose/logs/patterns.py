"""The messages that tell their own cause, and other data for reading logs: see signs.toml."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import tomli

from lockgen.model.finding import Severity
from lockgen.model.problem import Code


@dataclass(frozen=True)
class LogPattern:
    patterns: list[str]
    code: Code
    message: str
    fix: str | None = None
    package: str | None = None
    severity: Severity = "error"
    vague: bool = False
    dependency: str | None = None


@dataclass(frozen=True)
class Signs:
    signs: list[LogPattern]
    modules: dict[str, str]
    systems: dict[str, str]
    common_errors: dict[str, str]


@cache
def load_signs() -> Signs:
    data = tomli.loads(Path(__file__).with_name("signs.toml").read_text(encoding="utf-8"))
    return Signs(
        [LogPattern(**row | {"code": Code(row["code"])}) for row in data["sign"]],
        data["modules"],
        data["systems"],
        data["common_errors"],
    )


def phrase(pattern: str) -> re.Pattern[str]:
    """A space stands for any short run of blanks, since messages get wrapped."""
    return re.compile(pattern.replace(" ", r"\s{1,8}"))
