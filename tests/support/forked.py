"""Runs lockgen in a process of its own that is forked from a warm one, since starting Python is half of most tests."""

import os
import sys
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory


def _read_at_start():
    return {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LC_", "LANG", "LD_"))}


_AT_START = _read_at_start()


def can_fork():
    """Not where a test has set a variable that only a new interpreter would read."""
    return _read_at_start() == _AT_START


@cache
def _context():
    context = get_context("forkserver")
    context.set_forkserver_preload([__name__, "tests.support.warm"])
    return context


def run_forked(arguments, stdin):
    """Its status, stdout and stderr."""
    with TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_text(stdin)
        process = _context().Process(target=_run, args=(arguments, dict(os.environ), os.getcwd(), streams))
        process.start()
        process.join()
        return process.exitcode, streams[1].read_text(), streams[2].read_text()


def _run(arguments, variables, folder, streams):
    from lockgen.cli.main import main

    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    sys.stdin.close()
    for number, stream in enumerate(streams):
        os.dup2(os.open(stream, os.O_WRONLY | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY), number)
        os.set_inheritable(number, True)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdin.buffer.raw.name = "<stdin>"
    sys.argv = ["lockgen", *arguments]
    main()
