"""Progress on stderr: bars on a terminal, plain lines in a pipe."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lockgen.cli.text import printable
from lockgen.model.progress import Advance, Progress

if TYPE_CHECKING:
    import rich.progress

_LINES_PER_PIPED_BAR = 10


class TerminalProgress(Progress):
    def __init__(self, *, quiet: bool, verbose: bool) -> None:
        self._quiet, self._verbose = quiet, verbose
        self._lock = threading.Lock()
        self._announced: set[str] = set()
        self._bars: rich.progress.Progress | None = None

    def say(self, text: str) -> None:
        if not self._quiet:
            self._print(text)

    def debug(self, text: str) -> None:
        if self._verbose:
            self._print(text)

    @contextmanager
    def task(self, text: str, total: float | None = None, *, in_bytes: bool = False) -> Iterator[Advance]:
        if self._quiet or not sys.stderr.isatty():
            yield self._piped(text, total, in_bytes=in_bytes)
            return
        with self._lock:
            bars = self._bars = self._bars or _new_bars()
            bars.start()
            task = bars.add_task(printable(text), total=total, in_bytes=in_bytes)
        try:
            yield lambda amount: bars.advance(task, amount)
        finally:
            with self._lock:
                bars.remove_task(task)
                if not bars.tasks:
                    bars.stop()
                    self._bars = None

    def _piped(self, text: str, total: float | None, *, in_bytes: bool) -> Advance:
        """A log of a long job should show that it moves, and not much more."""
        small = in_bytes and (total or 0) < 20 * 2**20
        (self.debug if small or text in self._announced else self.say)(text)
        self._announced.add(text)
        done = 0.0

        def advance(amount: float) -> None:
            nonlocal done
            before, done = done, done + amount
            if (
                total
                and not in_bytes
                and len({int(each * _LINES_PER_PIPED_BAR / total) for each in (before, done)}) > 1
            ):
                self.say(f"{text}: {done:g} of {total:g}")

        return advance

    def _print(self, text: str) -> None:
        if bars := self._bars:
            bars.console.print(printable(text), markup=False, highlight=False, emoji=False, soft_wrap=True)
        else:
            sys.stderr.write(printable(text) + "\n")
            sys.stderr.flush()


def _new_bars() -> "rich.progress.Progress":
    from rich import filesize, progress
    from rich.console import Console
    from rich.text import Text

    class Amount(progress.ProgressColumn):
        def render(self, task: progress.Task) -> Text:
            if task.total is None:
                return Text()
            if task.fields["in_bytes"]:
                return Text(f"{filesize.decimal(int(task.completed))}/{filesize.decimal(int(task.total))}")
            return Text(f"{task.completed:g}/{task.total:g}")

    label = progress.TextColumn("{task.description:.44}", markup=False)
    columns = (progress.SpinnerColumn(), label, progress.BarColumn(20), Amount(), progress.TimeElapsedColumn())
    return progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
