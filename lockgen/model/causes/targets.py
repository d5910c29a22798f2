"""What is said about the several targets of one lock."""

from collections.abc import Mapping

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.platform import Platform
from lockgen.model.problem import Cause
from lockgen.model.target import Gpu


class TakenToShare(Cause):
    """Some targets could have had a later release."""

    release: Build
    later: Version
    lowered: tuple[str, ...]
    others: tuple[str, ...]


class NotShared(Cause):
    versions: Mapping[str, Mapping[str, str]]
    """By package, then by target."""
    kept: tuple[str, ...]
    """The targets that were left as they were locked, if others were not."""


class OtherProcessor(Cause):
    """The GPU comes with a processor that cannot run the target's wheels."""

    gpu: Gpu
    its_platform: Platform
    platform: Platform
