"""The shapes that text from a stranger's spec or lock must have before it reaches a path or another tool's input."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote, urlsplit

from lockgen.model.platform import Platform
from lockgen.model.urls import public_text


@dataclass(frozen=True)
class Shape:
    what: str
    pattern: str

    def fits(self, text: str) -> bool:
        return text.isprintable() and re.fullmatch(self.pattern, text) is not None

    def __call__(self, text: str) -> str:
        if not self.fits(text):
            raise ValueError(f"{public_text(text)[:100]!r} is not {self.what}")
        return text


NAME = Shape("a normalised package name", r"[a-z0-9]+(-[a-z0-9]+)*")
WORD = Shape("a plain name", r"[A-Za-z0-9_][A-Za-z0-9_.+!=-]*")
SHA256 = Shape("a sha256 of 64 hexadecimal digits", r"[0-9a-f]{64}")
MD5 = Shape("an md5 of 32 hexadecimal digits", r"[0-9a-f]{32}")
COMMIT = Shape("a full commit id", r"[0-9a-f]{40}|[0-9a-f]{64}")
VARIABLE = Shape("the name of an environment variable", r"[A-Za-z_][A-Za-z0-9_]*")
LINE = Shape("one line of text", r".*")
REQUIREMENT = Shape("a requirement", r"[A-Za-z0-9_].*")
CONDA_SPEC = Shape("a conda requirement", r"[A-Za-z0-9_][^/\\#]*")
PATH = Shape("a path", r"[^-].*")
SUBDIRECTORY = Shape("a folder inside the source", r"(?!(.*/)?\.\.(/|$))[\w.][\w./+-]*")
SUBDIR = Shape("a conda subdir that lockgen supports", "|".join(("noarch", *Platform)))
VARIANT = Shape("a torch variant", r"(nightly/|test/)?[a-z0-9][a-z0-9._-]*")
IMAGE = Shape("an image reference", r"[A-Za-z0-9][A-Za-z0-9_./:@+-]*")

Name = Annotated[str, NAME]
Word = Annotated[str, WORD]
Line = Annotated[str, LINE]
Variables = Mapping[Annotated[str, VARIABLE], Line]

_SCHEMES = {"http", "https", "file", "ssh", "git", "git+http", "git+https", "git+file", "git+ssh", "git+git"}


def is_url(text: str) -> bool:
    if not text.isprintable() or re.search(r"[\s\\\"]", text):
        return False
    try:
        parts = urlsplit(text)
        host, _ = parts.hostname or "", parts.port
    except ValueError:
        return False
    if parts.scheme not in _SCHEMES or not text.lower().startswith(f"{parts.scheme}://"):
        return False
    # ssh would read a user or host that starts with a dash as an option.
    return (bool(host) or parts.scheme.endswith("file")) and "-" not in (unquote(host)[:1], unquote(parts.netloc)[:1])


def normal_path(path: str) -> str:
    """One spelling of a local path, which no tool can take for a package name or an option."""
    normal = posixpath.normpath(path)
    return normal if normal in (".", "..") or normal.startswith(("/", "../")) else f"./{normal}"
