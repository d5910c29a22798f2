"""What a base image holds."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.version import Version

from lockgen.catalogue.labels import variant_of
from lockgen.catalogue.rows import ImageFamilyRow, ImageRow, PackageRow
from lockgen.catalogue.schema import Name
from lockgen.catalogue.store import Store
from lockgen.catalogue.torches import Torches, torch_of_image
from lockgen.model.build import TORCH, Artifact, Build, BuiltFor
from lockgen.model.origin import FromImage
from lockgen.model.platform import Platform
from lockgen.model.stack import Stack
from lockgen.model.versions import is_snapshot, same_snapshot

IMAGE_TAG_VARIABLE = "NVIDIA_PYTORCH_VERSION"
FAMILY_TAG = re.compile(r"(\d+\.\d+(?:\.\d+)?)-cuda(\d+\.\d+)(?:\.\d+)?-cudnn\d+-(devel|runtime)")
RELEASE_TAG = re.compile(r"v?(\d+(?:\.\d+){2,3}(?:\.post\d+)?)(?:-x86_64)?(?:-cu(1\d)(\d))?(?:-ubuntu\d{4})?")
FROM_IMAGE = Artifact(FromImage())


@dataclass(frozen=True)
class Image:
    reference: str
    python: Version
    glibc: Version | None
    cuda: Version | None
    has_nvcc: bool
    stack: Stack
    assumptions: tuple[str, ...]
    env: Mapping[str, str]
    """Variables that are set inside it, and tell it from others."""
    pip_constraint: str | None = None
    constraints: tuple[str, ...] | None = None
    """What that file holds, where it is on record."""


def short_reference(reference: str) -> str:
    """Without what does not change which image is meant: a scheme, Docker Hub's host, a digest after a tag."""
    name = re.sub(r"^(docker://)?((index\.|registry-1\.)?docker\.io/(library/)?)?", "", reference.strip())
    tagged = name.partition("@")[0]
    return tagged if ":" in tagged.rpartition("/")[2] else name


class Images:
    def __init__(self, store: Store, torches: Torches, package: Callable[[str, Version], PackageRow | None]) -> None:
        self._store, self._torches, self._package = store, torches, package

    def find(self, reference: str) -> Image | None:
        name = short_reference(reference)
        if row := self._rows.get(name):
            return self._image(row)
        return self._from_tag(name)

    def every(self) -> list[Image]:
        tagged = [f"{family.repository}:{tag}" for family in self._families for tag in family.tags]
        return [image for name in dict.fromkeys([*self._rows, *tagged]) if (image := self.find(name))]

    def compat(self, reference: str) -> Version | None:
        """The CUDA of the forward-compatibility package that it turns on by itself."""
        row = self._rows.get(short_reference(reference))
        return row.cuda if row and IMAGE_TAG_VARIABLE in row.env else None

    def have_torch(self, repository: str, version: Version) -> bool:
        """Whether it is the snapshot that was compiled for one of that repository's images."""
        rows = self._rows.items() if is_snapshot(version) else ()
        return any(name.startswith(f"{repository}:") and same_snapshot(row.torch, version) for name, row in rows)

    @cached_property
    def _rows(self) -> dict[str, ImageRow]:
        return {short_reference(row.reference): row for row in self._torches.images}

    @cached_property
    def _families(self) -> list[ImageFamilyRow]:
        return self._store.rows("image_family", ImageFamilyRow)

    def _from_tag(self, name: str) -> Image | None:
        repository, _, tag = name.rpartition(":")
        match = FAMILY_TAG.fullmatch(tag) or RELEASE_TAG.fullmatch(tag)
        if match is None:
            return None
        tagged, is_of_torch = Version(match[1]), match.re is FAMILY_TAG
        rows = (row for row in reversed(self._families) if row.repository == repository and tagged in row.versions)
        if not (family := next((row for row in rows if is_of_torch != bool(row.package)), None)):
            return None
        version, cuda = tagged if is_of_torch else family.torch, family.cuda
        if match[2]:
            cuda = Version(match[2] if is_of_torch else f"{match[2]}.{match[3]}")
        if version is None or cuda is None:
            return None
        own = {family.package: tagged} if family.package else {}
        torch = self._torches.describe(Version(f"{version}+{variant_of(cuda)}"), None, (), Platform.LINUX_64)
        release = self._torches.releases.get((version, Platform.LINUX_64))
        row = ImageRow(
            reference=name,
            python=family.python,
            torch=version,
            cuda=cuda,
            cxx11_abi=torch.torch.cxx11_abi if torch.torch else None,
            gpu_archs=torch.gpu_archs,
            glibc=family.glibc,
            has_nvcc=match[3] == "devel" or family.has_nvcc,
            packages={**release.companions, **release.pins, **own} if release else own,
            requires=dict.fromkeys(own, (f"{TORCH}=={version}",)),
        )
        image = self._image(row)
        if family.confidence == "read":
            return image
        torchs = f", torch {version} for CUDA {cuda}" if own else ""
        glibc = f" and glibc {family.glibc}" if family.glibc else ""
        assumed = f"{name} is taken to have Python {family.python}{torchs}{glibc}."
        return replace(image, assumptions=(assumed, *image.assumptions))

    def _presumed(self, row: ImageRow) -> dict[Name, Version]:
        """The companions of the torch release that the image's is a snapshot of, as snapshots too."""
        missing = set() if row.complete else {*row.companions} - {*row.packages}
        releases = sorted(key for key in self._torches.releases if key[0] <= Version(row.torch.base_version))
        return {
            name: Version(f"{version}a0" if row.torch.is_prerelease else str(version))
            for key in (releases if missing else ())
            for name, version in self._torches.releases[key].companions.items()
            if name in missing
        }

    def _image(self, row: ImageRow) -> Image:
        torch = torch_of_image(row, row.torch)
        built_for = BuiltFor.against(torch)
        builds = [Build(TORCH, row.torch, FROM_IMAGE, torch=torch, gpu_archs=row.gpu_archs)]
        presumed = self._presumed(row)
        for name, version in {**row.packages, **presumed}.items():
            package = self._package(name, version)
            links_torch = name in row.extensions or (not row.complete and package is not None and package.links_torch)
            requires = row.requires.get(name, ())
            builds.append(
                Build(name, version, FROM_IMAGE, built_for=built_for if links_torch else None, requires=requires)
            )
        assumptions = []
        if row.recalled:
            assumptions.append(f"In {row.reference}, the version of {' and '.join(row.recalled)} is unconfirmed.")
        assumptions += [f"{row.reference} is taken to have {name} {each}." for name, each in presumed.items()]
        if not row.complete:
            known = ", ".join(build.name for build in builds)
            assumptions.append(
                f"Of the packages in {row.reference} the catalogue knows only {known}; "
                "`lockgen catalogue record-image`, run inside it, records all."
            )
        return Image(
            row.reference,
            row.python,
            row.glibc,
            row.cuda,
            row.has_nvcc,
            Stack(builds),
            tuple(assumptions),
            row.env,
            row.pip_constraint,
            row.constraints,
        )
