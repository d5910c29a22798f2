"""Timing commands in turns, so that a busy moment of the machine or the index falls on all alike."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

LOCKGEN = [sys.executable, "-m", "lockgen"]


@dataclass
class Job:
    name: str
    commands: list
    """Run one after another, and timed as one."""
    before: Callable[[], object] | None = None
    variables: dict = field(default_factory=dict)
    status: int = 0
    runs: list = field(default_factory=list)

    @property
    def seconds(self):
        return statistics.median(seconds for seconds, _ in self.runs)

    @property
    def megabytes(self):
        return max(peak for _, peak in self.runs) / 1e6

    def run(self):
        if self.before:
            self.before()
        os.sync()
        results = [self._one(command) for command in self.commands]
        return sum(seconds for seconds, _ in results), max(peak for _, peak in results)

    def _one(self, command):
        variables = os.environ | {name: str(value) for name, value in self.variables.items()}
        peak, ended = [0], threading.Event()

        def watch(pid):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                while not ended.wait(0.02):
                    peak.append(process.memory_info().rss)

        with tempfile.TemporaryFile("w+") as log:
            started = time.perf_counter()
            with subprocess.Popen(list(map(str, command)), env=variables, stdout=log, stderr=log) as process:
                threading.Thread(target=watch, args=(process.pid,)).start()
                process.wait()
            seconds = time.perf_counter() - started
            ended.set()
            if process.returncode != self.status:
                log.seek(0)
                raise SystemExit(f"{self.name} exited {process.returncode}:\n{log.read()[-3000:]}")
        return seconds, max(peak)


def in_turns(rounds, *jobs):
    for _ in range(rounds):
        for job in jobs:
            job.runs.append(job.run())
    for job in jobs:
        times = sorted(seconds for seconds, _ in job.runs)
        spread = f"({times[0]:.2f} to {times[-1]:.2f})"
        print(f"{job.name:<42} {job.seconds:7.2f} s {spread:<20} {job.megabytes:5.0f} MB", flush=True)


def bar(text, value, limit, *, at_least=False):
    met = value >= limit if at_least else value <= limit
    print(f"  {'met   ' if met else 'MISSED'} {text}: {value:.2f} ({'at least' if at_least else 'at most'} {limit})")


def remove(*paths: Path):
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
