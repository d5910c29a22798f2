"""The rows that say where wheels are published, and how their builds are spelt."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.catalogue.labels import read_label
from lockgen.catalogue.rows import Sourced
from lockgen.catalogue.schema import checked
from lockgen.model.origin import ExtraIndex, Index
from lockgen.model.target import Target

_GROUPS = {"torch_major", "torch_minor", "cuda_major", "cuda_minor", "rocm", "any_rocm", "xpu", "cpu", "abi"}


def _label_pattern(text: str) -> str | None:
    groups = {*re.compile(text).groupindex}
    return text if groups and groups <= _GROUPS and ("torch_major" in groups) == ("torch_minor" in groups) else None


class LabelRow(Sourced):
    pattern: Annotated[str, checked(_label_pattern, f"a regular expression with groups among {sorted(_GROUPS)}")]
    within: tuple[Literal["label", "path"], ...] = ("label",)
    examples: tuple[str, ...] = ()


_TEMPLATE = re.compile(r"https?://[^\s{}/@]+(/([^\s{}]|\{(torch|minor|variant)\})*)?")


class SiteRow(Sourced):
    name: Annotated[str, checked(re.compile(r"[A-Za-z0-9][\w.-]*").fullmatch, "a name of letters, digits and hyphens")]
    url: Annotated[str, checked(_TEMPLATE.fullmatch, "a URL with no login, which may hold {torch}, {minor}, {variant}")]
    flat: bool = False
    packages: tuple[str, ...]
    """Names, which may hold * and ?."""
    makers: bool = False
    """It is the packages' makers' own, and so is used without being named."""
    torch: SpecifierSet | None = None
    """The torches that it has pages for."""
    variants: tuple[str, ...] = ()
    """All that it has pages for. Otherwise each torch's own is tried."""
    for_sdists: bool = False
    """It is asked only for releases of which the default index has no wheel."""

    def has(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.packages)

    def page(self, torch: Version, variant: str) -> Index:
        url = self.url.format(torch=torch.base_version, minor=f"{torch.major}.{torch.minor}", variant=variant)
        # Not by the bare name: the login of an index that the user has named alike must not go there.
        return Index(f"known-site-{self.name}", url=url, flat=self.flat)

    def covers(self, url: str) -> bool:
        """Whether that is one of its pages, or lies under one."""
        return url.partition("://")[2].startswith(self.url.partition("://")[2].partition("{")[0])


def offers(sites: Iterable[SiteRow], name: str, target: Target, cuda: Version | None) -> tuple[ExtraIndex, ...]:
    """Third parties' sites for NVIDIA's GPUs, as a spec would name them. `cuda` is the newest that would do."""
    indexes = []
    for site in () if target.cpu_only or target.is_amd else sites:
        by_cuda = {found: each for each in site.variants if (found := read_label(each).cuda)}
        # A newer minor of the same major runs there too.
        usable = [each for each in by_cuda if cuda is None or each.major <= cuda.major]
        best = max(usable, key=lambda each: (each.major, -abs(each.minor - cuda.minor) if cuda else 0), default=None)
        if not site.makers and site.has(name) and (best or "{" not in site.url):
            url = site.page(Version("0"), by_cuda[best] if best else "").url
            indexes.append(ExtraIndex(site.name, str(url), site.flat, (name,)))
    return tuple(indexes)


KINDS: dict[str, tuple[type, tuple[str, ...]]] = {
    "label": (LabelRow, ("pattern",)),
    "site": (SiteRow, ("name",)),
}
