"""This machine, or another one as nvidia-smi described it."""

import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.errors import BadInput, Undecided, did_you_mean
from lockgen.model.machine import Nvcc
from lockgen.model.platform import Platform
from lockgen.model.problem import Code, Problem
from lockgen.model.target import DEFAULT_GLIBC, DEFAULT_MACOS, Gpu, Target
from lockgen.scan.amd import local_amd

SMI_SECONDS = 120
"""With many GPUs, or without persistence mode, nvidia-smi takes seconds for each."""
_DRIVER = r"\d{3}\.\d+(?:\.\d+)?"
_GPU_NAMES = (
    re.compile(r"^\|\s+\d+\s+(\S.*?)\s+(?:On|Off|TCC|WDDM)\s+\|", re.M),  # the table
    re.compile(r"^\s*Product Name\s*:\s*(.+?)\s*$", re.M),  # -q
    re.compile(r"^GPU \d+: (.+?)\s*(?:\(UUID.*)?$", re.M),  # -L
    re.compile(r"(?:^|, ?)((?:NVIDIA|Tesla|GeForce|Quadro|GRID) [^,\n|]+?)\s*(?:,|$)", re.M),  # --format=csv
)


@dataclass(frozen=True)
class TargetHints:
    """What a user or a file said of the target."""

    python: Version | None = None
    glibc: Version | None = None
    driver: Version | None = None
    gpus: tuple[Gpu, ...] | None = None
    base: str | None = None
    platform: Platform | None = None

    def over(self, weaker: "TargetHints") -> "TargetHints":
        return replace(weaker, **{name: value for name, value in vars(self).items() if value is not None})


def parse_nvidia_smi(text: str, catalogue: Catalogue) -> TargetHints:
    """The plain table, `-q`, `-L` or a CSV query. Of several machines' output, the oldest driver and every GPU."""
    drivers = re.findall(rf"(?:Driver|KMD) Version\s*:\s*({_DRIVER})", text)
    drivers = drivers or re.findall(rf"(?:^|, ?)({_DRIVER})\s*(?:,|$)", text, re.M)
    names = next(filter(None, (pattern.findall(text) for pattern in _GPU_NAMES)), [])
    if not names:
        raise BadInput("this does not name a GPU as nvidia-smi does", fix="nvidia-smi -q > node.txt")
    gpus = [_gpu(name, text, catalogue) for name in dict.fromkeys(names)]
    return TargetHints(driver=min(map(Version, drivers), default=None), gpus=tuple(dict.fromkeys(gpus)))


def _gpu(name: str, text: str, catalogue: Catalogue) -> Gpu:
    # The table cuts a long name short, and "RTX 40..." or "RTX A..." could be one of several.
    whole_words = name.rpartition(" ")[0] if re.search(r"[A-Za-z ]\d{0,2}\.\.\.$", name) else name.rstrip(". ")
    try:
        return catalogue.hardware.gpu(whole_words)
    except BadInput:
        if capability := re.search(rf"{re.escape(name)},.*?\b(\d{{1,2}}\.\d)\b(?![.\d])", text):
            return catalogue.hardware.gpu(capability[1])
        if name.endswith("..."):
            raise BadInput(f"nvidia-smi cut the name {name!r} short", fix="nvidia-smi -q > node.txt") from None
        raise


def local_nvidia(catalogue: Catalogue) -> TargetHints:
    """Nothing where there is no working driver. Raises Undecided where that cannot be told."""
    # Drivers before 510 do not know compute_cap.
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        try:
            query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
            done = subprocess.run(query, capture_output=True, text=True, timeout=SMI_SECONDS, check=True)
            return parse_nvidia_smi(done.stdout, catalogue)
        except subprocess.TimeoutExpired:
            message = f"nvidia-smi did not answer in {SMI_SECONDS} seconds, so the GPU and driver here are unknown"
            raise Undecided(Problem.plain(Code.SYSTEM, message, fix="pass --gpu and --driver")) from None
        except (OSError, subprocess.SubprocessError, BadInput):
            continue
    return TargetHints()


def local_gpus(catalogue: Catalogue, *, amd_first: bool = False) -> TargetHints:
    """Those of one maker, by default NVIDIA's where a machine has both. Raises Undecided where that cannot be told."""
    if not amd_first and (nvidia := local_nvidia(catalogue)).gpus:
        return nvidia
    if amd := local_amd(catalogue):
        return TargetHints(gpus=amd)
    return local_nvidia(catalogue) if amd_first else TargetHints()


def find_nvcc(prefix: Path) -> Nvcc | None:
    """In the order of torch.utils.cpp_extension, once the environment is activated."""
    # `create` puts the toolkit that activation makes CUDA_HOME in opt/cuda.
    homes = [prefix / "opt/cuda", os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")]
    candidates = [Path(home, "bin/nvcc") for home in (*homes, prefix) if home]
    candidates.append(Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"))
    return next((Nvcc(cuda, nvcc) for nvcc in candidates if (cuda := toolkit_of(nvcc))), None)


def toolkit_of(tool: Path) -> Version | None:
    """The CUDA that an nvcc or a ptxas is from."""
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run([tool, "--version"], capture_output=True, errors="replace", timeout=10).stdout
        if release := re.search(r"release (\d+\.\d+)", said):
            return Version(release[1])
    return None


def local_glibc() -> Version | None:
    try:
        return Version((os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc "))
    except (ValueError, OSError, AttributeError):
        return None


def local_platform() -> Platform | None:
    """None on a system that lockgen cannot install on."""
    return Platform.of(platform.system(), platform.machine())


def local_macos() -> Version | None:
    major = platform.mac_ver()[0].partition(".")[0]
    # A Python built for macOS 10 is told 10.16 by every later one.
    return Version(major) if major.isdigit() and int(major) > 10 else None


def local_python() -> Version:
    """That of the active environment, or else lockgen's own."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if prefix := os.environ.get(variable):
            for folder in Path(prefix, "lib").glob("python3.*"):
                if not folder.is_symlink() and (match := re.fullmatch(r"python(3\.\d+)", folder.name)):
                    return Version(match[1])
    return Version(f"{sys.version_info.major}.{sys.version_info.minor}")


def complete_target(hints: TargetHints, catalogue: Catalogue, *, to_install: bool = False) -> tuple[Target, list[str]]:
    """Fill the gaps from the base image, then from this machine. Also returns what was assumed.

    A Mac stands for the target only where the stack is meant `to_install` and nothing given speaks of Linux.
    """
    assumptions = []
    if hints.base:
        if not (image := catalogue.images.find(hints.base)):
            raise unknown_image(hints.base, catalogue)
        hints = hints.over(TargetHints(python=image.python, glibc=image.glibc))
    python, glibc, driver, gpus = hints.python, hints.glibc, hints.driver, hints.gpus
    if python is None:
        python = local_python()
        assumptions.append(f"Python {python}, as on this machine (--python).")
    system = _platform_of(hints, catalogue, to_install)
    if not hints.platform and system != Platform.LINUX_64:
        assumptions.append(
            f"{system}, as {'the GPU implies' if system != local_platform() else 'on this machine'} (--platform)."
        )
    if not system.is_linux:
        macos = local_macos() or DEFAULT_MACOS
        return Target(python, system, gpus=(), macos=macos), [*assumptions, f"macOS {macos} or later."]
    # Another platform is another machine, of which this one tells nothing.
    is_like_here = system == (local_platform() or system)
    if glibc is None and not hints.base and is_like_here and (glibc := local_glibc()):
        assumptions.append(f"glibc {glibc}, as on this machine (--glibc).")
    elif glibc is None and not hints.base and not is_like_here:
        glibc = DEFAULT_GLIBC
        assumptions.append(f"glibc {glibc} (--glibc).")
    if gpus is None or (gpus and driver is None and not gpus[0].is_amd):
        # Whoever gives a driver or an NVIDIA GPU does not mean this machine's AMD one.
        detect = local_nvidia if gpus or driver else local_gpus
        here = detect(catalogue) if is_like_here else TargetHints()
        if gpus is None and here.gpus:
            gpus = here.gpus
            assumptions.append(f"{', '.join(map(str, gpus))}, as on this machine (--gpu).")
        if driver is None and here.driver:
            driver = here.driver
            assumptions.append(f"Driver {driver}, as on this machine (--driver).")
        is_amd = bool(gpus and gpus[0].is_amd)
        if unknown := [name for name, value in (("GPU", gpus), ("driver", driver)) if value is None and not is_amd]:
            flags = " and ".join(f"--{name.lower()}" for name in unknown)
            skipped = "checks: neither was" if unknown[1:] else "check: none was"
            assumptions.append(f"Skipped the {' and '.join(unknown)} {skipped} detected. Pass {flags} to check.")
    return Target(python, system, glibc, driver, gpus, hints.base), assumptions


def _platform_of(hints: TargetHints, catalogue: Catalogue, to_install: bool) -> Platform:
    if stated := hints.platform or catalogue.hardware.implied_platform(hints.gpus):
        return stated
    here = local_platform() or Platform.LINUX_64
    means_linux = not to_install or hints.gpus or hints.driver or hints.glibc or hints.base
    return Platform.LINUX_64 if means_linux and not here.is_linux else here


def unknown_image(reference: str, catalogue: Catalogue) -> BadInput:
    record = f"run `lockgen catalogue record-image {reference}` inside it"
    guess = did_you_mean(reference, [image.reference for image in catalogue.images.every()])
    return BadInput(
        f"the catalogue does not know the image {reference}", fix=f"{guess} If not, {record}" if guess else record
    )
