"""The one place that reads what uv prints when it fails."""

import re

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.model.completion import Proof, UvConflict
from lockgen.model.errors import LockgenError, Undecided, Unreachable
from lockgen.model.problem import Code, Problem
from lockgen.model.urls import redact

_NAME = r"([\w.-]+)(?:\[\S*\])?"
_UNSATISFIABLE = ", we can conclude that your requirements are unsatisfiable"
_LAST_STEP = re.compile(rf" And because you require (?:(?!depends on|And because).)*{_UNSATISFIABLE}\.$")
_LONGEST_PROOF = 700
TELL_WEIGHED = {"RUST_LOG": "uv_resolver::resolver=debug"}
"""The variables with which uv prints what `weighed_packages` reads."""


class UvFailed(Undecided):
    """For no reason that lockgen knows, unless it is one of the subclasses."""

    def __init__(self, stderr: str) -> None:
        lines = [line.rstrip() for line in stderr[max(stderr.find("error:"), 0) :].splitlines()]
        first, *rest = [line for line in lines if line] or ["it printed nothing"]
        self.detail = tuple(rest[:20])
        super().__init__(Problem.plain(Code.UV_FAILED, f"uv: {first.removeprefix('error: ')}", detail=self.detail))


class DiskFull(UvFailed):
    pass


class RateLimited(UvFailed):
    def __init__(self, stderr: str, url: str) -> None:
        super().__init__(stderr)
        self.url = url


class BuildFailed(UvFailed):
    def __init__(self, stderr: str, name: str, version: Version) -> None:
        super().__init__(stderr)
        self.name, self.version = name, version


class BadWheel(UvFailed):
    """It could not be downloaded, or is not the file that was asked for."""

    def __init__(self, stderr: str, name: str) -> None:
        super().__init__(stderr)
        self.name = name


def undated_files(stderr: str) -> list[str]:
    """Those that uv passed over, whether or not it then failed."""
    return re.findall(r"([\w.+!-]+)`? is missing an upload date", stderr)


def weighed_packages(stderr: str) -> list[str]:
    """Every package that a release it tried asks for, whether or not that release is in its answer."""
    return re.findall(r"(?m)^DEBUG Adding (?:direct|transitive) dependency.*?: ([\w.-]+)", stderr)


def error_from(stderr: str) -> LockgenError:
    stderr = redact(re.sub(r"(?m)^(DEBUG|INFO|WARN) .*\n", "", stderr))
    if heading := re.search(r"No solution found.*\n?", stderr):
        proof, *hints = (" ".join(part.split()) for part in stderr[heading.end() :].split("hint:"))
        # uv words an index that it may not read, or cannot reach offline, as a missing package.
        barred = [hint for hint in hints if re.search(r"^An index URL|\b(401|403)\b|network was disabled", hint)]
        return Unreachable(barred[0]) if barred else UvConflict(_proof(proof.removeprefix("cause:").strip()))
    if re.search(r"No space left|[Qq]uota exceeded|File too large", stderr):
        return DiskFull(stderr)
    if limited := re.search(r"429 Too Many Requests\) for url \((\S+)\)", stderr):
        return RateLimited(stderr, limited[1])
    if built := re.search(r"Failed to (?:download and )?build `([\w.-]+)==([^`\s]+)`", stderr):
        return BuildFailed(stderr, canonicalize_name(built[1]), Version(built[2]))
    if wheel := re.search(r"Failed to (?:download|read|extract)[^`\n]*`([\w.-]+)", stderr):
        return BadWheel(stderr, canonicalize_name(wheel[1]))
    return UvFailed(stderr)


def _proof(text: str) -> Proof:
    unknown = re.search(rf"{_NAME} was not found in the package registry", text)
    others = re.findall(rf"only {_NAME}[<>=]\S* is available|there are no versions of ([\w.-]+)", text)
    pinned = re.findall(rf"there is no version of {_NAME}==(\d[\w.+!]*\w|\d)", text)
    yanked = re.findall(r"([\w.-]+==\S+) was yanked", text)
    short, half = _LAST_STEP.sub("", text).replace(_UNSATISFIABLE, ""), _LONGEST_PROOF // 2
    return Proof(
        explanation=short if len(short) <= _LONGEST_PROOF else f"{short[:half]} [...] {short[-half:]}",
        names=sorted({word.rstrip(".") for word in re.findall(r"[\w.-]+", text)}),
        unknown=unknown[1] if unknown else None,
        missing={one or other: "" for one, other in others} | dict(pinned),
        without_wheels=dict(re.findall(r"([\w.-]+)(?:==(\S+)|[<>]\S+)? has no wheels with a matching", text)),
        yanked_pins=[pin for pin in yanked if re.search(rf"(on|and) {re.escape(pin)}(?! was)", text)],
        absent=re.findall(r"there are no versions of ([\w.-]*\w)", text),
        is_about_python="Python" in text,
    )
