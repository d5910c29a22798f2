"""Describes prebuilt packages other than torch."""

from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.catalogue.images import IMAGE_TAG_VARIABLE
from lockgen.catalogue.labels import Labels, glibc_in, label_in, read_conda_name, read_label, torch_pin
from lockgen.catalogue.rows import PackageRow, TorchFacts
from lockgen.catalogue.schema import is_range
from lockgen.catalogue.torches import Torches
from lockgen.catalogue.wheels import ListedWheel
from lockgen.model.accelerator import Cuda, cuda_or_none
from lockgen.model.build import Build, BuiltFor
from lockgen.model.origin import FROM_DEFAULT_INDEX, Conda, FromImage, Git, Local, Url
from lockgen.model.platform import Platform
from lockgen.model.versions import is_snapshot


def describe_prebuilt(
    build: Build,
    row: PackageRow | None,
    wheel: ListedWheel | None,
    torches: Torches,
    platform: Platform,
    placed: Labels | None = None,
) -> Build:
    """Adds what is known to a build that has only its name, version, artifact and requirements."""
    artifact, filename = build.artifact, build.filename or ""
    is_conda = isinstance(build.origin, Conda)
    build = replace(build, glibc=glibc_in(filename)) if "manylinux" in filename else build
    if row and row.unrelated_on_index and build.origin == FROM_DEFAULT_INDEX:
        return build
    label = label_in(filename) or build.version.local or (artifact and artifact.variant) or ""
    if placed and placed != read_label(label) and (row is None or row.links_torch):
        label = str(placed)
    labels = read_conda_name(artifact) if artifact and is_conda else read_label(label)
    if wheel and (wheel.row.url or wheel.row.torch):
        return _from_wheel_row(_from_label(build, row, label, torches, platform), wheel)
    if labels.torch or labels.image_tag:
        return _from_label(build, row, label, torches, platform)
    pin = torch_pin(build.requires, platform)
    if filename.endswith("-any.whl") and not (row and (row.torch or pin)):
        return build
    if row is None:
        has_binaries = artifact is not None and (artifact.is_wheel or is_conda)
        return replace(build, built_for=_for_torch(None, pin)) if pin and has_binaries else build
    if not row.links_torch:
        return build
    # Others compile these packages too, against any torch, and the rows say nothing of such builds.
    is_third_party = labels.cxx11_abi is True if is_conda else bool(label) and labels.accelerator is None
    is_source = isinstance(build.origin, Git | Local | FromImage | Url) and not filename.endswith(".whl")
    if is_third_party or is_source or (build.version.pre or "r")[0] == "a":
        return replace(
            build, built_for=replace(_for_torch(None, pin), accelerator=labels.gpu_runtime, cxx11_abi=labels.cxx11_abi)
        )
    built_for = _for_torch(row.torch, pin)
    if labels.accelerator or is_conda:
        return replace(build, built_for=_on_variant(built_for, labels, torches, platform))
    return _on_default_index(build, built_for, row, torches, platform)


def _for_torch(stated: str | None, pin: Version | None) -> BuiltFor:
    """A pin is more exact than a row, but a stable-ABI binary needs only its floor, whatever it pins."""
    if stated and is_range(stated) and (pin is None or SpecifierSet(stated).contains(pin, prereleases=True)):
        return BuiltFor(torch_range=stated)
    if pin:
        return BuiltFor(pin if is_snapshot(pin) else Version(pin.public))
    return BuiltFor(Version(stated) if stated else None)


def _on_variant(built_for: BuiltFor, labels: Labels, torches: Torches, platform: Platform) -> BuiltFor:
    facts: TorchFacts | None = None
    if built_for.torch and labels.variant:
        facts = torches.variant(built_for.torch, labels.variant, platform)
    abi = labels.cxx11_abi if labels.cxx11_abi is not None else facts.cxx11_abi if facts else None
    return replace(built_for, accelerator=labels.gpu_runtime, cxx11_abi=abi)


def _on_default_index(
    build: Build, built_for: BuiltFor, row: PackageRow, torches: Torches, platform: Platform
) -> Build:
    torch = torches.default(built_for.torch, platform) if row.follows_torch and built_for.torch else None
    if torch:
        runtime = Cuda(Version(str(torch.cuda.major))) if torch.cuda else None
        built_for = replace(built_for, accelerator=runtime, cxx11_abi=torch.cxx11_abi)
    if platform != Platform.LINUX_64:
        return replace(build, built_for=built_for)
    abi = built_for.cxx11_abi if row.cxx11_abi is None else row.cxx11_abi
    return replace(
        build,
        built_for=replace(built_for, accelerator=cuda_or_none(row.cuda) or built_for.accelerator, cxx11_abi=abi),
        gpu_archs=row.gpu_archs,
        glibc=row.glibc or build.glibc,
    )


def _from_label(build: Build, row: PackageRow | None, label: str, torches: Torches, platform: Platform) -> Build:
    labels = read_label(label)
    torch = labels.torch
    if labels.image_tag:
        torch = next((row.torch for row in torches.images if row.env.get(IMAGE_TAG_VARIABLE) == labels.image_tag), None)
    built_for = _on_variant(BuiltFor(torch), labels, torches, platform)
    if labels.cxx11_abi is None:
        return replace(build, built_for=built_for)
    releases = row.releases if row else None
    # FALSE only leaves the ABI at that of the torch that it was built on.
    mislabelled = releases is not None and label.lower().partition("cxx11abi")[0] in releases.new_abi_labels
    if mislabelled or (torch and torches.has_only_new_abi(torch)):
        built_for = replace(built_for, cxx11_abi=True)
    return replace(
        build,
        # The label is put in the name after the build, so the metadata lacks it.
        version=Version(build.version.public) if releases and build.artifact else build.version,
        built_for=built_for,
        glibc=build.glibc or (releases.glibc if releases and not labels.image_tag else None),
    )


def _from_wheel_row(build: Build, wheel: ListedWheel) -> Build:
    row, labelled = wheel.row, build.built_for or BuiltFor()
    built_for = replace(
        _for_torch(row.torch, None) if row.torch else labelled,
        accelerator=cuda_or_none(row.cuda) or labelled.accelerator,
        cxx11_abi=labelled.cxx11_abi if row.cxx11_abi is None else row.cxx11_abi,
        works_on=row.works_on,
    )
    return replace(build, built_for=built_for, gpu_archs=row.gpu_archs, glibc=row.glibc or build.glibc)
