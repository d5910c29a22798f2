"""Requirements files: pip's format, with includes, constraints and options."""

import re
from collections.abc import Iterator, Mapping

from lockgen.plans.words import Text, Word, split_words

_COMMENT = re.compile(r"(^|\s)#.*")
_SCRIPT_BLOCK = re.compile(r"(?m)^# /// script\n((?:#(?: .*)?\n)*?)# ///$")
_TRAILING_OPTIONS = re.compile(r"\s--(hash|global-option|install-option|config-settings|no-build-isolation)\b.*")


def script_requirements(text: Text) -> list[Word]:
    """The dependencies in a Python script's inline metadata (PEP 723)."""
    import tomli

    if not (block := _SCRIPT_BLOCK.search(text.content)):
        raise text.place.bad_input("this script has no `# /// script` block of requirements")
    place = text.place_of(text.content.count("\n", 0, block.start()))
    try:
        listed = tomli.loads(re.sub(r"(?m)^# ?", "", block[1])).get("dependencies", [])
    except tomli.TOMLDecodeError as error:
        raise place.bad_input(f"this block is not valid TOML: {error.msg}") from None
    if not isinstance(listed, list) or not all(isinstance(each, str) for each in listed):
        raise place.bad_input("the dependencies of this block must be a list of requirements")
    rows = (text.content.count("\n", block.start(), text.content.find(each, block.start())) for each in listed)
    return [Word(each, place.below(row) if text.exact else place, each) for each, row in zip(listed, rows, strict=True)]


def requirement_lines(text: Text, env: Mapping[str, str], hashed: set[str] | None = None) -> Iterator[list[Word]]:
    """Each line as the words of a command line: one for a requirement, several for options.

    Those that have a hash are added to `hashed`.
    """
    pending, first_row = "", 0
    for row, physical in enumerate([*text.content.split("\n"), ""]):
        first_row = first_row if pending else row
        if physical.endswith("\\") and not physical.lstrip().startswith("#"):
            pending += physical[:-1] + " "
            continue
        raw, pending = _COMMENT.sub("", pending + physical).strip(), ""
        line = re.sub(r"\$\{([A-Z0-9_]+)\}", lambda match: env.get(match[1], match[0]), raw)
        if hashed is not None and re.search(r"\s--hash\b", line):
            hashed.add(_TRAILING_OPTIONS.sub("", line).strip())
        if line:
            parts = split_words(line) if line.startswith("-") else [_TRAILING_OPTIONS.sub("", line).strip()]
            yield [Word(part, text.place_of(first_row), part) for part in parts]
