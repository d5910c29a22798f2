"""The instructions and stages of a Dockerfile, with their physical lines and here-documents."""

import re
from dataclasses import dataclass, field

from lockgen.plans.words import Text, shown

KEYWORDS = {
    *("FROM", "RUN", "ARG", "ENV", "WORKDIR", "COPY", "ADD", "SHELL", "USER", "CMD", "ENTRYPOINT", "LABEL"),
    *("EXPOSE", "VOLUME", "HEALTHCHECK", "ONBUILD", "STOPSIGNAL", "MAINTAINER"),
}
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?(["']?)([A-Za-z_]\w*)\1""")
_FLAG = re.compile(r"(?:\s|\\\n)*--([\w-]+)(?:=(\S*))?")
_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|\$\{[^}]*\}|\S)+""")


@dataclass(frozen=True)
class Instruction:
    keyword: str
    flags: tuple[tuple[str, str], ...]
    body: Text
    """Continuations are kept, so that its lines are the file's."""
    documents: tuple[Text, ...] = ()

    @property
    def joined(self) -> str:
        return self.body.content.replace("\\\n", "").strip()

    @property
    def words(self) -> list[str]:
        """Still in their quotes."""
        return _WORD.findall(self.joined.partition("\n")[0])


@dataclass
class Stage:
    start: Instruction
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def name(self) -> str | None:
        words = self.start.words
        return words[2].lower() if len(words) > 2 else None


def read_stages(text: Text) -> tuple[list[Instruction], list[Stage]]:
    """The ARGs before the first FROM, and the stages."""
    preamble: list[Instruction] = []
    stages: list[Stage] = []
    for instruction in _instructions(text):
        if instruction.keyword == "FROM" and instruction.words:
            stages.append(Stage(instruction))
        elif stages:
            stages[-1].instructions.append(instruction)
        elif instruction.keyword == "ARG":
            preamble.append(instruction)
        else:
            raise instruction.body.place.bad_input(f"{instruction.keyword} comes before any FROM with an image")
    if not stages:
        raise text.place.bad_input("the Dockerfile has no FROM")
    return preamble, stages


def _is_blank(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _instructions(text: Text) -> list[Instruction]:
    lines, row, found = text.content.split("\n"), 0, []
    escape = "`" if re.match(r"(#.*\n)?#\s*escape\s*=\s*`", text.content) else "\\"
    while row < len(lines):
        if _is_blank(lines[row]):
            row += 1
            continue
        start, parts = row, []
        while row < len(lines):
            line, row = lines[row].rstrip(), row + 1
            if _is_blank(line) or line.endswith(escape):
                parts.append("\\" if _is_blank(line) else line[:-1] + "\\")
            else:
                parts.append(line)
                break
        keyword, body = re.split(r"(?=[\s\\])|$", "\n".join(parts).lstrip(), maxsplit=1)
        if keyword.upper() not in KEYWORDS:
            raise text.place_of(start).bad_input(f"{shown(keyword[:40])} is not a Dockerfile instruction")
        flags = []
        while flag := _FLAG.match(body):
            flags.append((flag[1], (flag[2] or "").removesuffix("\\")))
            body = "\\\n" * flag[0].count("\n") + "\\" * flag[0].endswith("\\") + body[flag.end() :]
        documents = []
        for _, end in _HERE_DOCUMENT.findall(body) if keyword.upper() in ("RUN", "COPY", "ADD") else ():
            last = next((index for index in range(row, len(lines)) if lines[index].strip() == end), None)
            if last is not None:
                documents.append(Text("".join(f"{line}\n" for line in lines[row:last]), text.place_of(row)))
                body, row = "\n".join([body, *lines[row : last + 1]]), last + 1
        found.append(Instruction(keyword.upper(), tuple(flags), Text(body, text.place_of(start)), tuple(documents)))
    return found
