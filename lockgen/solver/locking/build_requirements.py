"""What a source needs in order to be built, read without running it and locked by hash."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen import __version__
from lockgen.artifacts import fetch_artifact
from lockgen.backends.git import checkout_artifact
from lockgen.indexes.metadata import unpack_descriptions
from lockgen.model.build import TORCH, Artifact, Build
from lockgen.model.completion import UvConflict, UvPackage, UvRequest
from lockgen.model.errors import BadInput, Refusal, Undecided
from lockgen.model.imports import NeededName
from lockgen.model.origin import FROM_DEFAULT_INDEX, Git, Local, is_editable, subdirectory_of
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack
from lockgen.projects.build_system import read_build_system
from lockgen.projects.project import read_project
from lockgen.projects.setup_script.script import read_script
from lockgen.runtime.files import sha256_of
from lockgen.session import Session
from lockgen.solver.locking.old_sources import day_of_its_tools

# Backends ask for these only once they run, which is too late for a lock.
_ASKED_FOR_LATER = {
    "scikit-build-core": ("cmake", "ninja"),
    "meson-python": ("ninja", "patchelf"),
}
_ASKED_FOR_BY_EDITABLES = {"hatchling": ("editables",), "pdm-backend": ("editables",)}
_MOST_ROUNDS = 3
_SETUPTOOLS_THAT_MAKES_WHEELS = Version("70.1")


@dataclass(frozen=True)
class BuildNeeds:
    requires: tuple[str, ...]
    imports_torch: bool
    is_catalogued: bool = False
    """The source was not read, and need not be."""


def read_needs(session: Session, spec: Spec, build: Build, source: Artifact) -> BuildNeeds:
    """From the catalogue where it has them, which spares downloading the source."""
    row = session.catalogue.package(build.name, build.version)
    if row and row.build and row.build.requires and source.origin == FROM_DEFAULT_INDEX:
        return BuildNeeds(row.build.requires, row.build.imports_torch, is_catalogued=True)
    system = _own_needs(session, spec, build.name, source)
    requires = [*system.requires, *(row.build.requires if row and row.build else ())]
    if is_editable(source.origin):
        requires += [more for name in _names(requires) for more in _ASKED_FOR_BY_EDITABLES.get(name, ())]
    # One that compiles at run time looks for torch only to probe the machine, and builds without it.
    imports_torch = system.imports_torch and not (row and row.compiles_at_run_time)
    return BuildNeeds(tuple(requires), imports_torch or TORCH in _names(requires))


def lock_for_setup(
    session: Session, spec: Spec, stack: Stack, source: Build, texts: list[str], kept: Sequence[Build], uses_torch: bool
) -> tuple[Build, ...]:
    """`lock_requirements`, and with them what setup.py imports without declaring it."""
    from lockgen.scan.imports.setup_script import requirements_for, source_files, unmet_by, wished_for
    from lockgen.scan.imports.stack import ImportCheck

    def lock(needs: Sequence[NeededName] = ()) -> tuple[Build, ...]:
        # Only the stack's own torch will do, and `uses_torch` has settled whether the build gets it.
        texts.extend(str(each) for each in requirements_for(needs) if each.name not in linked)
        return lock_requirements(session, spec, stack, source, texts, kept, uses_torch)

    texts, linked = list(texts), [TORCH, *(each.name for each in stack.extensions)]
    check, locked = ImportCheck(session, spec.target, spec.as_of, spec.folder), lock()
    if "setuptools" not in _names(texts) or (files := source_files(check, source)) is None:
        return locked
    # What is added may lack a name, or have needs of its own.
    for _ in range(_MOST_ROUNDS):
        before, locked = locked, lock(unmet_by(check, files, Stack(locked), linked if uses_torch else ()))
        if locked == before:
            break
    with suppress(Refusal):
        return lock(wished_for(check, files, Stack(locked)))
    return locked


def lock_requirements(
    session: Session, spec: Spec, stack: Stack, build: Build, texts: list[str], kept: Sequence[Build], uses_torch: bool
) -> tuple[Build, ...]:
    """Wheels for all that `texts` come to. With `uses_torch`, torch and what links it are the environment's own."""
    texts = [*texts, *(more for name in _names(texts) for more in _ASKED_FOR_LATER.get(name, ()))]
    supplied = [TORCH, *(each.name for each in stack.extensions)] if uses_torch else []
    wanted = [each for each in map(_parsed, sorted(set(texts))) if canonicalize_name(each.name) not in supplied]
    for each in wanted:
        if each.url:
            message = f"its build requirement {each.name} comes from a URL, which lockgen cannot lock"
            raise Refusal(Problem.plain(Code.NO_SOLUTION, message))
    bounded = [build, *([stack.torch] if uses_torch and stack.torch else [])]
    bounds = [bound for each in bounded for bound in session.catalogue.bounds_of(each.name, each.version)]
    bounds = [bound for bound in bounds if bound.severity == "error" or bound.prefer]
    # The stack's numpy, say, is the one that the result will run with.
    preferences = {each.name: each.version for each in (*kept, *stack.values()) if not each.version.local}
    request = UvRequest(
        wanted,
        spec.target,
        spec.as_of,
        constraints=[Requirement(f"{one.dependency}{one.requires}") for one in bounds],
        excludes=supplied,
        preferences=preferences,
        only_binary=[":all:"],
    )

    def complete(asked: UvRequest) -> Mapping[str, UvPackage]:
        return session.once(f"build requirements {asked}", lambda: session.completer.complete(asked)).packages

    try:
        packages = complete(request)
        # A lock that has its tools keeps them.
        if not kept and (day := day_of_its_tools(session, spec, stack, build, [*packages, *supplied])):
            with suppress(UvConflict):
                packages = complete(replace(request, as_of=day))
    except UvConflict as conflict:
        message = f"its build requirements cannot be met by wheels: {conflict.proof.explanation}"
        fix = f"use a release of {build.name}, or a Python, for which it has a wheel"
        raise Refusal(Problem.plain(Code.NO_SOLUTION, message, fix=fix)) from None
    setuptools = packages.get("setuptools")
    if setuptools and setuptools.version < _SETUPTOOLS_THAT_MAKES_WHEELS and "wheel" not in _names(texts):
        return lock_requirements(session, spec, stack, build, [*texts, "wheel"], kept, uses_torch)
    return tuple(
        Build(name, package.version, with_hash(session, name, package.file.artifact))
        for name, package in sorted(packages.items())
        if package.file
    )


def with_hash(session: Session, name: str, artifact: Artifact) -> Artifact:
    """Some indexes list no hashes."""
    return artifact if artifact.sha256 else replace(artifact, sha256=sha256_of(fetch_artifact(session, name, artifact)))


def _own_needs(session: Session, spec: Spec, name: str, source: Artifact) -> BuildNeeds:
    """Remembered by hash, since a large setup.py is slow to read."""
    store, key = session.store("build-needs-2"), f"{__version__} {source} {spec.target.python} {spec.target.platform}"
    if source.sha256 and (kept := store.get(key)):
        return BuildNeeds(tuple(kept[0]), kept[1])
    folder = _described_in(session, spec, name, source)
    needs = _declared_needs(folder, spec)
    if source.sha256:
        store.put(key, [needs.requires, needs.imports_torch])
    return needs


def _declared_needs(folder: Path, spec: Spec) -> BuildNeeds:
    try:
        project = read_project(folder, spec.target)
    except Undecided:
        # What it needs to run cannot be read, but what it needs to build can.
        has_script = (folder / "setup.py").is_file()
        imports_torch = has_script and read_script(folder, spec.target, presume=True).imports_torch
        return BuildNeeds(tuple(read_build_system(folder)["requires"]), imports_torch)
    return BuildNeeds(project.build_requires, project.imports_torch)


def _described_in(session: Session, spec: Spec, name: str, source: Artifact) -> Path:
    if isinstance(source.origin, Git):
        return checkout_artifact(session, source)
    if not isinstance(source.origin, Local):
        unpacked = unpack_descriptions(session, fetch_artifact(session, name, source))
        return unpacked / (subdirectory_of(source.origin) or "")
    path = spec.folder / source.origin.path
    if path.is_dir():
        return path
    link = session.scratch / sha256_of(path) / path.name
    if not link.exists():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(path.absolute())
    return unpack_descriptions(session, link)


def _parsed(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        raise BadInput(f"the build requirement {text!r} is not a valid requirement") from error


def _names(texts: Sequence[str]) -> list[str]:
    return [canonicalize_name(_parsed(text).name) for text in texts]
