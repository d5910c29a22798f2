"""Regular expressions that a plan supplies, as Python's. None for one that is not understood or could run for ever."""

import re
import warnings

_CLASSES = {"space": r"\s", "blank": r" \t", "digit": "0-9", "alpha": "A-Za-z", "alnum": "A-Za-z0-9"}
_CLASSES |= {"upper": "A-Z", "lower": "a-z"}
_MOST_STEPS = 10**8


def regex(pattern: str, subject: str, *, extended: bool, ignore_case: bool = False) -> re.Pattern[str] | None:
    if not extended:
        pattern = re.sub(r"\\.|[(){}|+?]", _swap_escape, pattern)
    pattern = re.sub(r"\[:(\w+):\]", lambda match: _CLASSES.get(match[1], ""), pattern)
    pattern = pattern.replace(r"\<", r"\b").replace(r"\>", r"\b")
    unescaped = re.sub(r"\\.", "", pattern)
    longest = max(map(len, subject.split("\n")))
    repeats, options = len(re.findall(r"[*+{]", unescaped)), len(re.findall(r"[?]|\([^()]*\|", unescaped))
    if len(pattern) > 500 or re.search(r"\)[*+{]", unescaped) or longest**repeats * 2**options > _MOST_STEPS:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    except (re.error, OverflowError):
        return None


def _swap_escape(match: re.Match[str]) -> str:
    """In a basic expression these are operators only when escaped."""
    text = match[0]
    if len(text) == 1:
        return "\\" + text
    return text[1] if text[1] in "(){}|+?" else text
