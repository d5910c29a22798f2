"""[indexes.NAME]: in a spec, in the lock's record of it, and as flags."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

from packaging.utils import canonicalize_name

from lockgen.formats import safe
from lockgen.model.errors import BadInput
from lockgen.model.origin import ExtraIndex, login_prefix
from lockgen.model.urls import public_text
from lockgen.runtime.logins import login_in
from lockgen.tables.schema import FieldError, Table

INDEX_NAME = safe.Shape("an index's name, of letters, digits and hyphens", r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_PAGES = (".html", ".htm", ".md")
_ADVICE = dict.fromkeys(("as-of", "requires"), "move it above the first [table]") | {
    "explicit": 'name what comes from it: packages = ["NAME"]',
    "format": "write flat = true for a find-links page or a folder",
    "find-links": "write url = ... and flat = true",
    "path": 'write url = "./FOLDER"',
    **dict.fromkeys(("username", "password", "token"), "use ~/.netrc, or UV_INDEX_NAME_USERNAME and _PASSWORD"),
}


def parse_location(text: str) -> str:
    """An index's URL, or its folder, in one spelling."""
    plain = text.strip()
    if "://" in plain:
        if not (safe.is_url(plain) and re.match(r"(?i)(https?|file)://", plain)):
            raise ValueError(f"{public_text(plain)[:100]!r} is not an http, https or file URL with spaces as %20")
        return plain.partition("#")[0]
    if re.match(r"~|\$", plain):
        raise ValueError(f"{plain!r} depends on who reads it: give the path from the spec's folder")
    if re.match(r"[\w-]+(\.[\w-]+)*\.(com|org|net|io|ai|cn|dev)(:\d+)?/|localhost:\d", plain):
        raise ValueError(f"{plain!r} lacks https:// (for a folder of that name, start with ./)")
    return safe.normal_path(safe.PATH(plain))


def _package(text: str) -> str:
    return safe.NAME(canonicalize_name(text.strip()))


class IndexTable(Table):
    advice = _ADVICE
    url: Annotated[str, parse_location]
    flat: bool = False
    packages: Sequence[Annotated[str, _package]] | None = None

    def value(self, name: str) -> ExtraIndex:
        if public_text(self.url) != self.url:
            prefix = login_prefix(name)
            fix = f"take it out, and use ~/.netrc, or {prefix}_USERNAME and {prefix}_PASSWORD"
            raise FieldError("holds a login or a token", fix, ("url",))
        if self.packages is not None and not self.packages:
            raise FieldError("is empty", "name a package, or remove the line to ask this index for all", ("packages",))
        flat = self.flat or self.url.lower().endswith(_PAGES)
        return ExtraIndex(name, self.url, flat, tuple(sorted(set(self.packages or ()))))


class LockedIndexTable(IndexTable):
    name: Annotated[str, INDEX_NAME]


def read_indexes(tables: Mapping[str, IndexTable]) -> tuple[ExtraIndex, ...]:
    """In the file's order, which is the order in which they are asked. Raises FieldError, from the index's name."""
    indexes: list[ExtraIndex] = []
    for name, table in tables.items():
        try:
            if not INDEX_NAME.fits(name):
                raise FieldError(f"not {INDEX_NAME.what}", "write [indexes.NAME]")
            index = table.value(name)
            for other in indexes:
                if both := {*index.packages} & {*other.packages}:
                    raise FieldError(f"{min(both)} is bound to {other.name} too", "keep it in one", ("packages",))
        except FieldError as error:
            error.path = (name, *error.path)
            raise
        indexes.append(index)
    return tuple(indexes)


def index_table(index: ExtraIndex) -> dict[str, Any]:
    table = {"url": public_text(index.url), "flat": index.flat, "packages": list(index.packages)}
    return {key: item for key, item in table.items() if item}


def locked_indexes(indexes: Iterable[ExtraIndex]) -> list[dict[str, Any]] | None:
    return [{"name": index.name, **index_table(index)} for index in indexes] or None


def indexes_from_flags(indexes: Sequence[str], find_links: Sequence[str]) -> tuple[ExtraIndex, ...]:
    """--index [NAME=]URL and --find-links [NAME=]URL. The pages are asked first."""
    found: list[ExtraIndex] = []
    for flag, texts in (("find-links", find_links), ("index", indexes)):
        for number, text in enumerate(texts, 1):
            name, separator, place = text.partition("=")
            if not (separator and INDEX_NAME.fits(name)):
                name, place = flag if number == 1 else f"{flag}-{number}", text
            try:
                url = parse_location(place)
            except ValueError as error:
                raise BadInput(f"--{flag}: {error}") from None
            found.append(typed_index(name, url, flat=flag == "find-links"))
    return tuple(found)


def typed_index(name: str, url: str, *, flat: bool) -> ExtraIndex:
    """A login in the URL serves for this run."""
    if "://" not in url:
        return ExtraIndex(name, url, flat)
    return ExtraIndex(name, public_text(url), flat or url.lower().endswith(_PAGES), login=login_in(url))
