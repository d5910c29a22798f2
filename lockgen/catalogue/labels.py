"""What the names of wheels and conda packages, and declared requirements, say about a build."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

import tomli
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.model.accelerator import CPU, Accelerator, Cpu, Cuda, Rocm, Xpu, cuda_version
from lockgen.model.build import TORCH, Artifact
from lockgen.model.origin import Conda
from lockgen.model.platform import Platform
from lockgen.model.versions import version_or_none

LEGACY_MANYLINUX = {"1": "2.5", "2010": "2.12", "2014": "2.17"}
FIRST_IMAGE_YEAR = 20
_FACTS = {"torch_major": "torch", "torch_minor": "torch", "abi": "abi"}


@dataclass(frozen=True)
class Labels:
    accelerator: Accelerator | None = None
    torch: Version | None = None
    image_tag: str | None = None
    """An NGC tag where the torch minor would be: torch25.11."""
    cxx11_abi: bool | None = None

    @property
    def cuda(self) -> Version | None:
        return cuda_version(self.accelerator)

    @property
    def gpu_runtime(self) -> Accelerator | None:
        return None if self.accelerator == CPU else self.accelerator

    @property
    def variant(self) -> str | None:
        return variant_for(self.accelerator)

    def over(self, other: "Labels") -> "Labels":
        """With what only the other tells."""
        return replace(other, **{name: fact for name, fact in vars(self).items() if fact is not None})

    def __str__(self) -> str:
        """In the one spelling that `read_label` always knows."""
        torch, abi = self.image_tag or self.torch, self.cxx11_abi
        variant = self.variant or ("rocm" if isinstance(self.accelerator, Rocm) else "")
        return variant + (f"torch{torch}" if torch else "") + ("" if abi is None else f"cxx11abi{abi}".lower())


def variant_of(cuda: Version) -> str:
    return "cu" + "".join(map(str, cuda.release[:2]))


def variant_for(accelerator: Accelerator | None) -> str | None:
    """The part of the PyTorch index that has such builds."""
    match accelerator:
        case Cpu():
            return "cpu"
        case Cuda(version):
            return variant_of(version)
        case Rocm(version) if version:
            return f"rocm{version}"
        case Xpu():
            return "xpu"
    return None


def minor_of(version: Version) -> Version:
    return Version(f"{version.major}.{version.minor}")


@lru_cache(maxsize=1024)
def read_label(label: str, patterns: tuple[str, ...] = ()) -> Labels:
    """From the part of a version after the plus: cu124, cpu, cu12torch2.5cxx11abiFALSE. By default as shipped."""
    facts: dict[str, dict[str, str]] = {}
    for pattern in (patterns or _shipped("label")) if label else ():
        match = re.search(pattern, label.lower())
        groups = {name: text for name, text in match.groupdict().items() if text} if match else {}
        for name in groups:
            facts.setdefault(_FACTS.get(name, "accelerator"), groups)
    torch, abi = facts.get("torch"), facts.get("abi")
    major, minor = (torch["torch_major"], torch.get("torch_minor", "0")) if torch else ("", "")
    is_image = bool(major) and int(major) >= FIRST_IMAGE_YEAR
    return Labels(
        accelerator=_accelerator_in(facts.get("accelerator", {})),
        torch=Version(f"{major}.{minor}") if major and not is_image else None,
        image_tag=f"{major}.{minor:0>2}" if is_image else None,
        cxx11_abi=abi["abi"] in ("true", "1") if abi else None,
    )


def read_path(path: str, patterns: tuple[str, ...] = ()) -> Labels:
    """From a URL's path: /dist/cu121/torch2.1.0/index.html. A number that no torch has is something else's."""
    labels = read_label(path, patterns or _shipped("path"))
    return replace(labels, image_tag=None, torch=labels.torch if labels.torch and labels.torch.major < 4 else None)


@cache
def _shipped(within: str) -> tuple[str, ...]:
    rows = tomli.loads((Path(__file__).with_name("data") / "labels.toml").read_text(encoding="utf-8"))["label"]
    return tuple(row["pattern"] for row in rows if within in row.get("within", ["label"]))


def _accelerator_in(groups: Mapping[str, str]) -> Accelerator | None:
    if "rocm" in groups or "any_rocm" in groups:
        return Rocm(version_or_none(groups.get("rocm", "")))
    if "cuda_major" in groups:
        return Cuda(Version(".".join(groups[name] for name in ("cuda_major", "cuda_minor") if name in groups)))
    return Xpu() if "xpu" in groups else CPU if "cpu" in groups else None


def label_in(filename: str) -> str:
    """The local part of the version in a wheel's name."""
    match = re.match(r"[^-]+-[^-+]+\+([^-]+)-", filename)
    return match[1] if match else ""


def read_conda_name(artifact: Artifact) -> Labels:
    """The pytorch channel (py3.10_cuda11.8_cudnn8_0, py310_cu118) has the old ABI. conda-forge and Anaconda
    (cuda126_py311_h1234_0, cpu_mkl_py311...) compile with their own toolchains, and have the new one.

    A bare py311h1234_0 is what conda-build names any package, so only its channel can tell.
    """
    build = (artifact.filename or "").rpartition("-")[2].lower()
    abi = None
    if artifact.origin == Conda("conda-forge") or re.match(r"(cuda|cpu|gpu).*py\d", build):
        abi = True
    elif artifact.origin == Conda("pytorch") or re.match(r"py[\d.]+_(cu|cpu)", build):
        abi = False
    return Labels(read_label(build).accelerator, cxx11_abi=abi)


def glibc_in(filename: str) -> Version | None:
    return _glibc_of_platforms(filename.rpartition("-")[2])


@lru_cache(maxsize=256)
def _glibc_of_platforms(platforms: str) -> Version | None:
    found = re.findall(r"manylinux(?:_(\d+)_(\d+)|(1|2010|2014))_", platforms)
    return min((Version(LEGACY_MANYLINUX.get(old) or f"{major}.{minor}") for major, minor, old in found), default=None)


@lru_cache(maxsize=4096)
def torch_pin(requires: tuple[str, ...], platform: Platform = Platform.LINUX_64) -> Version | None:
    """The one torch that the requirements admit."""
    for requirement in _on_platform(requires, TORCH, platform):
        if canonicalize_name(requirement.name) == TORCH:
            for clause in requirement.specifier:
                if clause.operator in ("==", "===") and (version := version_or_none(clause.version)):
                    return version
    return None


def cuda_required(requires: tuple[str, ...], platform: Platform) -> Version | None:
    """The CUDA whose runtime a torch requires."""
    for requirement in _on_platform(requires, "cuda", platform):
        name = canonicalize_name(requirement.name)
        if match := re.fullmatch(r"cuda-toolkit|nvidia-cuda-runtime(?:-cu(\d+))?", name):
            for clause in requirement.specifier:
                if clause.operator in ("==", ">=", "~=") and (
                    version := version_or_none(clause.version.removesuffix(".*"))
                ):
                    return Version(".".join(map(str, version.release[:2])))
            if match[1]:
                return Version(match[1])
    for requirement in _on_platform(requires, "nvidia", platform):
        if match := re.search(r"-cu(\d+)$", canonicalize_name(requirement.name)):
            return Version(match[1])
    return None


def _on_platform(requires: tuple[str, ...], word: str, platform: Platform) -> list[Requirement]:
    """Parsing is slow, so only the lines that hold the word are parsed."""
    parsed = []
    for text in requires:
        if word in text.lower():
            try:
                requirement = Requirement(text)
            except InvalidRequirement:
                continue
            if requirement.marker is None or requirement.marker.evaluate(platform.markers | {"extra": ""}):
                parsed.append(requirement)
    return parsed
