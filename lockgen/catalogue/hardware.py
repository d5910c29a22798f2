"""GPUs, the code that they run, and what each CUDA asks of the driver and the compiler."""

import re
from collections.abc import Iterable
from functools import cached_property

from packaging.version import Version

from lockgen.catalogue.amd import AmdGpus
from lockgen.catalogue.rows import ArchRow, CudaRow, GpuRow
from lockgen.catalogue.store import Store
from lockgen.model.accelerator import Arch
from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.gpu_code import GpuCode
from lockgen.model.platform import Platform
from lockgen.model.target import Gpu, Target

BRAND_WORDS = {"nvidia", "geforce", "tesla", "grid"}
ARCH_PATTERN = re.compile(r"(?:sm|compute)[ _-]?([1-9]\d?)\.?(\d)[af]?|([1-9]\d?)\.(\d)[af]?")


class Hardware:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.amd = AmdGpus(store)

    def gpu(self, text: str) -> Gpu:
        """From a name as people and nvidia-smi write it, from sm_90, from 9.0 or from gfx942."""
        if amd := self.amd.of_arch(text):
            return amd
        if match := ARCH_PATTERN.fullmatch(text.strip().lower()):
            arch = int("".join(filter(None, match.groups())))
            return Gpu(f"sm_{arch}", arch)
        words = _words(text)
        found = self._leading_gpu(words)
        if found is None:
            names = {gpu.name for gpu in self._gpus.values()}
            hint = did_you_mean(" ".join(words), sorted({*names, *self.amd.names}))
            otherwise = "give its compute capability, such as sm_90 (nvidia-smi --query-gpu=compute_cap --format=csv)"
            if re.search(r"amd|radeon|instinct|gfx|\b(rx|mi) ?\d", text.lower()):
                otherwise = "give its architecture, such as gfx942 (rocm_agent_enumerator)"
            raise BadInput(f"unknown GPU {text!r}", fix=f"{hint} Or {otherwise}" if hint else otherwise)
        gpu, length = found
        if any(self._leading_gpu(words[start:]) for start in range(length, len(words))):
            raise BadInput(f"{text!r} names more than one GPU", fix="give each GPU on its own")
        return gpu

    def platform_of(self, gpu: Gpu) -> Platform | None:
        """The only platform that has this GPU, if there is but one."""
        return Platform.LINUX_AARCH64 if any(gpu.name in row.aarch64 for row in self._gpu_rows) else None

    def implied_platform(self, gpus: Iterable[Gpu] | None) -> Platform | None:
        platforms = set(map(self.platform_of, gpus or ()))
        return platforms.pop() if len(platforms) == 1 else None

    def runs(self, code: Arch, device: Arch, cuda: Version | None = None) -> bool:
        """Whether machine code for one architecture runs on a device: same major, and no newer minor.

        AMD's runs on its own architecture alone.
        """
        if isinstance(code, str) or isinstance(device, str):
            return code == device
        row = self._archs.get(device)
        if code == device or (row and row.same_as == code):
            return True
        if row and row.own_code and not (cuda and row.own_code_before_cuda and cuda >= row.own_code_before_cuda):
            return False
        return code // 10 == device // 10 and code <= device

    def loads(self, code: GpuCode, device: Arch, cuda: Version | None = None) -> bool:
        """Plain PTX compiles for any later GPU. Code for a family goes as far as machine code does."""
        if isinstance(device, str):
            return False
        if code.scope == "a":
            return device == code.arch or bool((row := self._archs.get(device)) and row.same_as == code.arch)
        return (code.ptx is not None and not code.scope and code.arch <= device) or self.runs(code.arch, device, cuda)

    def code_for(self, device: Arch, choices: Iterable[Arch], cuda: Version | None = None) -> Arch | None:
        return max((code for code in choices if self.runs(code, device, cuda)), default=None)

    def compiles(self, cuda: Version, arch: Arch) -> bool:
        """Whether this CUDA's nvcc can emit the architecture, as far as is known."""
        row = self._archs.get(arch)
        if row is None:
            return isinstance(arch, int)
        too_old = row.first_cuda is not None and cuda.release < row.first_cuda.release[: len(cuda.release)]
        return not too_old and not (row.dropped_in_cuda and cuda >= row.dropped_in_cuda)

    def first_cuda(self, arch: Arch) -> Version | None:
        return row.first_cuda if (row := self._archs.get(arch)) else None

    def supports(self, cuda: Version, device: Arch) -> bool:
        """Whether anything compiled by this CUDA can hold machine code for the device."""
        return any(self.runs(code, device, cuda) and self.compiles(cuda, code) for code in {*self._archs, device})

    def driver_floor(self, cuda: Version) -> Version | None:
        """A CUDA newer than any known needs at least what the newest known one does."""
        floors = [row.driver_floor for row in self.toolkits if row.driver_floor and row.version.major <= cuda.major]
        return max(floors, default=None)

    def newest_cuda(self, driver: Version) -> Version | None:
        """The newest toolkit that the driver supports in full: what nvidia-smi calls its CUDA version."""
        return max(
            (row.version for row in self.toolkits if row.driver and meets_floor(driver, row.driver)), default=None
        )

    def toolkit_of_ptx(self, isa: Version) -> CudaRow | None:
        """The first that emits it. An ISA that is not listed needs at least what the one before it does."""
        known = max((row.ptx for row in self.toolkits if row.ptx and row.ptx <= isa), default=None)
        return next((row for row in self.toolkits if known and row.ptx == known), None)

    def compat_toolkits(self, target: Target) -> list[CudaRow]:
        """Those whose forward-compatibility package works on the target. GPUs that are not stated are no bar."""
        if target.driver is None or not all(map(self._is_data_centre, target.gpus or ())):
            return []
        return [row for row in self.toolkits if row.driver and target.driver.major in row.compat_drivers]

    def _is_data_centre(self, gpu: Gpu) -> bool:
        """A bare architecture may stand for such a GPU."""
        rows = (row for row in self._gpu_rows if row.arch == gpu.arch and row.data_centre)
        return any(gpu.name in (*row.data_centre, f"sm_{gpu.arch}") for row in rows)

    def max_gcc(self, cuda: Version) -> int | None:
        """Of the newest known toolkit of that major that is no newer."""
        known = [row for row in self.toolkits if row.max_gcc and row.version.major == cuda.major]
        older = [row for row in known if row.version <= cuda]
        return older[-1].max_gcc if older else None

    @cached_property
    def toolkits(self) -> list[CudaRow]:
        return sorted(self._store.rows("cuda", CudaRow), key=lambda row: row.version)

    @cached_property
    def _archs(self) -> dict[Arch, ArchRow]:
        return {row.arch: row for row in self._store.rows("arch", ArchRow)}

    @cached_property
    def _gpu_rows(self) -> list[GpuRow]:
        return self._store.rows("gpu", GpuRow)

    @cached_property
    def _gpus(self) -> dict[str, Gpu]:
        gpus = {}
        for row in self._gpu_rows:
            for name in row.names:
                key = "".join(_words(name))
                gpus[re.sub(r"^[rg]tx|blackwell$", "", key)] = Gpu(name, row.arch)
                gpus[key.removesuffix("blackwell")] = gpus[key] = Gpu(name, row.arch)
        return gpus

    def _leading_gpu(self, words: list[str]) -> tuple[Gpu, int] | None:
        """What follows the name is its memory or form: A100-SXM4-80GB."""
        for length in range(len(words), 0, -1):
            if gpu := self._gpus.get("".join(words[:length])):
                return gpu, length
        return self.amd.leading(words)


def meets_floor(driver: Version, floor: Version) -> bool:
    """A driver given as 525 stands for that whole branch, so it meets 525.60.13."""
    return driver.release >= floor.release[: len(driver.release)]


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"[a-z0-9]+", text.lower()) if word not in BRAND_WORDS]
