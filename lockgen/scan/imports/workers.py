"""Parse on all cores.

The workers are fresh interpreters on pipes: a fork is unsafe beside threads, and `multiprocessing` would run the
caller's main module again.
"""

import gc
import pickle
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import get_ident

from lockgen.runtime.concurrency import usable_cores
from lockgen.scan.imports.parse import summarise
from lockgen.scan.imports.summary import Summary

Job = tuple[bytes, str, str]
"""Source, module and path."""

_BYTES_PER_BATCH = 2**17
_BYTES_BEFORE_WORKERS = 2**21
_MOST_WORKERS = 8


class Workers:
    def __init__(self) -> None:
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        """By the thread that talks to each."""
        self._parsed = 0
        self._count = min(usable_cores(), _MOST_WORKERS)
        self._threads = ThreadPoolExecutor(self._count)

    def summarise(self, jobs: Iterable[Job]) -> list[Summary]:
        """Each batch is handed out once it is full, so parsing goes on while `jobs` waits for the network."""
        handed_out, batch, size = [], [], 0
        for job in jobs:
            batch.append(job)
            size += len(job[0])
            self._parsed += len(job[0])
            if size >= _BYTES_PER_BATCH and self._parsed >= _BYTES_BEFORE_WORKERS and self._count > 1:
                handed_out.append(self._threads.submit(self._in_worker, batch))
                batch, size = [], 0
        rest = _summarise_all(batch)
        return [summary for each in handed_out for summary in each.result()] + rest

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes.values():
            with suppress(BrokenPipeError), process:
                process.kill()

    def _in_worker(self, jobs: Sequence[Job]) -> list[Summary]:
        if get_ident() not in self._processes:
            start = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import serve; serve()"
            command, pipe = [sys.executable, "-I", "-c", start], subprocess.PIPE
            self._processes[get_ident()] = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        return _ask(self._processes[get_ident()], jobs)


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
