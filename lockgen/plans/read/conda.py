"""conda's requirements."""

import re
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.catalogue.plan_rows import PlanFacts
from lockgen.model.versions import version_or_none
from lockgen.plans.masking import masked
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import Word, is_known, shown

_PACKAGE_FILE = re.compile(r"(?:.*/([^/]+)/[^/]+/|.*/)?([^/]+)-([^/-]+)-([^/-]+)\.(?:conda|tar\.bz2)(?:#\w+)?")


@dataclass(frozen=True)
class CondaSpec:
    word: Word
    name: str
    distribution: str
    versions: str
    """In conda's syntax. Empty for any."""
    build: str
    channel: str | None

    @property
    def version(self) -> Version | None:
        """The one that it names, as far as it spells it out."""
        return version_or_none(self.versions.removeprefix("==").removesuffix(".*"))

    def allows(self, version: Version) -> bool:
        import rattler

        return not self.versions or rattler.VersionSpec(self.versions).matches(rattler.Version(version.public))


def parse_spec(word: Word, facts: PlanFacts) -> CondaSpec:
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    text = word.text.strip()
    if file := _PACKAGE_FILE.fullmatch(text[:1000]):
        text = f"{f'{file[1]}::' if file[1] else ''}{file[2]} =={file[3]} {file[4]}"
    if not is_known(text):
        # The versions of toolkits and system libraries have no bearing on torch.
        name = re.split(r"[=<> ]", text.rpartition("::")[2])[0]
        is_aside = facts.matches("conda-toolkit", name) or name.startswith(("cuda-", "lib", "gcc", "gxx", "cudnn"))
        text = name if is_aside else ""
    try:
        spec = MatchSpec(text)
    except InvalidMatchSpecError:
        raise Unreadable(f"cannot read {masked(shown(word.raw or word.text))} as a conda spec", word.place) from None
    name, versions = spec.name.normalized, (spec.version or "").removeprefix("*")
    distribution = canonicalize_name(facts.by_conda_name.get(name, name)).strip("-") or "unnamed"
    return CondaSpec(word, name, distribution, versions, spec.build or "", spec.channel.name if spec.channel else None)
