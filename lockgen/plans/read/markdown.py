"""The shell blocks of a README that install something."""

import html
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from lockgen.catalogue.plan_rows import PlanFacts
from lockgen.plans.replay_log import MENTIONS_INSTALL
from lockgen.plans.words import Text

_SHELL_TAGS = ("", "bash", "sh", "shell", "zsh", "console", "shell-session", "shellscript", "commandline", "text")
_MISTAGGED = ("python", "cmd", "yaml", "setup", "linux", "terminal")
"""Used for shell blocks often enough to look inside."""
_PROMPT = re.compile(r"^\s*(\([\w.-]+\) )?\$ ")
_SET_UP = re.compile(
    r"^\s*([^#]*(&&|;) *)?(\w+=(\"[^\"]*\"|[^\s\"]\S*) +|sudo +)*"
    r"(\S*(pip[\d.]*|conda|mamba|uv|mim|poetry|virtualenv) +\w"
    r"|\S*python[\d.]* +(-m +(pip|venv)|setup\.py)|git +clone|wget .*\.whl|make +(install|setup)"
    r"|(source|\.) +\S*activate|((ba)?sh +|source +|\. +|\./)\S*(install|set_?up|env)\S*\.sh)",
)
_INSTALL = r"(?:uv pip|python3? -m pip|pip3?|conda|mamba) install "
_INLINE = re.compile(rf"`({_INSTALL}[^`<\n]{{1,500}})`")
_HTML_CODE = re.compile(r"<(?:pre|code)\b[^<>]{0,100}>([^<`]{1,2000})</(?:pre|code)>")
_LINE_OF_HTML = re.compile(rf"(?m)^[ \t]*(?:\$ )?({_INSTALL}(?:.*\\\n)*.*)")
_PLACEHOLDER = re.compile(r"<[A-Za-z][\w /.-]*>")


def shell_blocks(text: Text, facts: PlanFacts, unknown: str) -> Iterator[tuple[int, Text]]:
    """Each with the number of its section. `unknown` takes the place of placeholders such as <your-cuda-version>."""
    section, under_set_up, has_installed = 0, False, False
    headings: dict[str, str] = {}
    tokens = MarkdownIt("commonmark", {"html": False}).disable("inline").parse(text.content)
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            section += 1
            under_set_up = bool(re.search(r"(?i)install|set.?up|environment", tokens[index + 1].content))
            headings = {tag: title for tag, title in headings.items() if tag < token.tag or tag == "summary"}
            headings[token.tag] = tokens[index + 1].content
        elif token.type == "inline":
            for closes, title in re.findall(r"(</details>)|<summary>(.{0,200}?)</summary>", token.content):
                headings["summary"] = "" if closes else title
        titles = [title for tag, title in headings.items() if tag != "h1"]
        if any(_is_for_another_system(title, facts) for title in titles):
            continue
        if has_installed and any(facts.matches("other-way-heading", title) for title in titles):
            continue
        tag = token.info.strip("{.} ").lower().partition(" ")[0]
        if token.type not in ("fence", "code_block") or not token.map or tag not in _SHELL_TAGS + _MISTAGGED:
            continue
        lines = _commands(token.content.split("\n"))
        prepares = under_set_up and all(_prepares(line, facts) for line in lines)
        if prepares or any(_SET_UP.match(line[:300]) for line in lines):
            script = _PLACEHOLDER.sub(unknown, "\n".join(lines))
            has_installed |= bool(MENTIONS_INSTALL.search(script))
            yield section, Text(script, text.place_of(token.map[0] + (token.type == "fence")))


def inline_installs(text: Text) -> list[Text]:
    """Code in the running text, such as `pip install vllm`, or in <pre> and <code>."""
    found = [(match.start(), match[1]) for match in _INLINE.finditer(text.content)]
    for code in _HTML_CODE.finditer(text.content):
        found += [(code.start(1) + line.start(), html.unescape(line[1])) for line in _LINE_OF_HTML.finditer(code[1])]
    return [Text(command, text.place_of(text.content.count("\n", 0, start))) for start, command in sorted(found)]


def _prepares(line: str, facts: PlanFacts) -> bool:
    script = re.fullmatch(r"\s*(?:(?:ba)?sh +|\./)(\S+\.sh)\s*", line)
    return not facts.is_task_script(script[1]) if script else bool(re.match(r"\s*(cd |export |#|$)", line))


def _is_for_another_system(title: str, facts: PlanFacts) -> bool:
    return facts.matches("other-system-heading", title) and not facts.matches("this-system-heading", title)


def _commands(lines: list[str]) -> list[str]:
    """Where a block shows prompts, the lines without one are output."""
    if not any(_PROMPT.match(line) for line in lines):
        return [re.sub(r"^\s*[!%](?=pip )", "", line) for line in lines]
    kept: list[str] = []
    for line in lines:
        continued = bool(kept) and kept[-1].endswith("\\")
        kept.append(_PROMPT.sub("", line) if continued or _PROMPT.match(line) else "")
    return kept
