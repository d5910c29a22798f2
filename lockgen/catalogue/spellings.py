"""What a listed file was built for, by the shipped patterns and the user's."""

from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lockgen.catalogue.labels import Labels, label_in, read_label, read_path
from lockgen.catalogue.source_rows import LabelRow
from lockgen.catalogue.store import SHIPPED, Store
from lockgen.model.origin import Local
from lockgen.model.source import IndexFile


class Spellings:
    def __init__(self, store: Store) -> None:
        self._store = store

    def in_name(self, filename: str) -> Labels:
        return read_label(label_in(filename), self._patterns["label"])

    def of(self, file: IndexFile) -> Labels | None:
        """For a wheel of a further index or a site: what its name, then its folder, then its page tells, if any."""
        if not (file.index.url and file.is_wheel):
            return None
        labels, origin = self.in_name(file.filename), file.artifact.origin
        if isinstance(origin, Local):
            # The folders above it are the user's own business.
            paths = ["/".join(origin.path.split("/")[-3:-1])]
        else:
            paths = [urlsplit(file.url).path.rpartition("/")[0], urlsplit(file.index.url).path]
        # A page holds pure wheels too, whatever it is for.
        for path in () if file.filename.endswith("-any.whl") else paths:
            labels = labels.over(read_path(unquote(path), self._patterns["path"]))
        return None if labels == Labels() else labels

    @cached_property
    def _patterns(self) -> dict[str, tuple[str, ...]]:
        """The user's come first."""
        shipped = {
            each.table["pattern"]
            for each in self._store.entries("label")
            if SHIPPED in Path(each.document.file).parents
        }
        rows = sorted(self._store.rows("label", LabelRow), key=lambda row: row.pattern in shipped)
        return {kind: tuple(row.pattern for row in rows if kind in row.within) for kind in ("label", "path")}
