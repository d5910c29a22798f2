"""What the solver says of sites and of further indexes."""

from lockgen.model.build import Build
from lockgen.model.origin import ExtraIndex
from lockgen.model.problem import Cause


class SiteNotAsked(Cause):
    package: str
    host: str
    """With its scheme."""
    because: Cause


class SiteFileUnreachable(Cause):
    filename: str
    because: Cause


class OthersPublish(Cause):
    """Third parties' sites, each as the index that would opt in. None has been contacted."""

    package: str
    indexes: tuple[ExtraIndex, ...]
    as_flags: bool
    compiled: Build | None = None


class UnreadIndex(Cause):
    url: str
    because: Cause


class CpuBuild(Cause):
    build: Build


class NotOnItsIndex(Cause):
    package: str
    index: ExtraIndex


class UnusedIndex(Cause):
    index: ExtraIndex
    strays: tuple[str, ...] = ()
    """Packages that are bound to it, and that the stack lacks."""
