"""What only a log can show: an error that happened, where the text says too little for the rules."""

import re
from collections.abc import Mapping
from dataclasses import field
from typing import Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.imports import NeededName
from lockgen.model.problem import Cause
from lockgen.model.value import Value


def filled(template: str, words: Mapping[str, str]) -> str:
    return re.sub(r"{(\w+)}", lambda match: words.get(match[1], ""), template)


class LoggedError(Cause):
    """One that a row of the catalogue describes."""

    template: str
    words: Mapping[str, str] = field(hash=False)
    builds: tuple[Build, ...]
    """Those whose versions the text gives."""


class LoggedSymbol(Value):
    name: str
    releases: tuple[Version, ...]
    """Those of torch that export it."""
    twins: tuple[Version, ...]
    """Those that export the same function in the other C++ ABI."""


class UndefinedSymbol(Cause):
    subject: str | None
    symbols: tuple[LoggedSymbol, ...]
    """The first is explained. The others are from other builds in the same thread."""
    reason: Literal["release", "hidden-torch", "abi", "cpu-only", "two-torches", "stale"]
    torch: Build | None
    indexed: tuple[Version, ...]
    """Every release whose symbols are known."""
    image: str | None = None
    labelled_old_abi: bool = False


class DriverTooOld(Cause):
    supported: Version | None
    """The newest CUDA that it runs."""
    torch: Build | None
    needed: Version | None
    first_too_new: Version | None
    """Of the default index's torch releases."""


class LoggedName(Cause):
    importer: str | None
    """With its version, if the text gives that. None for the user's own code."""
    need: NeededName
    found: Version | None
    """The provider's version, if the text gives it."""
    is_absent: bool
    """No release of the provider is there, or none with this top-level module."""
    outage: str | None = None
    """Why the index was not read."""
    is_exact: bool = True
    """The release next to the nearest one is seen to lack the name."""


class LoggedBound(Cause):
    package: str
    versions: Version | SpecifierSet
    dependency: str
    needed: SpecifierSet
    failure: str
    present: Version | None
