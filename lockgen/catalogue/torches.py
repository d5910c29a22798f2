"""Describes builds of torch itself."""

from datetime import datetime
from functools import cached_property

from packaging.version import Version

from lockgen.catalogue.labels import Labels, cuda_required, glibc_in, label_in, read_conda_name, read_label, variant_for
from lockgen.catalogue.rows import ImageRow, TorchFacts, TorchRow, VariantRow
from lockgen.catalogue.store import Store
from lockgen.model.accelerator import CPU, Arch, Rocm, cuda_or_none
from lockgen.model.build import TORCH, Artifact, Build, TorchBuild
from lockgen.model.origin import Conda
from lockgen.model.platform import Platform
from lockgen.model.versions import image_tag_in, is_snapshot, same_snapshot


class Torches:
    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def releases(self) -> dict[tuple[Version, Platform], TorchRow]:
        rows = sorted(self._store.rows("torch", TorchRow), key=lambda row: row.version)
        return {(row.version, row.platform): row for row in rows}

    @cached_property
    def variants(self) -> dict[tuple[tuple[int, ...], str, Platform], VariantRow]:
        return {(_minor(row.torch), row.name, row.platform): row for row in self._store.rows("variant", VariantRow)}

    def current_at(self, when: datetime) -> Version | None:
        return max(
            (row.version for row in self.releases.values() if row.released and row.released <= when), default=None
        )

    def default(self, version: Version, platform: Platform) -> TorchRow | None:
        """That release on the default index, or else another patch of its minor."""
        return self.releases.get((version, platform)) or self._last_patches.get((_minor(version), platform))

    def variant(self, version: Version, name: str, platform: Platform) -> TorchFacts | None:
        default = self.default(version, platform)
        if default and name == variant_for(default.accelerator):
            return default
        return self.variants.get((_minor(version), name, platform))

    def other_variants(self, version: Version, platform: Platform = Platform.LINUX_64) -> list[str]:
        """Those of the PyTorch index, less ROCm's and the one that the default index has."""
        default = self.default(version, platform)
        return [
            name
            for (minor, name, row_platform), row in self.variants.items()
            if (minor, row_platform) == (_minor(version), platform)
            and row.confirmed
            and not _rocm_of(name)
            and not (default and name == variant_for(default.accelerator))
        ]

    def rocm_variants(self, platform: Platform, version: Version | None = None) -> list[str]:
        """Newest first. With a version, those that have its minor."""
        rows = (row for row in self.variants.values() if row.platform == platform and row.confirmed)
        names = {row.name for row in rows if version is None or _minor(row.torch) == _minor(version)}
        by_rocm = {rocm: name for name in names if (rocm := _rocm_of(name))}
        return [by_rocm[rocm] for rocm in sorted(by_rocm, reverse=True)]

    @cached_property
    def amd_archs(self) -> frozenset[Arch]:
        """Those that some ROCm build has code for."""
        return frozenset(arch for row in self.variants.values() if _rocm_of(row.name) for arch in row.gpu_archs or ())

    def has_only_new_abi(self, version: Version) -> bool:
        """The default index was the last to move to the new ABI."""
        minor = _minor(version)
        return next((abi for release, abi in self._default_abis if release <= minor), False)

    def describe(
        self, version: Version, artifact: Artifact | None, requires: tuple[str, ...], platform: Platform
    ) -> Build:
        filename = (artifact.filename if artifact else None) or ""
        label = (artifact and artifact.variant) or version.local
        facts: TorchFacts | ImageRow | None = None
        if not platform.is_linux:
            # A Mac has one build of each release, with Metal and no CUDA, and one C++ ABI.
            torch = TorchBuild(Version(version.public), CPU, kind="nightly" if version.is_devrelease else "release")
        elif artifact and isinstance(artifact.origin, Conda):
            torch, facts = self._from_conda(version, read_conda_name(artifact), platform)
        elif version.dev is not None:
            torch = self._nightly(version, read_label(label or ""), requires, platform)
        elif is_snapshot(version):
            facts = self._image_of(version)
            unlisted = TorchBuild(version, read_label(label or "").accelerator, kind="vendor", catalogued=False)
            torch = torch_of_image(facts, version) if facts else unlisted
        else:
            torch, facts = self._release(Version(version.public), label or label_in(filename), requires, platform)
        row_glibc = facts.glibc if isinstance(facts, TorchFacts) else None
        return Build(
            TORCH,
            version,
            artifact,
            torch=torch,
            gpu_archs=facts.gpu_archs if facts else None,
            glibc=max(filter(None, (row_glibc, glibc_in(filename))), default=None),
            requires=requires,
        )

    @cached_property
    def images(self) -> list[ImageRow]:
        return self._store.rows("image", ImageRow)

    def _image_of(self, version: Version) -> ImageRow | None:
        """By the tag in its label, since a vendor's notes may give another commit than the image has."""
        tag = image_tag_in(version)
        tagged = (row for row in self.images if tag in row.env.values() and row.torch.public == version.public)
        return next(tagged, None) or next((row for row in self.images if same_snapshot(row.torch, version)), None)

    @cached_property
    def _last_patches(self) -> dict[tuple[tuple[int, ...], Platform], TorchRow]:
        return {(_minor(row.version), row.platform): row for row in self.releases.values()}

    @cached_property
    def _default_abis(self) -> list[tuple[tuple[int, ...], bool]]:
        """By minor, newest first."""
        rows = [row for row in reversed(self._last_patches.values()) if row.platform == Platform.LINUX_64]
        return [(_minor(row.version), row.cxx11_abi) for row in rows if row.cxx11_abi is not None]

    def _release(
        self, version: Version, label: str, requires: tuple[str, ...], platform: Platform
    ) -> tuple[TorchBuild, TorchFacts | None]:
        labels = read_label(label)
        assumed_abi = self.has_only_new_abi(version) or None
        if label:
            facts = self.variant(version, label, platform)
            if facts is None:
                return TorchBuild(version, labels.accelerator, assumed_abi, catalogued=False), None
            abi = assumed_abi if facts.cxx11_abi is None else facts.cxx11_abi
            return TorchBuild(version, labels.accelerator, abi, catalogued=facts.is_measured), facts
        if row := self.releases.get((version, platform)):
            abi = assumed_abi if row.cxx11_abi is None else row.cxx11_abi
            accelerator = row.accelerator or cuda_or_none(cuda_required(requires, platform))
            return TorchBuild(version, accelerator, abi, catalogued=row.is_measured), row
        cuda = cuda_required(requires, platform)
        patch = self.default(version, platform)
        if patch and cuda in (None, patch.cuda):
            return TorchBuild(version, patch.accelerator, patch.cxx11_abi, catalogued=False), patch
        return TorchBuild(
            version, cuda_or_none(cuda), patch.cxx11_abi if patch else assumed_abi, catalogued=False
        ), None

    def _nightly(self, version: Version, labels: Labels, requires: tuple[str, ...], platform: Platform) -> TorchBuild:
        # The ABI changed among the nightlies of a minor, so it is known only where the minor before had it too.
        before = Version(f"{version.major}.{max(version.minor - 1, 0)}")
        same_minor = [row.cxx11_abi for key, row in self.variants.items() if key[::2] == (_minor(version), platform)]
        abi = True if self.has_only_new_abi(before) else False if same_minor and not any(same_minor) else None
        accelerator = labels.accelerator or cuda_or_none(cuda_required(requires, platform))
        return TorchBuild(version, accelerator, abi, "nightly")

    def _from_conda(self, version: Version, labels: Labels, platform: Platform) -> tuple[TorchBuild, TorchFacts | None]:
        # The pytorch channel's packages come from the same scripts as the wheels of that variant.
        official = labels.cxx11_abi is False and labels.variant
        facts = self.variant(version, official, platform) if official else None
        abi = labels.cxx11_abi if labels.cxx11_abi is not None else self.has_only_new_abi(version) or None
        return TorchBuild(Version(version.public), labels.accelerator, abi, "conda"), facts


def torch_of_image(row: ImageRow, version: Version) -> TorchBuild:
    accelerator = CPU if row.cpu_only else cuda_or_none(row.cuda) or read_label(version.local or "").accelerator
    accelerator = Rocm(row.rocm) if row.rocm else accelerator
    if version.dev is not None:
        return TorchBuild(version, accelerator, row.cxx11_abi, "nightly")
    if row.vendor or is_snapshot(version):
        return TorchBuild(version, accelerator, row.cxx11_abi, "vendor")
    return TorchBuild(Version(version.public), accelerator, row.cxx11_abi)


def _rocm_of(variant: str) -> Version | None:
    accelerator = read_label(variant).accelerator
    return accelerator.version if isinstance(accelerator, Rocm) else None


def _minor(version: Version) -> tuple[int, ...]:
    return version.major, version.minor
