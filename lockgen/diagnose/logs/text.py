"""From what people paste to the lines that the program printed."""

import html
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

# Real escapes, and what is left of them after a copy or a repr.
_COLOUR = re.compile(
    r"(?:\x1b|\^\[|\\x1b|\\u001b|\\033|\ufffd|␛)\[[\d;?]{0,30}[A-Za-z]|\[[\d;]{1,30}m|\x1b\][^\x07\n]{0,500}\x07"
)
_PREFIX = re.compile(
    r"""(?:\s*(?:
        \[(?:rank|default)\ ?\d+\]:?                                # torchrun
      | \[\d+,\d+\]<std\w+>:                                        # mpirun
      | \([\w. :-]{0,60}pid=\d+[^)]{0,40}\)                         # Ray and vLLM workers
      | (?:\d+|(?:node|worker|gpu|host)[\w.-]{0,30}\d|\d+(?:\.\d+){3}):(?=\s)  # srun --label, pdsh
      | \#\d+\ \d+\.\d+(?=\s)                                       # docker build
      | \[?\d{4}-\d\d-\d\d[T\ ]\d\d:\d\d:\d\d[\d.,]*Z?\]?           # CI and loggers
      | (?:ERROR|WARNING|INFO)\ [\d-]+\ [\d:]+\ \[?[\w./]+:\d+\]    # vLLM
      | [>│┃|]                                                      # quotes and frames
    ))+""",
    re.VERBOSE,
)
_ESCAPED_BLANK = re.compile(r"%20|[\xa0\t]|\\t")
_MARKUP = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "`": "'", "\0": None})  # noqa: RUF001
_NARROWEST, _WIDEST = 40, 300
_MOST_WRAPPED_LINES = 5000


@dataclass(frozen=True)
class LogText:
    text: str
    """Each distinct line once, in the order of first appearance, which folds the ranks of a job into one."""
    starts: list[int]
    numbers: list[int]

    def line_at(self, position: int) -> int:
        """Its number in what was pasted."""
        return self.numbers[bisect_right(self.starts, position) - 1]

    def before(self, position: int, length: int) -> str:
        return self.text[max(position - length, 0) : position]


def phrase(pattern: str) -> re.Pattern[str]:
    """A space stands for any short run of blanks, since messages get wrapped."""
    return re.compile(pattern.replace(" ", r"\s{1,8}"))


def readings(pasted: str) -> Iterator[LogText]:
    """As it stands and, where a terminal seems to have cut its lines, with those joined again."""
    plain = _COLOUR.sub("", html.unescape(pasted)).replace("\r\n", "\n").replace("\r", "\n")
    lines = list(enumerate(_ESCAPED_BLANK.sub(" ", plain).translate(_MARKUP).split("\n"), 1))
    yield _folded(lines)
    if len(lines) > _MOST_WRAPPED_LINES:
        return
    widths = Counter(len(line) for _, line in lines if _NARROWEST <= len(line) <= _WIDEST)
    # A terminal's width is that of the longest lines, or of more lines than any other.
    likely = {width for width in (max(widths, default=0), *(each for each, _ in widths.most_common(1))) if width}
    for width in sorted(likely):
        yield _folded(_unwrapped(lines, width))


def _unwrapped(lines: list[tuple[int, str]], width: int) -> list[tuple[int, str]]:
    joined: list[tuple[int, list[str]]] = []
    for number, line in lines:
        if joined and len(joined[-1][1][-1]) == width:
            joined[-1][1].append(line)
        else:
            joined.append((number, [line]))
    return [(number, "".join(parts)) for number, parts in joined]


def _folded(lines: list[tuple[int, str]]) -> LogText:
    first_seen: dict[str, int] = {}
    for number, line in lines:
        prefix = _PREFIX.match(line, 0, 500)
        # A traceback that a logger wrote as one JSON string has its line ends escaped.
        for part in line[prefix.end() if prefix else 0 :].split("\\n"):
            first_seen.setdefault(part.strip(" │┃|"), number)
    first_seen.pop("", None)
    starts = [0, *accumulate(len(line) + 1 for line in first_seen)]
    return LogText("\n".join(first_seen), starts, [*first_seen.values(), len(lines)])
