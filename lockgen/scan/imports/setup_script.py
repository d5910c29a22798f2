"""What a source's setup.py imports and its build environment lacks."""

import ast
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from lockgen.artifacts import fetch_artifact
from lockgen.model.build import Build
from lockgen.model.imports import PYTHON, NeededName
from lockgen.model.origin import Git, Local, subdirectory_of
from lockgen.model.stack import Stack
from lockgen.runtime.syntax import parse_python
from lockgen.scan.imports.files import Files, SdistFiles, UnreadableFiles
from lockgen.scan.imports.history import History
from lockgen.scan.imports.lookup import Answer
from lockgen.scan.imports.sources import LARGEST_SDIST, files_of
from lockgen.scan.imports.stack import ImportCheck
from lockgen.scan.imports.walk import build_needs

SETUP = "setup.py"
_TAKEN_FOR_GRANTED = frozenset({"pip", "pkg_resources"})
"""Every build had these before builds were isolated, so a setup.py uses them anywhere."""
_SOURCE = "the source"
"""No distribution has this name, so a project may be built with a release of itself."""


def source_files(check: ImportCheck, source: Build) -> Files | None:
    """As its setup.py sees them."""
    artifact, origin = source.artifact, source.origin
    if isinstance(origin, Local) and (file := Path(check.folder, origin.path)).is_file():
        return SdistFiles(file.read_bytes, as_source=True)
    if isinstance(origin, Local | Git):
        return files_of(check.session, source, check.folder)
    if artifact is None or subdirectory_of(artifact.origin) or (artifact.size or 0) > LARGEST_SDIST:
        return None
    return SdistFiles(
        lambda: fetch_artifact(check.session, source.name, artifact).read_bytes(), artifact.sha256, as_source=True
    )


def unmet_by(check: ImportCheck, files: Files, environment: Stack, unread: Collection[str] = ()) -> list[NeededName]:
    """Each with the releases that would meet it. The packages in `unread` are there too, and are taken to fit."""
    with check.history() as (reader, history):
        source = reader.release(_SOURCE, files, list(environment))
        others = [reader.release(name, files_of(check.session, b, check.folder)) for name, b in environment.items()]
        others += [reader.release(name, None) for name in unread]
        report = build_needs(source, others, (3, check.target.python.minor))
        needs = (NeededName(n.module, n.name, n.file, n.line, n.provider) for n in report.unmet if n.required)
        return [_with_releases(check, history, environment, need) for need in needs]


def wished_for(check: ImportCheck, files: Files, environment: Stack) -> list[NeededName]:
    """What `unmet_by` passes over, since it stands in a function or under `try`, and a build is safer with."""
    store, key = check.session.store("imports"), f"taken for granted {files.key}"
    if not files.key or (modules := store.get(key)) is None:
        modules = sorted(_TAKEN_FOR_GRANTED.intersection(_imported(files)))
        if files.key and script_of(files):
            store.put(key, modules)
    needs = [NeededName(module, use="lazy") for module in modules]
    with check.history() as (_, history):
        return [_with_releases(check, history, environment, need) for need in needs]


def requirements_for(needs: Collection[NeededName]) -> list[Requirement]:
    """For those that a package meets."""
    texts = {f"{need.provider}{need.provided_by}" for need in needs if need.has_range}
    return [Requirement(text) for text in sorted(texts)]


def script_of(files: Files) -> bytes:
    try:
        return files.read([SETUP]).get(SETUP, b"") if SETUP in files.paths() else b""
    except UnreadableFiles:
        return b""


def _with_releases(check: ImportCheck, history: History, environment: Stack, need: NeededName) -> NeededName:
    if need.provider in (None, PYTHON) and not need.name:
        need = replace(need, provider=check.session.catalogue.provider_of(need.module) or need.provider)
    if need.provider == PYTHON:
        return history.with_pythons(need)
    if need.provider is None:
        return need
    present = environment.get(need.provider)
    for version in [present.version] if present else [file.version for file in history.releases(need.provider)[-1:]]:
        if history.answer(need.provider, version, need) is not Answer.NO:
            return replace(need, provided_by=SpecifierSet())
        return history.with_providers(need, version, None)
    return need


def _imported(files: Files) -> Iterator[str]:
    try:
        tree = parse_python(script_of(files))
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
