"""The [target] and [targets.NAME] tables of a spec."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.formats import safe
from lockgen.formats.values import parse_driver, parse_glibc, parse_macos, parse_platform, parse_python
from lockgen.model.errors import BadInput
from lockgen.model.platform import Platform
from lockgen.model.spec import NamedTarget
from lockgen.model.target import DEFAULT_GLIBC, DEFAULT_MACOS, DEFAULT_TARGET, Gpu, Target, require_one_maker
from lockgen.tables.schema import FieldError, Table, parsed

if TYPE_CHECKING:
    from lockgen.catalogue.catalogue import Catalogue

# Stored specs rely on these: changing one would make their locks stale.
DEFAULT_PYTHON = Version("3.11")
DEFAULT_PLATFORM = Platform.LINUX_64

MAX_TARGETS = 16
MOVE_UP = dict.fromkeys(("as-of", "requires", "constraints", "overrides"), "move it above the first [table]")
_TARGET_NAME = safe.Shape("a target's name", r"[A-Za-z0-9][A-Za-z0-9_-]*")


def _left_out(text: str) -> str:
    name = canonicalize_name(text.strip())
    if not safe.NAME.fits(name):
        raise BadInput(f"{text!r} is not a package name", fix="give the name alone, with no version")
    return name


class SpecTarget(Table):
    advice = MOVE_UP | {
        "cuda": "give the driver instead: lockgen chooses a CUDA that it can run",
        "without": "[target] has all that is required; only a [targets.NAME] can leave a package out",
    }
    python: Annotated[Version, parse_python] | None = None
    platform: Annotated[Platform, parse_platform] | None = None
    glibc: Annotated[Version, parse_glibc] | None = None
    macos: Annotated[Version, parse_macos] | None = None
    driver: Annotated[Version, parse_driver] | None = None
    gpus: Sequence[Annotated[str, str]] | None = None
    base: Annotated[str, safe.IMAGE] | None = None


class SpecNamedTarget(SpecTarget):
    advice = SpecTarget.advice | {
        "requires": "every target shares the list at the top; leave a package out with without = [...]"
    }
    base: Annotated[str, lambda text: text and safe.IMAGE(text)] | None = None
    """Empty for no image, where [target] has one."""
    without: Sequence[Annotated[str, _left_out]] = ()


def default_target(table: SpecTarget, catalogue: "Catalogue", locked: Target | None) -> Target:
    """With `locked`, an image or a GPU that only the locking user's catalogue has is taken as it was locked."""
    gpus = _gpus(table, catalogue, locked)
    parsed(lambda _: require_one_maker(gpus or (), table.driver), "", ("gpus",))
    platform = table.platform or catalogue.hardware.implied_platform(gpus) or DEFAULT_PLATFORM
    for key in ("macos",) if platform.is_linux else ("glibc", "driver", "gpus", "base"):
        if getattr(table, key):
            raise FieldError(f"does not apply to {platform}", "remove this line, or change the platform", (key,))
    python, glibc, base = table.python, table.glibc, table.base or None
    if not platform.is_linux:
        return Target(python or DEFAULT_PYTHON, platform, gpus=(), macos=table.macos or DEFAULT_MACOS)
    if image := catalogue.images.find(base) if base else None:
        if python and image.python.release[: len(python.release)] != python.release[: len(image.python.release)]:
            raise FieldError(f"{base} has Python {image.python}", "remove this line: the image decides", ("python",))
        python, glibc = image.python, glibc or image.glibc
    elif base and locked and locked.base == base:
        python, glibc = python or locked.python, glibc or locked.glibc
    return Target(python or DEFAULT_PYTHON, platform, glibc or DEFAULT_GLIBC, table.driver, gpus, base)


def named_targets(
    tables: Mapping[str, SpecNamedTarget],
    parent: SpecTarget,
    default: Target,
    catalogue: "Catalogue",
    locked: Mapping[str, Target],
) -> dict[str, NamedTarget]:
    if len(tables) >= MAX_TARGETS:
        raise FieldError(f"a spec may have {MAX_TARGETS} targets, [target] included", "split it in two")
    targets = {}
    for name, table in sorted(tables.items()):
        try:
            if name == DEFAULT_TARGET:
                raise FieldError("that is the name of [target]", "write [target], or choose another name")
            if not _TARGET_NAME.fits(name):
                raise FieldError(f"not {_TARGET_NAME.what}", "use letters, digits, - and _")
            known = locked.get(name)
            whole = _inheriting(table, parent, default, catalogue, known)
            targets[name] = NamedTarget(default_target(whole, catalogue, known), frozenset(table.without))
        except FieldError as error:
            error.path = (name, *error.path)
            raise
    return targets


def _inheriting(
    table: SpecTarget, parent: SpecTarget, default: Target, catalogue: "Catalogue", locked: Target | None
) -> SpecTarget:
    """The table with what [target] states and it does not, less what cannot apply to it."""
    hardware, gpus = catalogue.hardware, _gpus(table, catalogue, locked)
    platform = table.platform or hardware.implied_platform(gpus) or (parent.platform if gpus else default.platform)
    if platform is None or (gpus and not platform.is_linux and not table.platform):
        platform = DEFAULT_PLATFORM
    for gpu in gpus or ():
        if (only := hardware.platform_of(gpu)) not in (None, platform):
            raise FieldError(f"a {gpu.name} is always {only}", "give it a target of its own, on that", ("gpus",))
    inherited = replace(parent, platform=platform)
    if platform != default.platform or table.base is not None:
        inherited = replace(inherited, base=None, python=default.python)
    if table.base:
        inherited = replace(inherited, python=None, glibc=None)
    if not platform.is_linux:
        inherited = replace(inherited, glibc=None, driver=None, gpus=None)
    elif not default.platform.is_linux:
        inherited = replace(inherited, macos=None, gpus=None)
    elif any(hardware.platform_of(gpu) not in (None, platform) for gpu in default.gpus or ()):
        inherited = replace(inherited, gpus=None)
    if gpus is not None and all(gpu.is_amd for gpu in gpus):
        inherited = replace(inherited, driver=None)
    elif gpus is None and table.driver and default.is_amd:
        inherited = replace(inherited, gpus=None)
    stated = {key: item for key, item in vars(table).items() if item is not None and key != "without"}
    return replace(inherited, **stated)


def _gpus(table: SpecTarget, catalogue: "Catalogue", locked: Target | None) -> tuple[Gpu, ...] | None:
    def gpu(name: str) -> Gpu:
        try:
            return catalogue.hardware.gpu(name)
        except BadInput:
            for known in (locked and locked.gpus) or ():
                if known.name.lower() == name.strip().lower():
                    return known
            raise

    return None if table.gpus is None else tuple(dict.fromkeys(parsed(gpu, name, ("gpus",)) for name in table.gpus))
