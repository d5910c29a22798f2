"""Builds of one release that differ by their label: each is a candidate, and none is newer than another."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from packaging.version import Version

from lockgen.catalogue.labels import Labels
from lockgen.model.accelerator import CPU
from lockgen.model.build import TORCH, Build, BuiltFor
from lockgen.model.target import Target
from lockgen.scan.binary.inspect import with_wheel_needs
from lockgen.scan.binary.needs import declares_torch
from lockgen.session import Session
from lockgen.solver.search.candidate import Candidate

_NONE = Version("0")


def best_first(candidates: Iterable[Candidate], target: Target) -> list[Candidate]:
    """What needs no compiler, then the newest release, then its build for the newest torch and CUDA."""

    def order(candidate: Candidate) -> tuple[Any, ...]:
        labels = candidate.labels or Labels()
        suits = (labels.accelerator == CPU) == target.cpu_only
        return not candidate.compiles, candidate.rank, suits, labels.torch or _NONE, labels.cuda or _NONE

    return sorted(candidates, key=order, reverse=True)


def for_gpus(candidates: list[Candidate], target: Target) -> list[Candidate]:
    """A CPU build loads beside any torch and then fails on the GPU, so it must not pass for the only one that fits."""
    for_cpu = [each for each in candidates if each.labels and each.labels.accelerator == CPU]
    has_others = any(each.labels and each.labels.gpu_runtime for each in candidates)
    return [each for each in candidates if each not in for_cpu] if has_others and not target.cpu_only else candidates


def closeness(torch: Build | None, locked: Build | None, candidate: Candidate) -> tuple[Any, ...]:
    """Among a release's builds: the one that is locked, then that for torch's own CUDA and patch release."""
    file, labels, facts = candidate.file, candidate.labels or Labels(), torch.torch if torch else None
    is_locked = bool(locked and file and (locked.origin, locked.filename) == (file.artifact.origin, file.filename))
    if not (facts and file):
        return (is_locked,)
    distance = abs(labels.cuda.minor - facts.cuda.minor) if labels.cuda and facts.cuda else 0
    return (
        is_locked,
        labels.accelerator == facts.accelerator == CPU,
        -distance,
        facts.version.base_version in unquote(file.url),
    )


def merit(build: Build, torch: Build) -> tuple[Any, ...]:
    """Among wheels that fit: the torch's own minor and CUDA, a known hash, then a label that tells the truth."""
    built_for, artifact, facts = build.built_for, build.artifact, torch.torch
    if not (built_for and artifact and facts):
        return ()
    same_minor = bool(built_for.torch and built_for.torch.release[:2] == facts.version.release[:2])
    distance = abs(built_for.cuda.minor - facts.cuda.minor) if built_for.cuda and facts.cuda else 0
    honest = f"cxx11abi{built_for.cxx11_abi}".lower() in (artifact.filename or "").lower()
    return same_minor, bool(artifact.sha256), -distance, honest, artifact.filename or ""


def with_true_labels(session: Session, candidates: list[Candidate], folder: Path) -> list[Candidate]:
    """A page for one torch may hold other packages' wheels too. Where only the path tells, one wheel decides."""
    first = next((each for each in candidates if each.labels and each.labels.torch), None)
    if not (first and first.file) or session.catalogue.package(first.name) or first.name == TORCH:
        return candidates
    if session.catalogue.spellings.in_name(first.file.filename).torch or first.is_from_site:
        return candidates
    if declares_torch(session.source(first.file.index).metadata(first.file).requires):
        return candidates
    suspect = Build(first.name, first.version, first.file.artifact, built_for=BuiltFor())
    needs = with_wheel_needs(session, suspect, folder=folder).needs
    if needs and needs.binaries and not (needs.links_torch or needs.unreadable):
        return [replace(each, labels=None) for each in candidates]
    return candidates
