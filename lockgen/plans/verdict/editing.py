"""Small edits to the text of a plan, in its own style. A wrong one does no harm, since each is replayed."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from lockgen.plans.masking import masked
from lockgen.plans.words import Command, Place, Word
from lockgen.plans.workspace import Disk

_LEAD = re.compile(r"[ \t]*(RUN\s+(--\S+\s+)*|[@-]|\$ )?")
_AND = r"(?:\s|\\\n)*&&(?:\s|\\\n)*"
_LIST_ITEM = re.compile(r"""[ \t]*(- +)?(?=["']?[\w.-])""")


class CannotEdit(Exception):
    pass


@dataclass
class Editor:
    """Every edit refers to the text as it was replayed, so their order does not matter."""

    disk: Disk
    _splices: dict[str, list[tuple[int, int, str]]] = field(default_factory=dict)

    def contents(self) -> dict[str, str]:
        contents = dict(self.disk.edits)
        for file, splices in self._splices.items():
            text = self._text(file)
            for start, end, new in sorted(splices, reverse=True):
                text = text[:start] + new + text[end:]
            contents[file] = text
        return contents

    def written(self, command: Command) -> str:
        start, end = self._span(command)
        return self._text(command.place.file)[start:end]

    def remove(self, command: Command) -> None:
        (start, end), text = self._span(command), self._text(command.place.file)
        if line := self._own_line(command):
            start, end = line[0], line[1] + 1
        elif following := re.compile(_AND).match(text, end):
            end = following.end()
        elif preceding := re.search(rf"{_AND}\Z", text[max(start - 200, 0) : start]):
            start -= len(preceding[0])
        else:
            raise CannotEdit
        self._splice(command.place.file, start, end, "")

    def insert(self, command: Command, new: str, *, before: bool = False) -> None:
        file, (start, end) = command.place.file, self._span(command)
        text = self._text(file)
        indent = text[text.rfind("\n", 0, start) + 1 : start]
        if line := self._own_line(command):
            at, new = (line[0], f"{indent}{new}\n") if before else (line[1], f"\n{indent}{new}")
        else:
            joint = f" \\\n{indent}" if indent.strip() == "&&" else f" && \\\n{indent}" if indent.isspace() else " && "
            at, new = (start, new + joint) if before else (end, joint + new)
        self._splice(file, at, at, new)

    def add_argument(self, command: Command, argument: str) -> None:
        end = self._span(command)[1]
        self._splice(command.place.file, end, end, f" {argument}")

    def add_option(self, command: Command, verb: str, option: str) -> None:
        """Straight after the verb, for a command whose last words are another command's."""
        start, end = self._span(command)
        if (at := self._text(command.place.file).find(f" {verb} ", start, end)) < 0:
            raise CannotEdit
        self._splice(command.place.file, at, at + len(verb) + 1, f" {verb} {option}")

    def replace_word(self, word: Word, new: str) -> None:
        start, end = self._line(word.place)
        at = self._text(word.place.file).rfind(word.raw, start, end)
        if at < 0 or not word.raw:
            raise CannotEdit
        self._splice(word.place.file, at - (not new), at + len(word.raw), new)

    def is_listed(self, word: Word) -> bool:
        """It has a line to itself in a requirements file or an environment.yml."""
        return (
            re.fullmatch(rf"""\s*(- +)?["']?{re.escape(word.raw)}["']?\s*(#.*)?""", self.disk.line(word.place))
            is not None
        )

    def list_beside(self, word: Word, requirement: str) -> None:
        start, lead = self._line(word.place)[0], _LIST_ITEM.match(self.disk.line(word.place))
        self._splice(word.place.file, start, start, f"{lead[0] if lead else ''}{requirement}\n")

    def unlist(self, word: Word) -> None:
        start, end = self._line(word.place)
        self._splice(word.place.file, start, end + 1, "")

    def _text(self, file: str) -> str:
        if file not in self.disk.texts:
            raise CannotEdit
        return self.disk.edits.get(file, self.disk.texts[file])

    def _splice(self, file: str, start: int, end: int, new: str) -> None:
        self._splices.setdefault(file, []).append((start, end, new))

    def _line(self, place: Place) -> tuple[int, int]:
        start = sum(len(line) + 1 for line in self._text(place.file).split("\n")[: place.line - 1])
        return start, start + len(self.disk.line(place))

    def _span(self, command: Command) -> tuple[int, int]:
        text, (start, end) = self._text(command.place.file), self._line(command.place)
        if not command.source:
            raise CannotEdit
        if 0 <= (at := text.find(command.source, start)) < end:
            return at, at + len(command.source)
        # make has expanded its variables by the time that the shell sees a line.
        line = text[start:end]
        if not line.startswith("\t") or re.search(r"[;&|\\#]", line):
            raise CannotEdit
        return end - len(line.lstrip("\t@-")), end

    def _own_line(self, command: Command) -> tuple[int, int] | None:
        text, (start, end) = self._text(command.place.file), self._span(command)
        first, rest = text.rfind("\n", 0, start) + 1, re.compile(r"[ \t]*(#.*)?$", re.MULTILINE).match(text, end)
        is_alone = rest and _LEAD.fullmatch(text, first, start) and not text.endswith("\\\n", 0, first)
        return (first, rest.end()) if rest and is_alone else None


def diff(disk: Disk, contents: Mapping[str, str]) -> tuple[str, bool]:
    """As `patch -p0` takes it, and whether it applies: it does not if a line that changes had to be masked,
    or is not what the file holds."""
    old = {file: disk.texts[file] for file in contents}
    hidden = [{file: masked(text, file) for file, text in texts.items()} for texts in (old, contents)]
    for context in (1, 0):
        if (patch := _unified(hidden[0], hidden[1], context)) == _unified(old, contents, context):
            return patch, disk.converted.isdisjoint(contents) and "\ufffd" not in patch
    return patch, False


def _unified(old: Mapping[str, str], contents: Mapping[str, str], context: int) -> str:
    lines = (
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for file, new in contents.items()
        for line in difflib.unified_diff(_lines(old[file]), _lines(new), file, file, n=context)
    )
    return "".join(lines)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)
