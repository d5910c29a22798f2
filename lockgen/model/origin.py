"""Where a build comes from."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Index:
    """A package index, by name. Its URL and credentials are settings, and never reach a lock."""

    name: str = "default"
    variant: str | None = None
    """The part of the PyTorch index: cu126, cpu."""


DEFAULT_INDEX = Index()
PYTORCH_INDEX_URL = "https://download.pytorch.org/whl"


def pytorch_index(variant: str) -> Index:
    return Index("pytorch", variant)


@dataclass(frozen=True)
class FromIndex:
    index: Index = DEFAULT_INDEX

    @property
    def kind(self) -> str:
        return "pytorch" if self.index.variant else "index"


@dataclass(frozen=True)
class Url:
    url: str
    """Without credentials."""
    subdirectory: str | None = None
    kind: ClassVar[str] = "url"


@dataclass(frozen=True)
class Git:
    url: str
    """Without credentials."""
    commit: str | None = None
    subdirectory: str | None = None
    kind: ClassVar[str] = "git"


@dataclass(frozen=True)
class Local:
    path: str
    """In a lock, from the spec's folder."""
    editable: bool = False
    kind: ClassVar[str] = "path"


@dataclass(frozen=True)
class Conda:
    channel: str | None = None
    """None is unknown."""
    kind: ClassVar[str] = "conda"


@dataclass(frozen=True)
class FromImage:
    """The target's base image."""

    kind: ClassVar[str] = "image"


Origin = FromIndex | Url | Git | Local | Conda | FromImage
"""Each has a `kind`: its name in a lock and in JSON. Code tests the class."""
FROM_DEFAULT_INDEX = FromIndex()


def is_editable(origin: Origin | None) -> bool:
    return isinstance(origin, Local) and origin.editable


def subdirectory_of(origin: Origin | None) -> str | None:
    return origin.subdirectory if isinstance(origin, Git | Url) else None
