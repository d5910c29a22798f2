"""The kinds of text that the fields of catalogue rows hold."""

import re
from collections.abc import Callable
from typing import Annotated

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from lockgen.model.accelerator import GFX, Arch
from lockgen.tables.schema import Scalar


def is_range(text: str) -> bool:
    return not text.lstrip()[:1].isdigit()


def checked(check: Callable[[str], object], wanted: str) -> Scalar:
    """Text that stays as it is, unless `check` raises ValueError or returns None."""

    return Scalar(lambda text: None if check(text) is None else text, wanted)


Name = Annotated[
    str, Scalar(lambda text: canonicalize_name(text, validate=True), 'a package name such as "flash-attn"')
]
RequirementText = Annotated[str, checked(Requirement, 'a requirement such as "torch>=2.1"')]
Regex = Annotated[str, checked(re.compile, "a regular expression")]
Sha256 = Annotated[str, checked(re.compile("[0-9a-f]{64}").fullmatch, "64 hexadecimal digits in lower case")]
WheelName = Annotated[str, checked(parse_wheel_filename, "the file name of a wheel")]
Gfx = Annotated[str, checked(re.compile(GFX).fullmatch, 'an AMD architecture such as "gfx942"')]
_ARCH = Scalar(
    lambda arch: arch if re.fullmatch(r"\d+" if isinstance(arch, int) else GFX, str(arch)) else None,
    'a whole number such as 90, or an AMD architecture such as "gfx942"',
    (int, str),
)
GpuArch = Annotated[Arch, _ARCH]
_VERSION_OR_RANGE = 'a version or a range in quotes, such as "2.5" or ">=2.11"'
VersionOrRange = Annotated[
    str, checked(lambda text: (SpecifierSet if is_range(text) else Version)(text), _VERSION_OR_RANGE)
]
