import os
from types import SimpleNamespace

import psutil
import pytest

from lockgen.install.build.jobs import GB, Resources, available_resources, requested_jobs
from lockgen.model.errors import BadInput
from tests.support.builds import write_project

VERSION_2 = {
    "proc/self/cgroup": "0::/job/step\n",
    "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
    "sys/fs/cgroup/job/step/memory.max": "max\n",
    "sys/fs/cgroup/job/cpu.max": "350000 100000\n",
    "sys/fs/cgroup/job/memory.max": f"{10 * GB}\n",
    "sys/fs/cgroup/job/memory.stat": f"anon {GB}\nfile {8 * GB}\n",
}
VERSION_1 = {
    "proc/self/cgroup": "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "400000\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{10 * GB}\n",
    "sys/fs/cgroup/memory/memory.stat": f"total_rss {GB}\n",
}
UNLIMITED = VERSION_1 | {
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
}


@pytest.mark.parametrize(
    ("files", "variables", "cores", "gigabytes"),
    [
        ({}, {}, 64, 500),
        (UNLIMITED, {}, 64, 500),
        (VERSION_2, {}, 4, 9),
        (VERSION_1, {}, 4, 9),
        ({}, {"SLURM_CPUS_PER_TASK": "8", "SLURM_CPUS_ON_NODE": "32", "SLURM_MEM_PER_CPU": "2048"}, 8, 16),
        ({}, {"SLURM_CPUS_ON_NODE": "32", "SLURM_MEM_PER_NODE": "0"}, 32, 500),
        (VERSION_2, {"SLURM_MEM_PER_NODE": "4096"}, 4, 4),
    ],
)
def test_the_tightest_limit_counts(tmp_path, monkeypatch, files, variables, cores, gigabytes):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=500 * GB))
    assert available_resources(variables, write_project(tmp_path, files)) == Resources(cores, gigabytes * GB)


@pytest.mark.parametrize(("cores", "gigabytes", "jobs"), [(64, 10, 3), (2, 100, 2), (8, 1, 1)])
def test_jobs_fit_in_memory(cores, gigabytes, jobs):
    assert Resources(cores, gigabytes * GB).jobs(3) == jobs


@pytest.mark.parametrize("text", ["0", "many", "-2"])
def test_a_bad_max_jobs_is_refused(text):
    with pytest.raises(BadInput, match="MAX_JOBS"):
        requested_jobs({"MAX_JOBS": text})
