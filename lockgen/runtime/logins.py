"""The logins of indexes. They go into a request's header, and so are in no URL that could be stored or shown."""

import os
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from lockgen.model.origin import login_prefix

if TYPE_CHECKING:
    from requests.auth import AuthBase

Login = tuple[str, str]


def login_from_variables(name: str) -> Login | None:
    """uv's variables for the index of that name."""
    user, password = (os.environ.get(f"{login_prefix(name)}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    return (user, password) if user or password else None


def login_variables(name: str, login: Login | None) -> dict[str, str]:
    prefix = login_prefix(name)
    return {f"{prefix}_USERNAME": login[0], f"{prefix}_PASSWORD": login[1]} if login else {}


def login_in(url: str) -> Login | None:
    parts = urlsplit(url)
    return (unquote(parts.username or ""), unquote(parts.password or "")) if "@" in parts.netloc else None


class Logins:
    """By the URL of an index, after mirrors. Where there is none, requests looks in netrc."""

    def __init__(self) -> None:
        self._by_index: dict[str, Login] = {}

    def add(self, index_url: str, login: Login) -> None:
        """The first for an index stays: one that was typed goes before the variables."""
        self._by_index = {**self._by_index, index_url: self._by_index.get(index_url, login)}

    def of(self, url: str) -> Login | None:
        """That of the nearest index with the same scheme, host and port."""
        near = [index for index in self._by_index if _realm(index) == _realm(url)]
        nearest = max(near, key=lambda index: len(os.path.commonpath([index, url])), default="")
        return self._by_index.get(nearest)

    def auth(self, url: str) -> "AuthBase | None":
        from requests.auth import HTTPBasicAuth

        # As UTF-8, which uv sends. requests would encode text as Latin-1.
        return HTTPBasicAuth(*map(os.fsencode, login)) if (login := self.of(url)) else None


def _realm(url: str) -> list[str]:
    return url.lower().split("/")[:3]
