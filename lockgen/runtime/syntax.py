"""Other people's Python, parsed without running it."""

import ast
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

# Python 3.11 raises SystemError if two threads build syntax trees at once, and `catch_warnings` is for one thread too.
_one_at_a_time = Lock()


@contextmanager
def _alone_and_quiet() -> Iterator[None]:
    with _one_at_a_time, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def parse_python(source: str | bytes) -> ast.Module:
    with _alone_and_quiet():
        return ast.parse(source)


def parse_expression(source: str) -> ast.expr:
    with _alone_and_quiet():
        return ast.parse(source, mode="eval").body


def literal(text: str) -> object:
    with _one_at_a_time:
        return ast.literal_eval(text)
