import _thread
import asyncio
import threading

from lockgen.backends.conda import rattler_calls


def test_a_thread_of_the_host_program_is_not_waited_for(monkeypatch):
    started, ending, pauses = threading.Event(), threading.Event(), []
    _thread.start_new_thread(lambda: (started.set(), ending.wait()), ())
    started.wait()
    monkeypatch.setattr(rattler_calls.time, "sleep", pauses.append)
    try:
        assert rattler_calls.run_rattler(asyncio.sleep(0, "result")) == "result"
    finally:
        ending.set()
    assert pauses == []
