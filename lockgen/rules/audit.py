"""The one rule set: every command hands a stack and a target to `audit`, and the solver asks its parts."""

from collections.abc import Iterator

from lockgen.facts.catalogue import Catalogue
from lockgen.model.build import Build, Evidence
from lockgen.model.finding import Finding
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.bounds import bound_findings
from lockgen.rules.fixes import with_best_fix
from lockgen.rules.link import is_linked, link_findings
from lockgen.rules.pair import audit_pair
from lockgen.rules.single import audit_build

__all__ = ["audit", "audit_build", "audit_pair", "evidence"]

_ORDER = {"error": 0, "warning": 1, "note": 2}


def audit(stack: Stack, target: Target, catalogue: Catalogue) -> list[Finding]:
    """Errors first. Fixes are looked up here, since that is too slow for the solver's inner loop."""
    findings = [
        with_best_fix(finding, build, stack, target, catalogue)
        for build in stack.values()
        for finding in _findings_of(build, stack.torch, target, catalogue)
    ]
    findings += bound_findings(stack, catalogue)
    return sorted(findings, key=lambda finding: _ORDER[finding.severity])


def evidence(extension: Build, torch: Build) -> Evidence:
    if is_linked(extension, torch):
        return "linked"
    built_for = extension.built_for
    return "declared" if built_for and (built_for.torch or built_for.torch_range) else "unknown"


def _findings_of(build: Build, torch: Build | None, target: Target, catalogue: Catalogue) -> Iterator[Finding]:
    yield from audit_build(build, target, catalogue)
    if torch is not None and build.built_for is not None:
        yield from audit_pair(build, torch, target, catalogue)
    elif torch is not None:
        yield from link_findings(build, torch, target)
    elif build.built_for is not None:
        wanted = build.built_for.torch
        pin = f"=={wanted.major}.{wanted.minor}.*" if wanted else build.built_for.torch_range or ""
        yield Finding(
            "torch-missing",
            f"{build} links torch and cannot be imported without it, but there is no torch here.",
            severity="warning",
            package=build.name,
            fix=f'pip install "torch{pin}"',
        )
