"""The options of `pip install` and `uv pip install`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import tomli

from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import Word, shown

_TABLES = tomli.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_WITH_VALUE, _FLAGS = frozenset(_TABLES["with-value"]), frozenset(_TABLES["flags"])
_SYNONYMS: dict[str, str] = _TABLES["synonyms"]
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
            yield name, word if name in _FLAGS else word.saying(value) if equals else _value(word, rest)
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
    # pip takes any unambiguous beginning of a name.
    matches = [name] if name in known else [each for each in known if each.startswith(name)]
    names = {_SYNONYMS.get(match, match) for match in matches}
    if len(names) > 1:
        names -= {"index-strategy", "no-build-isolation-package", "upgrade-package", "reinstall-package", "extra"}
    if len(names) != 1:
        raise Unreadable(f"{shown(word.text)} is not an option of {tool} that lockgen knows", word.place)
    return names.pop()


def configured_options(env: Mapping[str, str], config: Mapping[str, str], tool: str, at: Word) -> Iterator[Option]:
    """What `pip config set` and the installer's variables add before the command line."""
    for name in _TABLES["variables"][tool]:
        value = env.get(f"{tool}_{name}".upper().replace("-", "_"), config.get(name) if tool == "pip" else None)
        if value is None:
            continue
        name = _full_name(name, at, tool)
        if name not in _FLAGS:
            yield from ((name, at.saying(part)) for part in value.split())
            continue
        is_on = value.lower() not in _FALSE
        if tool == "pip" and name in ("no-cache-dir", "no-build-isolation"):
            # pip's own quirks: any value turns the cache off, and only a false one turns isolation off.
            is_on = bool(value) and (name == "no-cache-dir" or not is_on)
        if is_on:
            yield name, at
