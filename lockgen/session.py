"""Where the services that a command needs are put together."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.model.origin import DEFAULT_INDEX, ExtraIndex, Index
from lockgen.model.progress import Progress
from lockgen.runtime.runtime import Runtime
from lockgen.runtime.settings import load_settings

if TYPE_CHECKING:
    from lockgen.backends.uv.process import Uv
    from lockgen.catalogue.catalogue import Catalogue
    from lockgen.indexes.extra import IndexChain
    from lockgen.model.completion import Completer
    from lockgen.model.source import PackageSource


class Session(Runtime):
    """Each part is made, and its library imported, on first use."""

    chain: "IndexChain | None" = None
    """The further indexes in force."""
    folder = Path()
    """Where the paths of local indexes and of their files start."""

    @classmethod
    def open(
        cls, *, registries_only: bool = False, mirrors: Sequence[str] = (), progress: Progress | None = None
    ) -> "Session":
        return cls(load_settings(registries_only=registries_only, mirrors=mirrors), progress)

    @property
    def catalogue(self) -> "Catalogue":
        from lockgen.catalogue.catalogue import load_catalogue

        return self.once("catalogue", lambda: load_catalogue(self.settings.catalogues))

    def using(
        self, indexes: Sequence[ExtraIndex], folder: Path, *, merged: bool = False, has_default: bool = True
    ) -> "Session":
        """The same run, with these indexes before the default one. The last two are `IndexChain`'s."""
        if not indexes:
            return self
        from lockgen.indexes.extra import IndexChain, admit

        for each in indexes:
            admit(self, each.index, each.login)
        session = self.at(folder)
        session.chain = IndexChain(indexes, session.source, merged, has_default)
        return session

    def at(self, folder: Path) -> "Session":
        """The same run, for a spec in that folder."""
        session = copy(self)
        session.folder = folder
        return session

    def source(self, index: Index | None = None) -> "PackageSource":
        """By default, for each package the index that it comes from."""
        from lockgen.indexes.simple import SimpleIndex

        if index is None:
            return self.chain or self.source(DEFAULT_INDEX)
        if index.url:
            from lockgen.indexes.extra import open_index

            return self.once(f"source {index} {self.folder}", lambda: open_index(self, index, self.folder))
        return self.once(f"source {index}", lambda: SimpleIndex(self, index, self.catalogue.sdist_metadata))

    @property
    def uv(self) -> "Uv":
        from lockgen.backends.uv.process import Uv

        return self.once("uv", lambda: Uv(self))

    @property
    def completer(self) -> "Completer":
        from lockgen.backends.uv.resolver import UvCompleter

        plain = UvCompleter(self, self.uv, self.source(DEFAULT_INDEX))
        if self.chain is None:
            return plain
        from lockgen.backends.uv.overlay import OverlayCompleter

        return OverlayCompleter(plain, self.chain)
