"""Where a build comes from."""

import re
from dataclasses import dataclass, field
from typing import ClassVar


@dataclass(frozen=True)
class Index:
    """A package index. The URLs of the default one and of PyTorch's are settings, and never reach a lock."""

    name: str = "default"
    variant: str | None = None
    """The part of the PyTorch index: cu126, cpu."""
    url: str | None = None
    """Of any other index, without credentials; or its folder, from the spec's."""
    flat: bool = False
    """One page or folder of files, as for --find-links."""

    @property
    def is_local(self) -> bool:
        return self.url is not None and not self.url.lower().startswith(("http://", "https://"))


@dataclass(frozen=True)
class ExtraIndex:
    """One [indexes.NAME] table, --index or --find-links."""

    name: str
    url: str
    """Without credentials; or a folder, from the spec's."""
    flat: bool = False
    packages: tuple[str, ...] = ()
    """These come from here alone, and no others do. With none, it is asked for all, before the default index."""
    login: tuple[str, str] | None = field(default=None, compare=False, repr=False)
    """The user and password that were typed into its URL, for this run alone."""

    @property
    def index(self) -> Index:
        return Index(self.name, url=self.url, flat=self.flat)


def login_prefix(name: str) -> str:
    """How uv's variables for the index of that name begin."""
    return "UV_INDEX_" + re.sub(r"[^A-Z0-9]", "_", name.upper())


DEFAULT_INDEX = Index()
PYTORCH_INDEX_URL = "https://download.pytorch.org/whl"


def pytorch_index(variant: str) -> Index:
    return Index("pytorch", variant)


@dataclass(frozen=True)
class FromIndex:
    index: Index = DEFAULT_INDEX
    subdirectory: str | None = None
    """On a flat page, the folders of the file's URL that tell which torch or CUDA it is for."""

    @property
    def kind(self) -> str:
        if self.index.url:
            return "find-links" if self.index.flat else "extra-index"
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
