"""What the import check finds."""

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.imports import NeededName, Placeholder
from lockgen.model.problem import Cause


class MissingName(Cause):
    importer: Build
    needs: tuple[NeededName, ...]
    """All from one provider. The one that limits it most comes first."""
    found: Version | None
    """The provider's version, if it is there."""
    provided_by: SpecifierSet | None = None
    """The provider's releases that meet them all."""
    unaffected: SpecifierSet | None = None
    """The importer's releases that have none of them."""
    may_be_declared: bool = False
    """The importer was installed without its dependencies."""


class NeedsName(Cause):
    """Why a provider cannot be newer, or an importer."""

    importer: Build
    need: NeededName


class OnlyRaises(Cause):
    build: Build
    placeholder: Placeholder
