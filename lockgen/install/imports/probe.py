"""Imports modules in an environment's own Python, and tells how each failure came about."""

import json
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from lockgen.install.imports.entries import Entry
from lockgen.install.run import inside
from lockgen.scan.distribution import text_or_empty
from lockgen.session import Session

SECONDS = 300
"""For one module. A first import compiles all that it reads, perhaps on a slow shared disk."""
_LINES_SHOWN, _LONGEST_LINE = 8, 200
_HANG, _ENDED = "Timeout", "Ended"
_NO_DRIVER = re.compile(
    r"(libcuda|libnvidia-ml|libnvcuvid)\.so\S*:? cannot|no NVIDIA driver|No CUDA GPUs are available|\b0 active drivers"
    r"|no CUDA-capable device|driver version is insufficient|NVML Shared Library Not Found|CUDA_ERROR_NO_DEVICE",
    re.IGNORECASE,
)
_NO_LIBRARY = re.compile(r"(\S+\.so[.\d]*(?=: cannot open shared object file)|(?<=Library not loaded: )\S+)")
_FRAME = re.compile(r'File ".*/(?:site|dist)-packages/(.+?)(?:/__init__)?\.py", line (\d+)')


@dataclass(frozen=True)
class Failure:
    entry: Entry
    kind: str
    """The exception's class, or how the process ended."""
    message: str
    frames: tuple[tuple[str, int], ...]
    """Module and line, outermost first."""
    named: tuple[str, ...]
    """Modules that the exception, or the line that raised it, refers to."""
    lines: tuple[str, ...]
    """The end of the traceback."""

    @property
    def error(self) -> str:
        """On one line."""
        first = next(filter(None, map(str.strip, self.message.splitlines())), "")
        text = first if self.kind in (_HANG, _ENDED) else f"{self.kind}: {first}".removesuffix(": ")
        # It goes into the lock, where a path of this machine means nothing.
        text = re.sub(r"/[^'\"()]*/(?:(?:site|dist)-packages|lib/python[\d.]+)/", "", text)
        return "".join(filter(str.isprintable, text))[:_LONGEST_LINE]

    @property
    def needs_driver(self) -> bool:
        return bool(_NO_DRIVER.search(self.message))

    @property
    def absent_library(self) -> str | None:
        return found[1] if (found := _NO_LIBRARY.search(self.message)) else None

    @property
    def absent_module(self) -> str | None:
        return self.named[0] if self.kind == "ModuleNotFoundError" and self.named else None

    @property
    def hangs(self) -> bool:
        return self.kind == _HANG


def failures(session: Session, prefix: Path, entries: Sequence[Entry]) -> Iterator[Failure]:
    """One process takes them all, to load torch once. A failure counts only where it comes first in a process."""
    left = list(entries)
    while left:
        with session.progress.task(f"Importing {', '.join(dict.fromkeys(each.package for each in left))}"[:80]):
            passed, failure = _run(prefix, left)
        left = left[passed:]
        if failure and not passed:
            yield failure
            left = [each for each in left if each.package != failure.entry.package]


def _run(prefix: Path, entries: Sequence[Entry]) -> tuple[int, Failure | None]:
    """How many were imported, and what stopped the next."""
    with TemporaryDirectory(prefix="lockgen-import-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        wanted = [((*each.first, each.module), each.role == "lazy") for each in entries]
        (folder / "wanted.json").write_text(json.dumps(wanted))
        status = _wait(prefix, folder, len(entries))
        passed = len(text_or_empty(folder / "passed").splitlines())
        return min(passed, len(entries)), _failure(entries[passed], folder, status) if passed < len(entries) else None


def _wait(prefix: Path, folder: Path, count: int) -> int | None:
    """Its exit status; None if even its own timer did not end it."""
    code = Path(__file__).with_name("child.py").read_text(encoding="utf-8")
    command = inside(prefix, [str(prefix / "bin" / "python"), "-I", "-c", code, str(folder), str(SECONDS)])
    with (folder / "output").open("wb") as output:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=folder, start_new_session=True
        )
    try:
        return child.wait(SECONDS * (count + 1))
    except subprocess.TimeoutExpired:
        return None
    finally:
        # With whatever a package has started.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def _failure(entry: Entry, folder: Path, status: int | None) -> Failure:
    with suppress(ValueError):
        told = json.loads(text_or_empty(folder / "error.json"))
        frames = tuple((module, line) for module, line in told["frames"])
        return Failure(entry, told["kind"], told["message"], frames, tuple(told["named"]), _end_of(told["text"]))
    fault, printed = text_or_empty(folder / "fault"), _end_of(text_or_empty(folder / "output"))
    # The main thread comes last, with its innermost frame first.
    stack = [found for line in fault.rpartition("\nThread ")[2].splitlines()[::-1] if (found := _FRAME.search(line))]
    if status is None or fault.startswith("Timeout"):
        kind, how = _HANG, f"it had not finished after {SECONDS} seconds"
    else:
        kind, how = _ENDED, f"it ended Python with {signal.strsignal(-status) if status < 0 else f'status {status}'}"
    frames = tuple((found[1].replace("/", "."), int(found[2])) for found in stack)
    lines = (*printed[-3:], *(found.string for found in stack[-4:]), how)
    return Failure(entry, kind, "\n".join([how, *printed]), frames, (), lines)


def _end_of(text: str) -> tuple[str, ...]:
    """The last frames, and the start of a message that may run to a page."""
    lines = [line[: 2 * _LONGEST_LINE] for line in text.splitlines() if line.strip(" ^~")]
    last_frame = max((n for n, line in enumerate(lines) if line.startswith('  File "')), default=len(lines))
    return tuple(lines[: last_frame + 4][-_LINES_SHOWN:])
