"""Where the services that a command needs are put together."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lockgen.model.origin import DEFAULT_INDEX, Index
from lockgen.model.progress import Progress
from lockgen.runtime.runtime import Runtime
from lockgen.runtime.settings import load_settings

if TYPE_CHECKING:
    from lockgen.backends.uv.process import Uv
    from lockgen.catalogue.catalogue import Catalogue
    from lockgen.model.completion import Completer
    from lockgen.model.source import PackageSource


class Session(Runtime):
    """Each part is made, and its library imported, on first use."""

    @classmethod
    def open(
        cls, *, registries_only: bool = False, mirrors: Sequence[str] = (), progress: Progress | None = None
    ) -> "Session":
        return cls(load_settings(registries_only=registries_only, mirrors=mirrors), progress)

    @property
    def catalogue(self) -> "Catalogue":
        from lockgen.catalogue.catalogue import load_catalogue

        return self.once("catalogue", lambda: load_catalogue(self.settings.catalogues))

    def source(self, index: Index = DEFAULT_INDEX) -> "PackageSource":
        from lockgen.indexes.simple import SimpleIndex

        return self.once(f"source {index}", lambda: SimpleIndex(self, index, self.catalogue.sdist_metadata))

    @property
    def uv(self) -> "Uv":
        from lockgen.backends.uv.process import Uv

        return self.once("uv", lambda: Uv(self))

    @property
    def completer(self) -> "Completer":
        from lockgen.backends.uv.resolver import UvCompleter

        return UvCompleter(self, self.uv, self.source())
