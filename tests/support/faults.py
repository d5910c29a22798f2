"""Real faults: a kill at a chosen step, and file systems that are full or read-only."""

import subprocess
import sys

import pytest

# An audit hook runs just before the operation that it is told of.
_KILLED_AT = """
import os, signal, sys

left, folder = int(sys.argv.pop(1)), sys.argv.pop(1)

def count(event, arguments):
    global left
    if event == "os.rename" and os.path.abspath(arguments[1]).startswith(folder):
        if (left := left - 1) < 0:
            os.killpg(0, signal.SIGKILL)

sys.addaudithook(count)
from lockgen.cli.main import main
main()
"""


def killed_at(step, folder, *words):
    """Runs lockgen, and kills it just before it puts a file into `folder` for the nth time. False if it got through."""
    command = [sys.executable, "-c", _KILLED_AT, *map(str, (step, folder, *words))]
    done = subprocess.run(command, start_new_session=True, capture_output=True, text=True)
    assert done.returncode in (0, -9), done.stderr
    return bool(done.returncode)


def with_mounts(script, *arguments):
    """Runs a script whose mounts go with it."""
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", "/mnt"], capture_output=True).returncode:
        pytest.skip("this user cannot make a mount namespace")
    return subprocess.run(["unshare", "-rm", "bash", "-c", script, "-", *arguments], capture_output=True, text=True)
