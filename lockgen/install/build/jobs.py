"""How many compilers may run at once, from the cores and memory that this process may really use."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from lockgen.model.errors import BadInput
from lockgen.runtime.concurrency import usable_cores
from lockgen.scan.distribution import text_or_empty

GB = 1024**3
_MB = 1024**2


@dataclass(frozen=True)
class Resources:
    cores: int
    memory: int
    """Free bytes."""

    def jobs(self, gb_per_job: float) -> int:
        return max(1, min(self.cores, int(self.memory / (gb_per_job * GB))))


def available_resources(environ: Mapping[str, str] = os.environ, root: Path = Path("/")) -> Resources:
    """The tightest of the machine's, its cgroups' and Slurm's limits. `root` holds proc and sys."""
    import psutil

    groups = list(_cgroups(root))
    slurm_cores = _number(environ.get("SLURM_CPUS_PER_TASK")) or _number(environ.get("SLURM_CPUS_ON_NODE"))
    cores = min(filter(None, [usable_cores(), slurm_cores, *map(_core_quota, groups)]))
    slurm_mb = _number(environ.get("SLURM_MEM_PER_NODE")) or (_number(environ.get("SLURM_MEM_PER_CPU")) or 0) * cores
    memories = [psutil.virtual_memory().available, slurm_mb * _MB or None, *map(_memory_left, groups)]
    return Resources(cores, min(memory for memory in memories if memory is not None))


def requested_jobs(*environments: Mapping[str, str]) -> int | None:
    """MAX_JOBS, from the first environment that sets it."""
    text = next((env["MAX_JOBS"] for env in environments if env.get("MAX_JOBS")), None)
    if text is not None and not _number(text):
        raise BadInput(f"MAX_JOBS is {text!r}; it must be a whole number above 0")
    return _number(text)


def _cgroups(root: Path) -> Iterator[Path]:
    """This process's cgroups, of either version, and all above them: a limit may sit at any level."""
    for line in text_or_empty(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            yield root / "sys/fs/cgroup" / controllers / level


def _core_quota(group: Path) -> int | None:
    version_1 = [text_or_empty(group / f"cpu.cfs_{key}_us") for key in ("quota", "period")]
    words = text_or_empty(group / "cpu.max").split() or version_1
    quota, period = _number(words[0]), _number(words[-1])
    return math.ceil(quota / period) if quota and period else None


def _memory_left(group: Path) -> int | None:
    limit = _number(text_or_empty(group / "memory.max") or text_or_empty(group / "memory.limit_in_bytes"))
    if limit is None:
        return None
    # Not the group's usage: that counts file caches, which the kernel gives up when memory is wanted.
    stat = dict(line.split() for line in text_or_empty(group / "memory.stat").splitlines())
    return max(0, limit - (_number(stat.get("anon") or stat.get("total_rss")) or 0))


def _number(text: str | None) -> int | None:
    return int(text) if text and text.strip().isdecimal() else None
