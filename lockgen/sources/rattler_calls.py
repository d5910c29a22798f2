"""Calls into rattler, which is asynchronous and runs threads of its own."""

import sys
import threading
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_rattler(call: Coroutine[Any, Any, T]) -> T:
    import asyncio

    try:
        return asyncio.run(call)
    finally:
        _wait_for_foreign_threads()


def _wait_for_foreign_threads() -> None:
    """The thread that delivered the result may still be in Python code; exiting under it crashes the interpreter."""
    deadline = time.monotonic() + 2
    while time.monotonic() < deadline:
        if sys._current_frames().keys() <= {thread.ident for thread in threading.enumerate()}:
            return
        time.sleep(0.001)
