"""What is known of the scripts, programs and images that plans mention. The rows are in knowledge.toml."""

import posixpath
import re
from functools import cache
from importlib.resources import files
from typing import Any

import tomli


@cache
def table(name: str) -> dict[str, Any]:
    section: dict[str, Any] = _rows()[name]
    return section


@cache
def _rows() -> dict[str, Any]:
    return tomli.loads(files("lockgen.plans").joinpath("knowledge.toml").read_text(encoding="utf-8"))


def _matches(key: str, text: str) -> bool:
    return any(re.search(pattern, text, re.IGNORECASE) for pattern in table("scripts")[key])


def is_harmless_script(origin: str) -> bool:
    return _matches("harmless", origin)


def is_task_script(origin: str) -> bool:
    name = posixpath.basename(origin)
    return _matches("tasks", name) and not _matches("set_up", name)


def is_profile(path: str) -> bool:
    return _matches("profiles", path)
