"""TOML in lockgen's own layout. tomlkit, which edits specs, takes too long over the thousands of keys of a lock."""

import json
import re
from collections.abc import Mapping
from datetime import date
from typing import Any

WIDTH = 120
_JSON = json.JSONEncoder(ensure_ascii=False)
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def value(item: object) -> str:
    if isinstance(item, str):
        # JSON's strings are TOML's, but for one control character.
        return _JSON.encode(item).replace("\x7f", "\\u007f")
    if isinstance(item, Mapping):
        return "{ " + ", ".join(f"{key(name)} = {value(part)}" for name, part in item.items()) + " }" if item else "{}"
    if isinstance(item, list | tuple):
        return "[" + ", ".join(map(value, item)) + "]"
    if isinstance(item, date):
        return item.isoformat().replace("+00:00", "Z")
    return str(item).lower()


def key(name: str) -> str:
    return name if _BARE_KEY.fullmatch(name) else value(name)


def assignment(name: str, item: object) -> str:
    """A list that is too long for a line gets a line for each item."""
    line = f"{key(name)} = {value(item)}\n"
    if len(line) > WIDTH and isinstance(item, list | tuple):
        return f"{key(name)} = [\n" + "".join(f"    {value(part)},\n" for part in item) + "]\n"
    return line


def section(path: tuple[str, ...], table: Mapping[str, Any]) -> str:
    header = f"\n[{'.'.join(map(key, path))}]\n" if path else ""
    return header + "".join(assignment(name, item) for name, item in table.items())


def comment(text: str) -> str:
    lines = ("".join(letter if letter.isprintable() else " " for letter in line) for line in text.splitlines() or [""])
    return "".join(f"# {line}".rstrip() + "\n" for line in lines)


def present(table: Mapping[str, Any]) -> dict[str, Any]:
    """Without the keys that are None."""
    return {name: item for name, item in table.items() if item is not None}
