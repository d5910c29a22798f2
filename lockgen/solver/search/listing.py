"""The candidates that exist for a package, best first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.images import Image
from lockgen.catalogue.labels import Labels, label_in
from lockgen.indexes.releases import releases_for
from lockgen.model.build import TORCH, Build
from lockgen.model.causes.solver import NeedsOtherPython
from lockgen.model.errors import Refusal
from lockgen.model.markers import wheel_rank
from lockgen.model.metadata import Metadata
from lockgen.model.origin import DEFAULT_INDEX, Index, Url, pytorch_index
from lockgen.model.problem import Code, Problem
from lockgen.model.source import IndexFile, PackageSource
from lockgen.model.spec import Spec
from lockgen.model.target import Target
from lockgen.scan.machine import unknown_image
from lockgen.solver.options import Options
from lockgen.solver.search.candidate import Candidate
from lockgen.solver.search.labelled import best_first, for_gpus
from lockgen.solver.search.sites import MakersSites


@dataclass(frozen=True)
class Listing:
    catalogue: Catalogue
    source: Callable[[Index], PackageSource]
    spec: Spec
    options: Options
    sites: MakersSites
    elsewhere: Callable[[str], list[IndexFile] | None]
    """The files of a package that a further index owns."""

    def is_coupled(self, name: str) -> bool:
        """Known to be torch, to link it or to come with it, before any file is read."""
        row = self.catalogue.package(name)
        return name in (TORCH, *self.spec.build, *self.options.build) or bool(
            row and (row.links_torch or row.from_torchs_index)
        )

    def candidates(self, name: str, variant: str | None) -> list[Candidate]:
        """What needs no compiler comes first, then the newest. `variant` selects a part of the PyTorch index."""
        if (own := self.elsewhere(name)) is not None:
            found = list(self._from_files(name, own))
        else:
            found = self._published(name, variant)
        if name in self.options.build:
            found = [each for each in found if each.route == "source"]
        if not self._asks_for_cpu:
            found = for_gpus(found, self.spec.target)
        return best_first(found, self.spec.target)

    @cached_property
    def _asks_for_cpu(self) -> bool:
        stated = (*self.spec.requires, *self.spec.constraints, *self.spec.overrides)
        return any(isinstance(each, Requirement) and "cpu" in str(each.specifier) for each in stated)

    def _published(self, name: str, variant: str | None) -> list[Candidate]:
        files = self.source(DEFAULT_INDEX).files(name)
        files = [*files, *self.sites.wheels(name, variant, files)]
        found = [*self._from_files(name, files), *self._release_wheels(name), *self._locked_from_site(name)]
        if self.is_coupled(name) and not self.sites.of(name) and variant:
            releases = releases_for(self.source(pytorch_index(variant)).files(name), self.spec.target, self.spec.as_of)
            matching = [Candidate(name, each.version, "wheel", each.wheel) for each in releases if each.wheel]
            replaced = {each.version.public for each in matching}
            row = self.catalogue.package(name)
            is_only_there = name == TORCH or bool(row and row.from_torchs_index and matching)
            found = matching + [each for each in found if not is_only_there and each.version.public not in replaced]
        return found

    def _locked_from_site(self, name: str) -> Iterator[Candidate]:
        """A wheel that the lock has stays while its site is out of reach."""
        locked = self.options.previous.get(name)
        if locked and name in self.sites.skipped and isinstance(locked.origin, Url) and locked.artifact:
            tags = parse_wheel_filename(str(locked.filename))[3] if locked.artifact.is_wheel else frozenset()
            if wheel_rank(tags, self.spec.target) is not None:
                metadata = Metadata(name, locked.version, locked.requires)
                yield Candidate(name, locked.version, "wheel", builds=(locked,), metadata=metadata)

    def _from_files(self, name: str, listed: list[IndexFile]) -> Iterator[Candidate]:
        sets: dict[tuple[Labels, str], list[IndexFile]] = {}
        files = []
        for file in listed:
            if file.index.url and (labels := self.catalogue.spellings.of(file)):
                # Files of one name are told apart by their folders.
                folder = "" if label_in(file.filename) else f"{file.index.url} {file.url.rpartition('/')[0]}"
                sets.setdefault((labels, folder), []).append(file)
            else:
                files.append(file)
        labelled = [
            Candidate(name, release.version, "wheel", release.wheel, labels=labels)
            for (labels, _), wheels in sets.items()
            for release in releases_for(wheels, self.spec.target, self.spec.as_of)
        ]
        yield from labelled
        row, coupled = self.catalogue.package(name), self.is_coupled(name)
        # An extension with no recipe, such as vllm, is compiled only on request.
        buildable = name in (*self.spec.build, *self.options.build) or bool(row and row.build)
        binary = {file.version for file in files if file.is_wheel and "linux" in file.filename.rpartition("-")[2]}
        binary |= {each.rank for each in labelled}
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


def usable_image(catalogue: Catalogue, target: Target, reference: str) -> Image:
    if not (image := catalogue.images.find(reference)):
        raise unknown_image(reference, catalogue)
    if image.python.release[:2] != target.python.release[:2]:
        raise Refusal(Problem(Code.NO_SOLUTION, NeedsOtherPython(reference, str(image.python), target)))
    return image
