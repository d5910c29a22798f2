"""Calls into rattler, which is asynchronous and runs threads of its own."""

import sys
import threading
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_rattler(call: Coroutine[Any, Any, T]) -> T:
    import asyncio

    not_ours = _foreign_threads()
    try:
        return asyncio.run(call)
    finally:
        # The thread that delivered the result may still be in Python code; exiting under it crashes the interpreter.
        deadline = time.monotonic() + 2
        while _foreign_threads() - not_ours and time.monotonic() < deadline:
            time.sleep(0.001)


def _foreign_threads() -> set[int]:
    return set(sys._current_frames()) - {thread.ident for thread in threading.enumerate()}
