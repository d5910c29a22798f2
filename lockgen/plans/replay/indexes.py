"""The indexes and link pages that a step names. Of one that is not read, the labels in its URL say what it holds."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.labels import read_label
from lockgen.model.accelerator import Rocm, Xpu
from lockgen.model.build import TORCH
from lockgen.model.origin import Index, pytorch_index
from lockgen.model.platform import Platform
from lockgen.model.urls import without_credentials
from lockgen.plans.read.pip_request import PipRequest
from lockgen.plans.replay.further_indexes import StepIndex, reading_session, step_index
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.session import Session

_FOLDER = r"cu\d{2,3}|cpu|xpu|rocm[\d.]*\d"
_VARIANT = re.compile(rf"/(nightly/)?({_FOLDER})(/(torch_\w+\.html|simple/?)?)?$", re.ASCII)
_LISTING = re.compile(r"/(torch_\w+\.html|whl(/nightly|/test)?(/torch\w*)?)$")
# The PyTorch index or a mirror of it. pytorch-geometric and torch-extensions name other projects.
_PYTORCHS = re.compile(r"torch(?![-_]?(?!wheel|whl|proxy|mirror|remote|cache|index|stable|nightly|cu|cpu|rocm)[a-z])")
_TORCH_LABEL = re.compile(r"torch[-_]?([12]\.\d{1,2})\b", re.ASCII)
_CUDA_LABEL = re.compile(r"cu\d{3}|cpu|rocm[\d.]*\d", re.ASCII)


@dataclass(frozen=True)
class Indexes:
    pytorch: Index | None = None
    nightly: bool = False
    binding: bool = False
    """torch can come from nowhere else."""
    label: str | None = None
    """For a page of extension wheels, what they were built for, as a wheel's name would say it."""
    others: bool = False
    """There is an index of unknown contents."""
    page: str = ""
    """The URL that has the label."""
    named: tuple[StepIndex, ...] = ()
    session: Session | None = field(default=None, compare=False)
    """With those of them that are read, if any is."""

    def lists(self, name: str) -> bool:
        return bool(self.session and self.session.chain and self.session.chain.elsewhere(name))

    @property
    def variant(self) -> str | None:
        return self.pytorch.variant if self.pytorch else None


def read_indexes(world: SimulatedMachine, request: PipRequest, tied: frozenset[str] | None = None) -> Indexes:
    """`tied` are the only packages that the other indexes are asked for, as in a project. None is all."""
    main = request.options.get("index-url", [])[-1:]
    extra = request.options.get("extra-index-url", [])
    pytorch = label = None
    page, nightly, binding = "", False, False
    others = request.has("no-index")
    pages, named = request.options.get("find-links", []), []
    for url in [*pages, *extra, *main]:
        path = unquote(url).lower().rstrip("/")
        name = re.sub(r"://[^/]*@", "://", url)
        path = re.sub(r"pyt([12])(\d\d?)\d\b", r"torch\1.\2", path)
        # AMD's own pages hold what the PyTorch index does.
        path = re.sub(r"/rocm-rel-(\d+\.\d+).*", r"/torch/rocm\1", path)
        torch = _TORCH_LABEL.search(path.partition("://")[2].partition("/")[2])
        is_pytorchs = not torch and _PYTORCHS.search(path) and (_VARIANT.search(path) or _LISTING.search(path))
        if not (is_pytorchs or _is_default(world, url)):
            own = step_index(world.session, request, url, flat=url in pages, is_main=url in main)
            named += [own] if own else []
            if own and not own.failure:
                # The plan may put more into a folder than is there now.
                others |= own.index.index.is_local
                continue
        if torch:
            cuda = _CUDA_LABEL.search(path)
            label, page, others = f"{cuda[0] if cuda else ''}torch{torch[1]}", path, True
            world.log.assume(f"{name} is not read. Its extensions are taken to be built for torch {torch[1]}.")
        elif "torch" in path and (folder := _VARIANT.search(path)):
            pytorch, nightly = pytorch_index(folder[2]), bool(folder[1])
            takes_first = request.tool == "uv" and url in extra and "best" not in (request.last("index-strategy") or "")
            binding = takes_first or (url in main and not extra)
            world.log.assume(f"{name} is not read. The catalogue and the default index are used in its place.")
        elif not _is_default(world, url):
            others = True
            world.log.assume(f"{name} is not read. The default index is used in its place.")
    if (backend := request.last("torch-backend")) and re.fullmatch(_FOLDER, backend):
        pytorch, binding = pytorch_index(backend), True
    is_whole = not (others or pytorch) and len(named) == len([*pages, *extra, *main])
    session = reading_session(world.session, request, named, tied, is_whole=is_whole)
    return Indexes(pytorch, nightly, binding, label, others, page, tuple(named), session)


def _is_default(world: SimulatedMachine, url: str) -> bool:
    try:
        return without_credentials(url).rstrip("/") == without_credentials(world.session.index_url)
    except ValueError:
        return False


def has_variant(catalogue: Catalogue, version: Version, variant: str, platform: Platform) -> bool:
    return catalogue.torches.variant(Version(version.public), variant, platform) is not None


def may_have_variant(catalogue: Catalogue, version: Version, variant: str, platform: Platform) -> bool:
    """A plan that names an XPU index, or a ROCm one that the catalogue does not list, is taken to get such a build."""
    is_unlisted = variant not in catalogue.torches.rocm_variants(platform)[1:]
    return (is_unlisted and isinstance(read_label(variant).accelerator, Rocm | Xpu)) or has_variant(
        catalogue, version, variant, platform
    )


def variant_constraint(
    catalogue: Catalogue, variant: str, platform: Platform, keep: Version | None
) -> list[Requirement]:
    """Rules out the torch releases that a folder of the PyTorch index lacks, but not the one that is installed."""
    versions = [version for version, each in catalogue.torches.releases if each == platform]
    held = [version for version in versions if has_variant(catalogue, version, variant, platform)]
    # The newest ROCm's folder may have gained releases.
    if not held or held[-1] == versions[-1] or [variant] == catalogue.torches.rocm_variants(platform)[:1]:
        return []
    newest = max(held[-1], Version(keep.base_version) if keep else held[-1])
    later = [
        f"!={version}"
        for version in versions
        if held[-1] < version <= newest and str(version) != (keep and keep.public)
    ]
    # A companion that has stopped pinning torch would otherwise come in a release that the folder lacks.
    row = catalogue.torches.releases.get((newest, platform)) if newest == held[-1] else None
    companions = [Requirement(f"{name}<={version}") for name, version in (row.companions.items() if row else ())]
    return [Requirement(f"{TORCH}{','.join([f'<={newest}', *later])}"), *companions]


def is_on_pytorch_index(catalogue: Catalogue, name: str) -> bool:
    companions = {str(each) for row in catalogue.torches.releases.values() for each in row.companions}
    wheels = catalogue.wheels(name)
    first = wheels.named(wheels.names[0]) if name != TORCH and catalogue.package(name) and wheels.names else None
    listed = name in (TORCH, *companions) or catalogue.plans.project(name).on_pytorch_index
    return listed or bool(first and first.row.variant)


def links_torch(catalogue: Catalogue, name: str, version: Version | None = None) -> bool:
    row = catalogue.package(name, version)
    return bool(row and row.links_torch)
