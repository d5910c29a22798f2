"""Runs a build so that no compiler outlives the lockgen that wanted it, even after `kill -9`.

The build runs in a session of its own under a small second process, which holds one end of a pipe. However lockgen
ends, the pipe closes, and that process ends the session. A process group would not do: ninja makes one for each job.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_POLL_SECONDS = 0.1


def run_supervised(
    command: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path, guard: Path, on_line: Callable[[str], None]
) -> int:
    """Append the command's output to `log`, and return its exit status. `guard` stays locked while any of it runs."""
    order = {"command": list(command), "cwd": str(cwd), "env": dict(env), "guard": str(guard)}
    with log.open("ab") as output, log.open(encoding="utf-8", errors="replace") as lines:
        lines.seek(0, os.SEEK_END)
        supervisor = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[3],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        assert supervisor.stdin is not None
        try:
            supervisor.stdin.write(json.dumps(order).encode() + b"\n")
            supervisor.stdin.flush()
            while True:
                ended = supervisor.poll() is not None
                for line in lines.readlines():
                    on_line(line)
                if ended:
                    return supervisor.returncode
                time.sleep(_POLL_SECONDS)
        finally:
            supervisor.kill()
            _end_session(supervisor.pid)
            supervisor.wait()
            with suppress(BrokenPipeError):
                supervisor.stdin.close()


def _end_session(session: int) -> None:
    """Kill the session's other processes, and those that they start meanwhile."""
    killed = {session}
    while members := set(_members(session)) - killed:
        for pid in members:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        killed |= members


def _members(session: int) -> Iterator[int]:
    import psutil

    for pid in psutil.pids():
        with suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == session:
                yield pid


def _supervise() -> int:
    from filelock import FileLock

    order = json.loads(sys.stdin.readline())
    with FileLock(order["guard"]):
        build = subprocess.Popen(order["command"], cwd=order["cwd"], env=order["env"], stdin=subprocess.DEVNULL)

        def end_when_abandoned() -> None:
            os.read(0, 1)
            build.kill()

        threading.Thread(target=end_when_abandoned, daemon=True).start()
        status = build.wait()
        _end_session(os.getpid())
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(_supervise())
