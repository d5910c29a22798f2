"""A target as typed on a command line or passed to the API."""

from collections.abc import Sequence
from dataclasses import replace

from lockgen.catalogue.catalogue import Catalogue
from lockgen.formats.values import parse_driver, parse_glibc, parse_platform, parse_python
from lockgen.model.errors import BadInput
from lockgen.model.target import Gpu, require_one_maker
from lockgen.scan.machine import TargetHints

_NO_GPU = {"none", "cpu"}


def parse_hints(
    catalogue: Catalogue,
    python: str | None = None,
    gpus: Sequence[str] | None = None,
    driver: str | None = None,
    glibc: str | None = None,
    base: str | None = None,
    platform: str | None = None,
) -> TargetHints:
    hints = TargetHints(
        python=parse_python(python) if python else None,
        glibc=parse_glibc(glibc) if glibc else None,
        driver=parse_driver(driver) if driver else None,
        gpus=None if gpus is None else _gpus(gpus, catalogue),
        base=base.strip() if base else None,
        platform=parse_platform(platform) if platform else None,
    )
    require_one_maker(hints.gpus or (), hints.driver)
    for gpu in hints.gpus or ():
        if hints.platform and (only := catalogue.hardware.platform_of(gpu)) not in (None, hints.platform):
            raise BadInput(f"a {gpu.name} is always {only}, not {hints.platform}", fix="leave out --platform")
    for flag, given in (("--gpu", hints.gpus), ("--driver", driver), ("--glibc", glibc), ("--base", base)):
        if given and hints.platform and not hints.platform.is_linux:
            raise BadInput(f"{flag} does not apply to {hints.platform}", fix=f"leave out {flag}")
    # Set here, so that it goes before what a plan or this machine would say.
    return replace(hints, platform=hints.platform or catalogue.hardware.implied_platform(hints.gpus))


def _gpus(texts: Sequence[str], catalogue: Catalogue) -> tuple[Gpu, ...]:
    names = [name.strip() for text in texts for name in text.split(",") if name.strip()]
    real = [name for name in names if name.lower() not in _NO_GPU]
    if real and len(real) < len(names):
        raise BadInput("the target cannot have both a GPU and none", fix="leave out --gpu none")
    return tuple(dict.fromkeys(map(catalogue.hardware.gpu, real)))
