"""Working in threads, and taking turns with other processes."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from lockgen.model.progress import Progress

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(work: Callable[[T], R], items: Iterable[T], threads: int = 16) -> list[R]:
    """A failure or an interrupt is raised at once, and what has not begun is dropped."""
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def exclusively(file: Path, progress: Progress, doing: str = "working on this environment") -> Iterator[None]:
    """The kernel drops the lock when its holder dies, so none is ever stale."""
    from filelock import FileLock, Timeout

    with ExitStack() as held:
        try:
            held.enter_context(FileLock(file).acquire(blocking=False))
        except Timeout:
            progress.say(f"Waiting for another lockgen that is {doing}")
            held.enter_context(FileLock(file).acquire())
        yield


def usable_cores() -> int:
    """macOS has no affinity."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
