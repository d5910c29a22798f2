"""Requirements files: pip's format, with includes, constraints and options."""

import re
from collections.abc import Iterator, Mapping

from lockgen.plans.words import Text, Word, split_words

_COMMENT = re.compile(r"(^|\s)#.*")
_TRAILING_OPTIONS = re.compile(r"\s--(hash|global-option|install-option|config-settings|no-build-isolation)\b.*")


def requirement_lines(text: Text, env: Mapping[str, str]) -> Iterator[list[Word]]:
    """Each line as the words of a command line: one for a requirement, several for options."""
    pending, first_row = "", 0
    for row, physical in enumerate([*text.content.split("\n"), ""]):
        first_row = first_row if pending else row
        if physical.endswith("\\") and not physical.lstrip().startswith("#"):
            pending += physical[:-1] + " "
            continue
        raw, pending = _COMMENT.sub("", pending + physical).strip(), ""
        line = re.sub(r"\$\{([A-Z0-9_]+)\}", lambda match: env.get(match[1], match[0]), raw)
        if line:
            parts = split_words(line) if line.startswith("-") else [_TRAILING_OPTIONS.sub("", line).strip()]
            yield [Word(part, text.place_of(first_row), part) for part in parts]
