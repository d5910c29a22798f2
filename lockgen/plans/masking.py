"""Quoting a plan. Any argument of a program that lockgen does not understand may be a secret, so none is shown."""

import re
from functools import lru_cache

from lockgen.model.urls import MASK, REFERENCE, SECRET_WORDS, redact

_LISTS = (".txt", ".in", ".yml", ".yaml", ".toml")
_WORD = re.compile(r"""(?:\\.|"(?:[^"\\\n]|\\[\s\S])*"|'[^'\n]*'|[^\s;&|\\]|(?<=\S)&(?=[\w-]+=))+|\\\r?\n|[\n;&|]""")
_LEAD = re.compile(r"(?i:run|env|arg)|export|local|sudo|if|then|elif|else|do|[!${(]|--mount=\S+")
_INSTALL = re.compile(
    r"(conda run (-[np] \S+ |--\S+ ){0,4})?("
    r"""\S*\b(pip[\d.]*|conda|mamba|micromamba|mim|apt|apt-get|yum|dnf|setup\.py|uv)"?(\s+-[\w-]+){0,5}\s+"""
    r"(pip|env|venv|(un)?install|create|remove|update|upgrade|wheel|download|develop|sync|activate|clean)\b"
    r"""|[@"-]?\$[({]?\w+[)}]?"? (un)?install\b"""
    r"|(\S*python[\d.]*|[@\"-]?\$\S+) (-m (pip install|pip uninstall|venv)|setup\.py)\b)"
)
_PLAIN = re.compile(
    r"[@-]?(cd|pushd|mkdir|rm|cp|mv|ln|chmod|set|source|\.|for|git clone|git checkout|FROM|WORKDIR|COPY)\s"
    r"|python3? -m (spacy download|nltk\.downloader) "
)
_HARMLESS = re.compile(rf"""["']?(--[a-z-]+|-\w|\d{{1,4}}|[\]}})]+|{REFERENCE})["']?""")
_SETTING = re.compile(
    r"""["']?([\d.;+ PTX]{0,40}|cu\d+|(?i:true|false|on|off|noninteractive)|[$/.]\S*|\w+://\S+)["']?"""
)
_SUBSTITUTION = re.compile(r"(\$\(|`)(.*)", re.DOTALL)


@lru_cache(maxsize=8)
def masked(text: str, file: str = "") -> str:
    """Shell text, or the text of `file`, with the same lines."""
    text = redact(text)
    if file.endswith(_LISTS):
        return text
    state = "start"

    def show(match: re.Match[str]) -> str:
        nonlocal state
        word = match[0]
        name, equals, value = word.partition("=")
        if word in "\n;&|":
            state = "start"
        elif word.startswith("\\") and word.endswith("\n"):
            pass
        elif state != "understood" and _INSTALL.match(text, match.start()):
            state = "understood"
        elif state == "unknown":
            return word if _HARMLESS.fullmatch(word) else _hidden(word)
        elif state == "understood" and word.startswith("#"):
            state = "unknown"
            return "#" if word == "#" else f"#{MASK}"
        elif state == "understood" and "$(" in word and word.count("(") > word.count(")"):
            state = "unknown"
        elif state == "start" and equals and name.isidentifier() and not value.startswith("="):
            is_secret = re.search(rf"(?i)({SECRET_WORDS})$", name) and not value.lstrip("\"'").startswith("$")
            state = "unknown" if word.count("(") > word.count(")") else state
            if is_secret or not _SETTING.fullmatch(value):
                return f"{name}={_hidden(value)}"
        elif state == "start" and not _LEAD.fullmatch(word):
            state = "understood" if _PLAIN.match(text, match.start()) else "unknown"
        return _SUBSTITUTION.sub(lambda inner: inner[1] + _within(inner[2]), word)

    return _WORD.sub(show, text)


def _within(substitution: str) -> str:
    program, space, arguments = substitution.partition(" ")
    return program + space + _hidden(arguments) if space else program


def _hidden(word: str) -> str:
    return MASK + "\\\n" * word.count("\n")
