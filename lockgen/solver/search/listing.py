"""The candidates that exist for a package, best first."""

from collections.abc import Iterator
from itertools import groupby

from lockgen.indexes.releases import releases_for
from lockgen.model.build import TORCH, Build
from lockgen.model.metadata import Metadata
from lockgen.model.origin import pytorch_index
from lockgen.model.spec import Spec
from lockgen.session import Session
from lockgen.solver.options import Options
from lockgen.solver.search.candidate import Candidate


def is_coupled(session: Session, spec: Spec, options: Options, name: str) -> bool:
    """Known to be torch or to link it, before any file is read."""
    row = session.catalogue.package(name)
    return name == TORCH or name in spec.build or name in options.build or bool(row and row.links_torch)


def list_candidates(session: Session, spec: Spec, options: Options, name: str, variant: str | None) -> list[Candidate]:
    """What needs no compiler comes first, then the newest. `variant` selects a part of the PyTorch index."""
    found = [*_from_index(session, spec, options, name), *_release_wheels(session, spec, name)]
    if variant:
        releases = releases_for(session.source(pytorch_index(variant)).files(name), spec.target, spec.as_of)
        matching = [Candidate(name, each.version, "wheel", each.wheel) for each in releases if each.wheel]
        replaced = {each.version.public for each in matching}
        found = matching + [each for each in found if name != TORCH and each.version.public not in replaced]
    if name in options.build:
        found = [each for each in found if each.route == "source"]
    return sorted(found, key=lambda each: (not each.compiles, each.version), reverse=True)


def present_candidate(build: Build) -> Candidate:
    metadata = Metadata(build.name, build.version, build.requires)
    return Candidate(build.name, build.version, "present", builds=(build,), metadata=metadata)


def _from_index(session: Session, spec: Spec, options: Options, name: str) -> Iterator[Candidate]:
    files = session.source().files(name)
    row = session.catalogue.package(name)
    coupled = is_coupled(session, spec, options, name)
    # An extension with no recipe, such as vllm, is compiled only on request.
    buildable = name in spec.build or name in options.build or bool(row and row.build)
    with_binaries = {file.version for file in files if file.is_wheel and "linux" in file.filename.rpartition("-")[2]}
    for release in releases_for(files, spec.target, spec.as_of):
        if release.wheel:
            yield Candidate(name, release.version, "wheel", release.wheel)
        if release.sdist and (buildable if coupled else not release.wheel):
            compiles = coupled or release.version in with_binaries
            yield Candidate(name, release.version, "source", release.sdist, compiles=compiles)


def _release_wheels(session: Session, spec: Spec, name: str) -> Iterator[Candidate]:
    wheels = sorted(session.catalogue.release_wheels(name, spec.target, spec.as_of), key=lambda build: build.version)
    for version, builds in groupby(wheels, key=lambda build: build.version):
        row = session.catalogue.package(name, version)
        metadata = Metadata(name, version, tuple(row.requires)) if row and row.requires is not None else None
        yield Candidate(name, version, "wheel", builds=tuple(builds), metadata=metadata)
