"""Finds the first real error in a build's log, which is seldom the last thing printed."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from lockgen.model.problem import Code, Problem

OFFLINE_PROXY = "/lockgen-builds-do-not-download"
"""Set as every proxy of a build. It is no URL, so a download fails at once, and with this in its message."""

_COMPILER_ERROR = re.compile(
    r"\S[:)] (?:fatal |catastrophic |internal compiler )?error(?: #[\w-]+)?:|^(?:nvcc|ptxas) .*(?:fatal|error) *:"
    r"|undefined reference to|\bld: cannot |^CMake Error|^Killed$|No space left on device"
)
_PYTHON_ERROR = re.compile(r"(?:[\w.]*(?:Error|Exception)\b(?::|$)|(?:error|ERROR): )")
_MISSING_REQUIREMENT = re.compile(r"No module named '(\w+)|No matching distribution found for ([\w.-]+)")
_NO_COMPILER = re.compile(r"command '(?:gcc|g\+\+|cc|c\+\+)' failed: No such file")
_OUT_OF_MEMORY = re.compile(r"Killed|signal 9|out of memory|virtual memory exhausted|Cannot allocate memory")
_SHOWN_LINES = 4
_SHOWN_COLUMNS = 300


def build_failure(name: str, log: Path, status: int) -> Problem:
    text = log.read_text(encoding="utf-8", errors="replace")
    excerpt = first_error(text.splitlines())
    message, detail = f"the build of {name} failed; the full log is {log}", [line[:_SHOWN_COLUMNS] for line in excerpt]
    fix = _fix(name, "\n".join(excerpt), text, killed=status == 137)
    return Problem.plain(Code.BUILD_FAILED, message, package=name, fix=fix, detail=tuple(detail))


def first_error(lines: Sequence[str]) -> list[str]:
    """A compiler's error with its source lines; else the exception that began it all; else the end of the log."""
    lines = [line.rstrip() for line in lines if line.strip()]
    for number, line in enumerate(lines):
        if _COMPILER_ERROR.search(line) and not re.match(r"\S+ (?:warning|note)\b", line):
            following = lines[number + 1 : number + _SHOWN_LINES]
            return [line, *takewhile(lambda context: context.startswith(" "), following)]
    return next(([line] for line in lines if _PYTHON_ERROR.match(line)), lines[-_SHOWN_LINES:])


def _fix(name: str, excerpt: str, log: str, *, killed: bool) -> str | None:
    if killed or _OUT_OF_MEMORY.search(excerpt):
        return "memory ran out; run again with MAX_JOBS=1, and the build resumes"
    if "No space left on device" in excerpt:
        return "free some disk, or set LOCKGEN_CACHE_DIR to a larger one"
    if _NO_COMPILER.search(excerpt):
        return f"add the line [build.{name}] to env.toml for a locked compiler, and lock again"
    if missing := _MISSING_REQUIREMENT.search(excerpt):
        module = missing[1] or missing[2]
        if module == "torch":
            return f"add the line [build.{name}] to env.toml, and lock again"
        needed = "setuptools<82" if module == "pkg_resources" else module
        return f'add requires = ["{needed}"] (or the package that provides it) under [build.{name}], and lock again'
    if OFFLINE_PROXY in log:
        return (
            "it tried to download something that is not in the lock; "
            f"set its variable for building from source in env under [build.{name}]"
        )
    return None
