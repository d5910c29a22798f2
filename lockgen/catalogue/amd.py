"""AMD's GPUs, by the names that people and ROCm's tools give them."""

import re
from functools import cached_property

from lockgen.catalogue.rows import AmdGpuRow
from lockgen.catalogue.store import Store
from lockgen.model.accelerator import GFX
from lockgen.model.target import Gpu

_BRAND_WORDS = {"amd", "ati", "instinct", "radeon", "pro", "ai", "tm"}
_WITH_FEATURES = re.compile(rf"({GFX})(?::\w+[+-])*")


class AmdGpus:
    def __init__(self, store: Store) -> None:
        self._store = store

    def of_arch(self, text: str) -> Gpu | None:
        """From gfx90a, or from gfx90a:sramecc+:xnack- as torch prints it."""
        match = _WITH_FEATURES.fullmatch(text.strip().lower())
        return Gpu(match[1], match[1]) if match else None

    def leading(self, words: list[str]) -> tuple[Gpu, int] | None:
        """The GPU that these lower-case words start with, and how many of them name it."""
        for length in range(len(words), 0, -1):
            if gpu := self._by_key.get(_key(words[:length])):
                return gpu, length
        return None

    def named(self, text: str) -> Gpu | None:
        found = self.leading(_words(text))
        return found and found[0]

    @property
    def names(self) -> list[str]:
        return [name for row in self.rows for name in row.names]

    def is_integrated(self, gpu: Gpu) -> bool:
        return any(row.integrated for row in self.rows if row.arch == gpu.arch)

    def stand_in(self, gpu: Gpu) -> str | None:
        return next((row.runs_as for row in self.rows if row.arch == gpu.arch and row.runs_as), None)

    @cached_property
    def rows(self) -> list[AmdGpuRow]:
        return self._store.rows("amd_gpu", AmdGpuRow)

    @cached_property
    def _by_key(self) -> dict[str, Gpu]:
        keyed = {_key(_words(name)): Gpu(name, row.arch) for row in self.rows for name in row.names}
        return {key.removeprefix("rx"): gpu for key, gpu in keyed.items()} | keyed


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower())


def _key(words: list[str]) -> str:
    return "".join(word for word in words if word not in _BRAND_WORDS)
