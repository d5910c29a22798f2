"""This machine's AMD GPUs and its ROCm, as ROCm's own tools describe them."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.errors import Undecided
from lockgen.model.problem import Code, Problem
from lockgen.model.target import Gpu

TOOL_SECONDS = 120
_QUERIES = (("rocminfo",), ("amd-smi", "static", "--asic"), ("rocm_agent_enumerator",))
"""rocminfo comes first, since it lists what the runtime sees. The others need no access to /dev/kfd."""
_DEVICE_START = re.compile(r"^\W*(?:Agent \d+|GPU: *\d+|\"gpu\": *\d+)", re.M)
_ARCH = re.compile(r"^\W*(?:(?:Name|TARGET_GRAPHICS_VERSION)\W+)?(gfx[\w:+-]+)\W*$", re.M | re.I)
_NAME = re.compile(r"^\W*Market(?:ing)?[ _]Name\W+(.*)$", re.M | re.I)
_CPU_AGENT = re.compile(r"^\W*Device Type: +(?!GPU)\w", re.M)


class SystemRocm(NamedTuple):
    home: Path
    version: Version


def parse_amd_tools(text: str, catalogue: Catalogue) -> tuple[Gpu, ...]:
    """The GPUs that torch would be run on, from the output of rocminfo, `amd-smi static` or rocm_agent_enumerator."""
    devices = (part for part in _DEVICE_START.split(text) if not _CPU_AGENT.search(part))
    gpus = tuple(dict.fromkeys(gpu for part in devices for gpu in _gpus_in(part, catalogue)))
    # Most Ryzens have a little GPU, which nobody means to use beside a card.
    return tuple(gpu for gpu in gpus if not catalogue.hardware.amd.is_integrated(gpu)) or gpus


def _gpus_in(device: str, catalogue: Catalogue) -> Iterator[Gpu]:
    """The architecture decides. Early releases of amd-smi give none, and many cards are only "Radeon Graphics"."""
    amd = catalogue.hardware.amd
    named = amd.named(name[1]) if (name := _NAME.search(device)) else None
    by_arch = list(filter(None, map(amd.of_arch, _ARCH.findall(device))))
    for gpu in by_arch or filter(None, [named]):
        yield named if named and named.arch == gpu.arch else gpu


def local_amd(catalogue: Catalogue) -> tuple[Gpu, ...]:
    """Nothing where no tool finds one. Raises Undecided where that cannot be told."""
    for tool, *arguments in _QUERIES:
        if (program := _find(tool)) and (gpus := parse_amd_tools(_output(program, *arguments), catalogue)):
            served, amd = catalogue.torches.amd_archs, catalogue.hardware.amd
            return tuple(
                gpu for gpu in _as_overridden(gpus, catalogue) if gpu.arch in served or not amd.is_integrated(gpu)
            )
    return ()


def _as_overridden(gpus: tuple[Gpu, ...], catalogue: Catalogue) -> tuple[Gpu, ...]:
    """With HSA_OVERRIDE_GFX_VERSION=10.3.0 the runtime loads gfx1030's code, whatever the card."""
    match = re.fullmatch(r"(\d{1,2})\.(\d)\.(\d{1,2})", os.environ.get("HSA_OVERRIDE_GFX_VERSION", "").strip())
    forced = match and catalogue.hardware.amd.of_arch(f"gfx{match[1]}{match[2]}{int(match[3]):x}")
    return (forced,) if forced and any(gpu.arch != forced.arch for gpu in gpus) else gpus


def find_rocm() -> SystemRocm | None:
    """The one that torch.utils.cpp_extension would compile with."""
    if (hipcc := _find("hipcc")) and (match := re.search(r"HIP version: *(\d+\.\d+)", _output(hipcc, "--version"))):
        home = _stated_home() or hipcc.resolve().parents[1]
        return SystemRocm(home.parent if home.name == "hip" else home, Version(match[1]))
    return None


def _stated_home() -> Path | None:
    stated = os.environ.get("ROCM_HOME") or os.environ.get("ROCM_PATH")
    return Path(stated).absolute() if stated else None


def _find(tool: str) -> Path | None:
    """ROCm's installer leaves its tools off PATH. A compiler must be the stated ROCm's own."""
    home = _stated_home()
    others = [] if home and tool == "hipcc" else [*os.get_exec_path(), "/opt/rocm/bin"]
    found = shutil.which(tool, path=os.pathsep.join([*([str(home / "bin")] if home else []), *others]))
    return Path(found) if found else None


def _output(program: Path, *arguments: str) -> str:
    try:
        return subprocess.run(
            [program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=TOOL_SECONDS
        ).stdout
    except subprocess.TimeoutExpired:
        message = f"{program.name} did not answer in {TOOL_SECONDS} seconds"
        raise Undecided(Problem.plain(Code.SYSTEM, message, fix="check the amdgpu driver, or pass --gpu")) from None
    except OSError:
        return ""
