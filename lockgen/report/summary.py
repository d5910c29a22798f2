"""A build in plain values, as the JSON output and the Python API give it."""

from collections.abc import Mapping
from typing import Any

from lockgen.model.accelerator import Rocm
from lockgen.model.build import Build
from lockgen.model.linking import evidence
from lockgen.model.lock import Lock
from lockgen.model.stack import Stack


def summary_of(build: Build, stack: Stack) -> dict[str, Any]:
    entry: dict[str, Any] = {"version": str(build.version), "filename": build.filename}
    if build.artifact:
        entry |= {"source": build.artifact.origin.kind, "sha256": build.artifact.sha256}
    if facts := build.torch or build.built_for:
        entry |= {"cuda": facts.cuda and str(facts.cuda), "cxx11_abi": facts.cxx11_abi}
        if isinstance(facts.accelerator, Rocm):
            entry["rocm"] = str(facts.accelerator.version or "unknown")
    if build.built_for:
        torch = build.built_for.torch or build.built_for.torch_range
        entry |= {"built_for": torch and str(torch), "compiled": build.compiled, "evidence": evidence_in(build, stack)}
    return entry


def evidence_in(build: Build, stack: Stack) -> str | None:
    """None for a package that does not link torch."""
    if build.built_for is None:
        return None
    return evidence(build, stack.torch) if stack.torch else "unknown"


def targets_as_json(lock: Lock, more: Mapping[str, Mapping[str, object]] | None = None) -> dict[str, object]:
    """`more` has further keys for each target."""
    return {
        name: {
            "platform": resolution.target.platform.value,
            "packages": {package: summary_of(build, resolution.stack) for package, build in resolution.stack.items()},
            **(more[name] if more else {}),
        }
        for name, resolution in lock.resolutions.items()
    }
