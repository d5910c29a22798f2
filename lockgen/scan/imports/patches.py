"""Names that a module sets on others. Function bodies are not parsed, so they are searched as text."""

import re
from collections.abc import Iterable, Iterator, Mapping

# Each begins with plain text, which makes the search many times as fast.
_STORE = re.compile(r"\.(?<!self\.)\w+ = ")
_SETATTR = re.compile(r"""setattr\(\s*([\w.]+),\s*["'](\w+)["']""")
_IMPORT = re.compile(r"import ([\w.]+)(?: as (\w+))?")


def patched_names(text: str, stores: Iterable[str], imported: Mapping[str, str]) -> Iterator[str]:
    """`stores` are the dotted names assigned outside functions, and `imported` the origin of each name there."""
    chains = {*stores, *(f"{owner}.{name}" for owner, name in _SETATTR.findall(text))}
    chains |= {(_before(match) + match[0][:-3]).strip() for match in _STORE.finditer(text)}
    origins = {}
    for match in _IMPORT.finditer(text) if chains else ():
        (name, alias), words = match.groups(), _before(match).split()
        top = name.partition(".")[0]
        origins[alias or top] = f"{words[1]}.{name}" if len(words) == 2 else name if alias else top
    origins |= imported
    for head, _, rest in (chain.partition(".") for chain in chains):
        if head in origins and " " not in rest and not origins[head].startswith("."):
            yield f"{origins[head]}.{rest}"


def _before(match: re.Match[str]) -> str:
    return match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.start()]
