"""The candidates that exist for a package, best first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

from lockgen.catalogue.catalogue import Catalogue
from lockgen.indexes.releases import releases_for
from lockgen.model.build import TORCH, Build
from lockgen.model.metadata import Metadata
from lockgen.model.origin import DEFAULT_INDEX, Index, pytorch_index
from lockgen.model.source import PackageSource
from lockgen.model.spec import Spec
from lockgen.solver.options import Options
from lockgen.solver.search.candidate import Candidate


@dataclass(frozen=True)
class Listing:
    catalogue: Catalogue
    source: Callable[[Index], PackageSource]
    spec: Spec
    options: Options

    def is_coupled(self, name: str) -> bool:
        """Known to be torch, to link it or to come with it, before any file is read."""
        row = self.catalogue.package(name)
        return name in (TORCH, *self.spec.build, *self.options.build) or bool(
            row and (row.links_torch or row.from_torchs_index)
        )

    def candidates(self, name: str, variant: str | None) -> list[Candidate]:
        """What needs no compiler comes first, then the newest. `variant` selects a part of the PyTorch index."""
        found = [*self._from_index(name), *self._release_wheels(name)]
        if variant:
            releases = releases_for(self.source(pytorch_index(variant)).files(name), self.spec.target, self.spec.as_of)
            matching = [Candidate(name, each.version, "wheel", each.wheel) for each in releases if each.wheel]
            replaced = {each.version.public for each in matching}
            row = self.catalogue.package(name)
            is_only_there = name == TORCH or bool(row and row.from_torchs_index and matching)
            found = matching + [each for each in found if not is_only_there and each.version.public not in replaced]
        if name in self.options.build:
            found = [each for each in found if each.route == "source"]
        return sorted(found, key=lambda each: (not each.compiles, each.version), reverse=True)

    def _from_index(self, name: str) -> Iterator[Candidate]:
        files = self.source(DEFAULT_INDEX).files(name)
        row, coupled = self.catalogue.package(name), self.is_coupled(name)
        # An extension with no recipe, such as vllm, is compiled only on request.
        buildable = name in (*self.spec.build, *self.options.build) or bool(row and row.build)
        binary = {file.version for file in files if file.is_wheel and "linux" in file.filename.rpartition("-")[2]}
        for release in releases_for(files, self.spec.target, self.spec.as_of):
            if release.wheel:
                yield Candidate(name, release.version, "wheel", release.wheel)
            if release.sdist and (buildable if coupled else not release.wheel):
                compiles = coupled or release.version in binary
                own = self.catalogue.package(name, release.version)
                for cuda in (own and own.requires_by_cuda) or (None,):
                    yield Candidate(name, release.version, "source", release.sdist, compiles=compiles, cuda=cuda)

    def _release_wheels(self, name: str) -> Iterator[Candidate]:
        wheels = self.catalogue.release_wheels(name, self.spec.target, self.spec.as_of)
        for version, builds in groupby(sorted(wheels, key=lambda each: each.version), key=lambda each: each.version):
            row = self.catalogue.package(name, version)
            metadata = Metadata(name, version, tuple(row.requires)) if row and row.requires is not None else None
            yield Candidate(name, version, "wheel", builds=tuple(builds), metadata=metadata)


def present_candidate(build: Build) -> Candidate:
    metadata = Metadata(build.name, build.version, build.requires)
    return Candidate(build.name, build.version, "present", builds=(build,), metadata=metadata)
