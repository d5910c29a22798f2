"""An index or a page of links that a step names, other than PyTorch's. It is read where that is allowed and works."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lockgen.formats import safe
from lockgen.formats.index_tables import INDEX_NAME, typed_index
from lockgen.model.errors import Unreachable
from lockgen.model.origin import ExtraIndex
from lockgen.model.problem import Cause
from lockgen.model.urls import host_of
from lockgen.plans.read.pip_request import PipRequest
from lockgen.plans.workspace import absolute
from lockgen.runtime.default_index import stock_index_url
from lockgen.session import Session

_ARCHIVES = (".whl", ".tar.gz", ".zip")


@dataclass(frozen=True)
class StepIndex:
    index: ExtraIndex
    is_main: bool
    """It is named in place of the default one."""
    failure: Cause | None = None
    """Why it is not read."""


def step_index(session: Session, request: PipRequest, text: str, *, flat: bool, is_main: bool) -> StepIndex | None:
    """None for a public mirror of the default index, a folder with no wheels of the user's, and what is no URL."""
    name, separator, place = text.partition("=")
    if not (separator and INDEX_NAME.fits(name)):
        name, place = "", text
    if "://" not in place or place.startswith("file:"):
        folder = _folder(request, unquote(place.removeprefix("file://")) if "://" in place else place)
        return StepIndex(ExtraIndex(name or _named(folder.name), str(folder), flat=True), False) if folder else None
    if not (safe.is_url(place) and place.startswith(("http://", "https://"))) or _is_public_mirror(session, place):
        return None
    # By its whole host, so that a stranger's plan cannot draw the login of an index of the user's.
    index = typed_index(name or _named(host_of(place)), place.partition("#")[0], flat=flat)

    def failure() -> Cause | None:
        try:
            session.using([index], Path()).source(index.index).files("pip")
        except Unreachable as error:
            return error.problems[0].cause
        return None

    return StepIndex(index, is_main, session.once(f"step index {index} {bool(index.login)}", failure))


def reading_session(
    session: Session, request: PipRequest, named: Sequence[StepIndex], tied: frozenset[str] | None, *, is_whole: bool
) -> Session | None:
    """With those that are read, if any is. Unless they are the whole, the default index stands in for the rest."""
    read = [each.index for each in named if not each.failure]
    if tied is not None:
        free, bound = set(tied), []
        for index in read:
            source = session.using([index], Path()).source(index.index)
            if own := sorted(name for name in free if source.files(name)):
                bound.append(replace(index, packages=tuple(own)))
                free -= {*own}
        return session.using(bound, Path()) if bound else None
    is_replaced = request.has("no-index") or any(each.is_main and not each.failure for each in named)
    takes_best = request.tool == "pip" or request.has("find-links") or "best" in (request.last("index-strategy") or "")
    has_default = not (is_replaced and is_whole)
    merged = takes_best and not (is_replaced and has_default)
    return session.using(read, Path(), merged=merged, has_default=has_default) if read else None


def _named(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:60] or "wheels"


def _folder(request: PipRequest, path: str) -> Path | None:
    """pip looks beside the requirements file first."""
    for start in (str(request.workspace.disk.plan.absolute().parent), request.command.cwd):
        found = request.workspace.find(absolute(start, path))
        if (
            isinstance(found, Path)
            and found.is_dir()
            and any(each.name.endswith(_ARCHIVES) for each in found.iterdir())
        ):
            return found.absolute()
    return None


def _is_public_mirror(session: Session, url: str) -> bool:
    host = urlsplit(url).hostname or ""
    if "/simple" in url and session.catalogue.plans.matches("index-mirror", host):
        return True
    return host == host_of(session.once("stock index", lambda: stock_index_url(session.writable_cache("uv"))))
