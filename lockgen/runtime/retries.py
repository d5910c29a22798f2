"""How a request fails, and which failures are worth another try."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar

from lockgen.model.errors import Unreachable
from lockgen.model.progress import Progress
from lockgen.model.urls import host_of, redact

T = TypeVar("T")

LONGEST_WAIT = 90
"""The seconds that one request waits, in all, for a server that limits the rate."""
_LONGEST_PAUSE = 30
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}


class HttpError(Unreachable):
    """The server answered, with an error."""

    def __init__(self, url: str, code: int, headers: Mapping[str, str] | None = None) -> None:
        self.host, self.code, self.headers = host_of(url), code, headers or {}
        self.retry_after = _seconds_until(self.headers.get("Retry-After", ""))
        if code == 429:
            when = f"in {self.retry_after:.0f} seconds" if self.retry_after else "later"
            super().__init__(f"{redact(url)} answered 429: too many requests", fix=f"try again {when}")
        else:
            super().__init__(f"{redact(url)} answered {code}")


class Interrupted(Unreachable):
    """A connection that failed, stalled or was cut."""


class Retries:
    """A wait that a server asks of one request holds for every thread that talks to it."""

    def __init__(self, tries: int, progress: Progress) -> None:
        self._tries, self._progress = tries, progress
        self._closed_until: dict[str, float] = {}

    def wait_for(self, url: str) -> None:
        if (left := self._closed_until.get(host_of(url), 0) - time.monotonic()) > 0:
            time.sleep(left)

    def run(self, attempt: Callable[[], T], *, silent_tries: int | None = None, done: Callable[[], int] = int) -> T:
        """A try after which `done` is larger than ever, or whose server says when to come back, is not counted."""
        failures, waited, most = 0, 0.0, done()
        while True:
            limit, pause = self._tries, 0.2 * 2**failures
            try:
                return attempt()
            except HttpError as error:
                if error.code not in _PASSING_STATUSES:
                    raise
                if error.retry_after and self._tries:
                    if (waited := waited + max(error.retry_after, 1)) > LONGEST_WAIT:
                        raise
                    self._close(error.host, error.retry_after)
                    continue
                if failures >= limit:
                    raise
                if error.code == 429:
                    self._close(error.host, min(2**failures, _LONGEST_PAUSE))
            except Interrupted:
                if done() > most and self._tries:
                    failures, most = 0, done()
                    continue
                if failures >= min(limit, silent_tries or limit):
                    raise
            failures += 1
            time.sleep(min(pause, _LONGEST_PAUSE))

    def _close(self, host: str, seconds: float) -> None:
        now, until = time.monotonic(), self._closed_until.get(host, 0)
        self._closed_until[host] = max(until, now + seconds)
        if until <= now and seconds > 2:
            self._progress.say(f"Waiting {seconds:.0f} s, since {host} limits the rate of requests")


def _seconds_until(retry_after: str) -> float | None:
    """The header is a number or a date."""
    if not retry_after:
        return None
    if retry_after.isdecimal():
        return float(retry_after)
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    return None
