"""Running lockgen as a user does."""

import json
import subprocess
import sys
from dataclasses import dataclass

from tests.support.forked import can_fork, run_forked

LOCKGEN = [sys.executable, "-m", "lockgen"]


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def errors(self):
        return [finding for finding in self.json["findings"] if finding["severity"] == "error"]

    @property
    def versions(self):
        return {name: package["version"] for name, package in self.json["packages"].items()}


def run_lockgen(*args, status=0, stdin="", **options):
    """Fails the test on a traceback, or on another exit status than `status` (None takes any)."""
    if can_fork() and not options:
        result = Result(*run_forked(list(map(str, args)), stdin))
    else:
        done = subprocess.run([*LOCKGEN, *map(str, args)], input=stdin, capture_output=True, text=True, **options)
        result = Result(done.returncode, done.stdout, done.stderr)
    assert "lockgen/cli/main.py" not in result.stderr, result.stderr
    assert status is None or result.status == status, f"exit {result.status}\n{result.text}"
    return result
