"""Parse on all cores.

The workers are fresh interpreters on pipes: a fork is unsafe beside threads, and `multiprocessing` would run the
caller's main module again.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from lockgen.scan.imports.parse import summarise
from lockgen.scan.imports.summary import Summary

Job = tuple[bytes, str, str]
"""Source, module and path."""

_BYTES_PER_WORKER = 2**18
_BYTES_BEFORE_WORKERS = 2**21
_MOST_WORKERS = 8


class Workers:
    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        self._parsed = 0
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._most = min(cores, _MOST_WORKERS)

    def summarise(self, jobs: Sequence[Job]) -> list[Summary]:
        size = sum(len(job[0]) for job in jobs)
        self._parsed += size
        count = min(self._most, len(jobs), size // _BYTES_PER_WORKER)
        if count < 2 or self._parsed < _BYTES_BEFORE_WORKERS:
            return _summarise_all(jobs)
        start = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import serve; serve()"
        while len(self._processes) < count:
            command = [sys.executable, "-I", "-c", start]
            pipe = subprocess.PIPE
            self._processes.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL))
        order = sorted(range(len(jobs)), key=lambda index: len(jobs[index][0]))
        shares = [order[first::count] for first in range(count)]
        with ThreadPoolExecutor(count) as pool:
            answers = list(pool.map(_ask, self._processes, ([jobs[index] for index in share] for share in shares)))
        done = {i: s for share, answer in zip(shares, answers, strict=True) for i, s in zip(share, answer, strict=True)}
        return [done[index] for index in range(len(jobs))]

    def close(self) -> None:
        while self._processes:
            with suppress(BrokenPipeError), self._processes.pop() as process:
                process.kill()


def _ask(process: "subprocess.Popen[bytes]", jobs: Sequence[Job]) -> list[Summary]:
    assert process.stdin and process.stdout
    try:
        pickle.dump(jobs, process.stdin)
        process.stdin.flush()
        answer: list[Summary] = pickle.load(process.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        return _summarise_all(jobs)
    return answer


def _summarise_all(jobs: Sequence[Job]) -> list[Summary]:
    collecting = gc.isenabled()
    gc.disable()
    try:
        return [summarise(*job) for job in jobs]
    finally:
        if collecting:
            gc.enable()


def serve() -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        pickle.dump(_summarise_all(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
