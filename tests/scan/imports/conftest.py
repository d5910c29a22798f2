import subprocess
import sys
from textwrap import dedent

import pytest

from lockgen.scan.imports.release import Reader
from lockgen.scan.imports.wheel import WheelFiles
from tests.support.wheels import make_wheel


def _dedented(files):
    return {path: dedent(text) if isinstance(text, str) else text for path, text in files.items()}


@pytest.fixture
def reader():
    with Reader() as opened:
        yield opened


@pytest.fixture
def release(reader):
    """A release read from a generated wheel."""

    def make(name, files, requires=()):
        _, wheel = make_wheel(name, "1.0", files=_dedented(files))
        return reader.release(name, WheelFiles(lambda first, last: wheel[first : last + 1], len(wheel)), requires)

    return make


@pytest.fixture
def interpreter(tmp_path):
    """Runs code beside the given files, with no site-packages. Gives the last line of the error, if any."""

    def run(code, files):
        for path, text in _dedented(files).items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(text.encode() if isinstance(text, str) else text)
        done = subprocess.run([sys.executable, "-SEB", "-c", code], cwd=tmp_path, capture_output=True, text=True)
        return done.stderr.splitlines()[-1] if done.returncode else None

    return run
