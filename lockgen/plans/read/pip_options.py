"""The options of `pip install` and `uv pip install`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import tomli
from packaging.version import Version

from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import Word, shown

_TABLES = tomli.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_WITH_VALUE, _FLAGS = frozenset(_TABLES["with-value"]), frozenset(_TABLES["flags"])
_SYNONYMS: dict[str, str] = _TABLES["synonyms"]
_ONLY = {tool: frozenset(_TABLES[f"only-{tool}"]) for tool in ("pip", "uv")}
_FALSE = ("", "0", "false", "no", "off", "n", "f")

Option = tuple[str, Word]
"""Its long name, or "" for an operand, and its value; a flag's value is itself."""


def parse_options(words: Sequence[Word], tool: str) -> Iterator[Option]:
    rest = iter(words)
    for word in rest:
        text = word.text
        if text == "--":
            yield from (("", operand) for operand in rest)
        elif text.startswith("--"):
            name, equals, value = text[2:].partition("=")
            name = _full_name(name, word, tool)
            is_flag = _SYNONYMS.get(name, name) in _FLAGS
            yield name, word if is_flag else word.saying(value) if equals else _value(word, rest)
        elif text.startswith("-") and len(text) > 1:
            for index, letter in enumerate(text[1:], 2):
                name = _full_name(_TABLES["short"].get(letter, "?"), word, tool)
                if name in _WITH_VALUE:
                    yield name, word.saying(text[index:].removeprefix("=")) if text[index:] else _value(word, rest)
                    break
                yield name, word
        elif text.strip():
            yield "", word


def _value(option: Word, rest: Iterator[Word]) -> Word:
    if (value := next(rest, None)) is None:
        raise Unreadable(f"{shown(option.text)} needs a value", option.place)
    return value


def _full_name(name: str, word: Word, tool: str) -> str:
    if tool == "uv" and name == "index":
        return "extra-index-url"
    known = _WITH_VALUE | _FLAGS | _SYNONYMS.keys()
    foreign = _ONLY["uv" if tool == "pip" else "pip"]
    # pip takes any unambiguous beginning of a name.
    matches = [name] if name in known - foreign else [each for each in known - foreign if each.startswith(name)]
    if name in foreign and not (matches and tool == "pip"):
        return name
    names = {_SYNONYMS.get(match, match) for match in matches}
    if len(names) > 1:
        # An abbreviation is of the option that has been there the longest.
        names = names - _TABLES["pip-since"].keys() or names
    if len(names) != 1:
        raise Unreadable(f"{shown(word.text)} is not an option of {tool} that lockgen knows", word.place)
    return names.pop()


def takes(tool: str, verb: str, name: str) -> bool:
    """Whether any release has that option. Of uv's verbs, only `install` is known in full."""
    if tool == "uv":
        return verb == "uninstall" or name not in (*_ONLY["pip"], "user")
    if verb == "uninstall":
        return name in _TABLES["pip-uninstall"]
    return name not in _ONLY["uv"] and name not in _TABLES["not-pip-install"]


def lifetime_in_pip(name: str) -> tuple[Version | None, Version | None]:
    """The release that brought an option, and the one that dropped it."""
    since, until = (_TABLES[table].get(name) for table in ("pip-since", "pip-until"))
    return since and Version(since), until and Version(until)


def configured_options(env: Mapping[str, str], config: Mapping[str, str], tool: str, at: Word) -> Iterator[Option]:
    """What `pip config set` and the installer's variables add before the command line."""
    for name in _TABLES["variables"][tool]:
        value = env.get(f"{tool}_{name}".upper().replace("-", "_"), config.get(name) if tool == "pip" else None)
        if value is None:
            continue
        name = "system" if name == "system-python" else _full_name(name, at, tool)
        if name not in _FLAGS:
            yield from ((name, at.saying(part)) for part in value.split())
            continue
        is_on = value.lower() not in _FALSE
        if tool == "pip" and name in ("no-cache-dir", "no-build-isolation"):
            # pip's own quirks: any value turns the cache off, and only a false one turns isolation off.
            is_on = bool(value) and (name == "no-cache-dir" or not is_on)
        if is_on:
            yield name, at
