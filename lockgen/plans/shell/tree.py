"""The statements of a shell script. Words are kept as written; rows count from 0."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Raw:
    text: str
    row: int


@dataclass(frozen=True)
class Assignment:
    name: str
    value: Raw | tuple[Raw, ...]
    append: bool = False


@dataclass(frozen=True)
class Redirect:
    operator: str
    """With its descriptor, if one is written: ">", "2>", "<", "<<<". A here-document is "<<", or "<<'" if quoted."""
    target: Raw


@dataclass(frozen=True)
class Simple:
    source: Raw
    words: tuple[Raw, ...] = ()
    assignments: tuple[Assignment, ...] = ()
    redirects: tuple[Redirect, ...] = ()
    keyword: str = ""
    """export, local, declare, readonly or unset, whose assignments outlast it."""


@dataclass(frozen=True)
class Test:
    """[[ ... ]]"""

    source: Raw
    words: tuple[Raw, ...]


@dataclass(frozen=True)
class Arithmetic:
    source: Raw


@dataclass(frozen=True)
class Pipeline:
    parts: tuple["Statement", ...]
    negated: bool = False


@dataclass(frozen=True)
class AndOr:
    first: "Statement"
    rest: tuple[tuple[str, "Statement"], ...]


@dataclass(frozen=True)
class Block:
    body: tuple["Statement", ...] = ()
    subshell: bool = False
    redirects: tuple[Redirect, ...] = ()


@dataclass(frozen=True)
class If:
    condition: Block
    then: Block
    otherwise: "Statement"


@dataclass(frozen=True)
class Case:
    subject: Raw
    arms: tuple[tuple[tuple[Raw, ...], Block], ...]


@dataclass(frozen=True)
class For:
    variable: Raw
    values: tuple[Raw, ...]
    body: Block


@dataclass(frozen=True)
class While:
    condition: Block
    body: Block
    until: bool = False
    step: Arithmetic | None = None


@dataclass(frozen=True)
class Function:
    name: str
    body: "Statement"


@dataclass(frozen=True)
class Unparsed:
    source: Raw


Statement = Simple | Test | Arithmetic | Pipeline | AndOr | Block | If | Case | For | While | Function | Unparsed
